/* Compiled programs give the reference evaluation's bits, on any graph and any hardware. */
#include "compile/compile.h"
#include "compile/ir.h"
#include "compile/spills.h"
#include "random_fx.h"
#include "sim/sim.h"
#include "testing.h"
#include "toolchain/toolchain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PORTS = 64, KB = 1024 };

static size_t port_bytes(const tw_fx_port *port)
{
    return 4 * tw_shape_count(&port->value->shape);
}

static void assert_output(tw_sim *sim, uint32_t address, const tw_fx_port *port,
                          const int32_t *expected)
{
    tw_error err;
    int32_t *actual = test_malloc(port_bytes(port));
    assert_ok(tw_sim_read(sim, address, actual, port_bytes(port), &err), &err);
    for (size_t i = 0; i < port_bytes(port) / 4; i++)
        if (actual[i] != expected[i])
            fail_msg("%s[%zu] is %" PRId32 ", not %" PRId32, port->name, i, actual[i], expected[i]);
    test_free(actual);
}

/* Memory starts as noise and races are watched for, so that nothing is right by luck. */
static void assert_runs(const random_fx *fx, const tw_hardware *hw, const tw_bytes *elf)
{
    tw_error err;
    tw_program *program;
    tw_sim *sim;
    tw_sim_options options = {.check_races = true, .random_init = true, .cycle_limit = 1u << 30};
    assert_ok(tw_program_load(elf->data, elf->size, &program, &err), &err);
    assert_ok(tw_sim_create(hw, &options, &sim, &err), &err);
    assert_ok(tw_sim_load(sim, program, 0, &err), &err);

    const tw_fx_graph *graph = fx->graph;
    int inputs = graph->input_count, ports = inputs + graph->output_count;
    uint32_t addresses[MOST_PORTS] = {0}, end = program->ext_end;
    assert_in_range(ports, 1, MOST_PORTS);
    for (int i = 0; i < ports; i++) {
        size_t bytes = port_bytes(i < inputs ? &graph->inputs[i] : &graph->outputs[i - inputs]);
        addresses[i] = tw_round_up(end, TW_MAP_GRANULE) + TW_MAP_GRANULE;
        end = addresses[i] + bytes;
        assert_ok(tw_sim_map(sim, addresses[i], bytes, &err), &err);
        if (i < inputs)
            assert_ok(tw_sim_write(sim, addresses[i], fx->inputs[i], bytes, &err), &err);
    }
    uint32_t entry = tw_program_symbol(program, TW_NETWORK_ENTRY)->address;
    assert_ok(tw_sim_launch(sim, TW_ALL_CORES, entry, addresses, ports, &err), &err);
    assert_ok(tw_sim_run(sim, NULL, &err), &err);
    for (int i = 0; i < graph->output_count; i++)
        assert_output(sim, addresses[inputs + i], &graph->outputs[i], fx->expected[i]);
    tw_sim_free(sim);
    tw_program_free(program);
}

static tw_hardware random_hardware(uint64_t *state)
{
    tw_hardware hw = tw_hardware_default();
    hw.mesh_side = 8 << random_between(state, 0, 2);
    hw.macs_per_pe = 8 << random_between(state, 0, 2);
    hw.lrm_bytes = KB << random_between(state, 0, 2);
    hw.border_width = (int)random_between(state, 1, 2);
    hw.cores = random_between(state, 0, 2) ? 1 : (int)random_between(state, 2, 4);
    /* Often so little L2 that even these small tensors spill and run in bands. */
    int64_t least = (int64_t)hw.cores * TW_STACK_BYTES(tw_hardware_pes(&hw)) + 24 * KB;
    hw.ocm_bytes = tw_max(least, 32 * KB << 2 * random_between(state, 0, 3));
    return hw;
}

static void check_seed(uint64_t seed, int64_t max_elements, uint64_t ops)
{
    uint64_t state = seed;
    tw_hardware hw = random_hardware(&state);
    random_fx fx =
        random_fx_new(&(random_fx_options){.seed = seed, .steps = 10, max_elements, ops});
    tw_error err;
    tw_compiled compiled;
    print_message("seed %" PRIu64 "\n", seed);
    assert_ok(tw_compile(fx.graph, &hw, &(tw_compile_options){0}, &compiled, &err), &err);
    const char *keep = getenv("TW_TEST_PROGRAM");
    if (keep)
        assert_ok(tw_write_file(keep, compiled.source.data, compiled.source.size, &err), &err);
    assert_runs(&fx, &hw, &compiled.elf);
    tw_compiled_free(&compiled);
    tw_fx_graph_free(fx.graph);
}

/* TW_TEST_SEEDS=FIRST,COUNT searches further, and TW_TEST_PROGRAM=FILE keeps the last program. */
static void check_seeds(uint64_t count, int64_t max_elements, uint64_t ops)
{
    uint64_t first = 0;
    char *seeds = getenv("TW_TEST_SEEDS");
    if (seeds) {
        first = strtoull(seeds, &seeds, 10);
        count = strtoull(seeds + (*seeds == ','), NULL, 10);
    }
    for (uint64_t seed = first; seed < first + count; seed++)
        check_seed(seed, max_elements, ops);
}

static void small_graphs_of_every_primitive(void **state)
{
    (void)state;
    check_seeds(8, 2000, 0);
}

static void graphs_that_spill(void **state)
{
    (void)state;
    check_seeds(5, 60000, 0);
}

static void large_contractions_and_windows(void **state)
{
    (void)state;
    check_seeds(5, 60000,
                RANDOM_FX_OP(TW_FX_CONV) | RANDOM_FX_OP(TW_FX_MATMUL) | RANDOM_FX_OP(TW_FX_CONCAT) |
                    RANDOM_FX_OP(TW_FX_WINDOW_MAX) | RANDOM_FX_OP(TW_FX_TRANSPOSE));
}

static void long_rows_and_the_work_before_them(void **state)
{
    (void)state;
    check_seeds(5, 60000,
                RANDOM_FX_OP(TW_FX_REDUCE_SUM) | RANDOM_FX_OP(TW_FX_REDUCE_MAX) |
                    RANDOM_FX_OP(TW_FX_RESHAPE) | RANDOM_FX_OP(TW_FX_SMUL) |
                    RANDOM_FX_OP(TW_FX_SSUB) | RANDOM_FX_OP(TW_FX_SELECT));
}

static void a_kernel_that_spills_is_narrowed(void **state)
{
    (void)state;
    static const char source[] =
        "#include <tilewright/tiles.h>\n"
        "#define LOAD(i) tw_vec8 v##i = tw_load_groups8(in + i, 0);\n"
        "#define STORE(i) tw_store8(out + 8192 * i, v##i);\n"
        "void fits(int32_t *in, int32_t *out) { LOAD(0) LOAD(1) STORE(1) STORE(0) }\n"
        "void spills(int32_t *in, int32_t *out)\n"
        "{ LOAD(0) LOAD(1) LOAD(2) LOAD(3) LOAD(4) STORE(0) STORE(1) STORE(2) STORE(3) STORE(4) "
        "}\n";
    tw_hardware hw = tw_hardware_default();
    tw_build build = {&hw, &(tw_build_file){"a.c", source, sizeof source - 1}, .file_count = 1};
    tw_bytes elf;
    tw_error err;
    assert_ok(tw_toolchain_build(&build, &elf, NULL, &err), &err);
    tw_planned_kernel fits = {.tiling.width = 8, .function = &(tw_ir_function){.name = "fits"}};
    tw_planned_kernel spills = {.tiling.width = 8, .function = &(tw_ir_function){.name = "spills"}};
    tw_plan plan = {.kernels = (tw_planned_kernel *[]){&fits, &spills}, .kernel_count = 2};
    plan.has_small_stacks = true;
    const char *pass;
    for (int width = 4; width; width /= 4) {
        assert_ok(tw_avoid_spills(&plan, &elf, &pass, &err), &err);
        assert_string_equal(pass, "loops");
        assert_int_equal(spills.tiling.width, width);
    }
    assert_ok(tw_avoid_spills(&plan, &elf, &pass, &err), &err);
    assert_string_equal(pass, "place");
    assert_false(plan.has_small_stacks);
    assert_ok(tw_avoid_spills(&plan, &elf, &pass, &err), &err);
    assert_null(pass);
    assert_int_equal(fits.tiling.width, 8);
    free(elf.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_graphs_of_every_primitive),
        cmocka_unit_test(graphs_that_spill),
        cmocka_unit_test(large_contractions_and_windows),
        cmocka_unit_test(long_rows_and_the_work_before_them),
        cmocka_unit_test(a_kernel_that_spills_is_narrowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
