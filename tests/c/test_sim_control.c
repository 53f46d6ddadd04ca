/* The interface of sim.h: launches, pauses, memory, profiles, traces and host threads. */
#include "sim_bench.h"

#include "machine/instructions.h"

#include <stdio.h>
#include <string.h>

static const char source[] =
    "#include <tilewright/dma.h>\n"
    "#include <tilewright/mac.h>\n"
    "#define READ(csr) ({ int v; __asm__ volatile(\"csrr %0, %1\" : \"=r\"(v) : \"i\"(csr)); v; "
    "})\n"
    "#define SYS(n, a, b) __asm__ volatile(\".insn r 0x2b, 3, %0, x0, %1, %2\" \\\n"
    "    :: \"i\"(n), \"r\"(a), \"r\"(b) : \"memory\")\n"
    "int counter = 5;\n"
    "int count(void) { return ++counter; }\n"
    "int tenth(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j)\n"
    "{ return a + 10 * h + 100 * i + 1000 * j; }\n"
    "int peek(int *at) { return *at; }\n"
    "void spin(void) { for (;;) __asm__ volatile(\"\"); }\n"
    "void flood(void *from) { for (;;) tw_copy((void *)TW_L2_BASE, from, 8 << 20); }\n"
    "int pause(void) {\n"
    "    if (READ(0xf14) == 0) SYS(TW_SYS_INTERRUPT, 42, 0);\n"
    "    SYS(TW_SYS_BARRIER, 0, 0);\n"
    "    return READ(TW_CSR_PARAMETER + 2); }\n"
    "int stopwatch(int *at) { int t = READ(0xc00); *(volatile int *)at; return READ(0xc00) - t; }\n"
    "void regions(void *external) {\n"
    "    TW_WRITE_CSR(TW_CSR_REGION, 3);\n"
    "    tw_copy((void *)TW_L2_BASE, external, 65536); tw_wait(TW_EXT_TO_L2, 0);\n"
    "    TW_WRITE_CSR(TW_CSR_REGION, 1);\n"
    "    tw_store8(tw_plane(0), tw_mac8(tw_splat8(0), tw_plane(0), (void *)TW_L2_BASE, 10, 0)); }\n"
    "int ring(int *external) {\n"
    "    int id = READ(0xf14), n = READ(TW_CSR_CORES), *l2 = (int *)TW_L2_BASE;\n"
    "    unsigned value = id;\n"
    "    for (int round = 0; round < 30; round++) {\n"
    "        tw_copy(l2 + 4096 * (id % n + 1), external, 64 * (id + round));\n"
    "        l2[id % n] = value * 3 + round;\n"
    "        SYS(TW_SYS_BARRIER, 0, 0);\n"
    "        value = l2[(id + 1) % n] ^ (round % 7 ? 0 : READ(0xc00));\n"
    "        if (round % 10 == id) SYS(TW_SYS_PRINT, \"abcdefghij\" + id, 1);\n"
    "        SYS(TW_SYS_BARRIER, 0, 0); }\n"
    "    return value; }\n"
    "int handshake(volatile int *flag) {\n"
    "    if (READ(0xf14) == 1) { for (int i = 0; i < 5; i++) flag[1] += i; *flag = 9; }\n"
    "    while (!*flag) {}\n"
    "    return flag[1]; }\n";

static built device;

static uint32_t entry(const char *name)
{
    return tw_program_symbol(device.program, name)->address;
}

static void arguments_go_in_registers_and_on_the_stack(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("cores=2", NULL, device.program);
    tw_error err;
    uint32_t arguments[] = {1, 0, 0, 0, 0, 0, 0, 2, 3, 4};
    assert_ok(tw_sim_launch(sim, 1, entry("tenth"), arguments, 10, &err), &err);
    assert_refused(tw_sim_launch(sim, 1, entry("tenth"), NULL, 0, &err), &err, "still running");
    assert_refused(tw_sim_launch(sim, 2, entry("tenth"), NULL, 0, &err), &err, "no core 2");
    assert_refused(tw_sim_launch(sim, 0, 4, NULL, 0, &err), &err, "no instruction");
    assert_ok(tw_sim_run(sim, NULL, &err), &err);
    assert_int_equal(tw_sim_result(sim, 1), 4321);
    assert_int_equal(tw_sim_counters(sim, 0).total, 0);
    assert_int_equal(tw_sim_counters(sim, TW_ALL_CORES).total, tw_sim_cycles(sim));
    tw_sim_free(sim);
}

static void data_lasts_until_the_next_load(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("code-size=4kB", NULL, device.program);
    tw_error err;
    assert_int_equal(CALL(sim, device.program, "count", 0), 6);
    assert_int_equal(CALL(sim, device.program, "count", 0), 7);
    assert_refused(tw_sim_load(sim, device.program, 4000, &err), &err, "instruction memory");
    assert_ok(tw_sim_load(sim, device.program, 1024, &err), &err);
    assert_int_equal(CALL(sim, device.program, "count", 0), 6);
    tw_sim_free(sim);
}

static void unmapped_memory_faults_and_comes_back_clean(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("", NULL, device.program);
    tw_error err;
    uint32_t hole = BENCH_BUFFER + 8192, words[32] = {[15] = 1, [16] = 2};
    write_memory(sim, hole - 64, words, sizeof words);
    tw_sim_unmap(sim, hole + 1, 1);
    assert_int_equal(CALL(sim, device.program, "peek", hole - 4), 1);
    assert_int_equal(CALL(sim, device.program, "peek", hole + 64), 0);
    assert_refused(TRY_CALL(sim, device.program, "peek", &err, hole), &err, "bad address");
    assert_true(tw_sim_last_fault(sim).has_address && tw_sim_last_fault(sim).address == hole);
    assert_refused(tw_sim_read(sim, hole - 64, words, sizeof words, &err), &err, "not all in");
    assert_ok(tw_sim_map(sim, hole, 4, &err), &err);
    read_memory(sim, hole - 64, words, sizeof words);
    assert_true(words[15] == 1 && words[16] == 0);
    assert_refused(tw_sim_map(sim, TW_EXT_END - 4, 8, &err), &err, "do not fit");
    tw_sim_free(sim);
}

static void random_init_follows_its_seed(void **state)
{
    (void)state;
    const uint32_t places[] = {BENCH_BUFFER, TW_L2_BASE, TW_LRM_BASE};
    uint32_t found[3][3];
    for (int i = 0; i < 3; i++) {
        tw_sim_options options = {.random_init = true, .seed = i / 2};
        tw_sim *sim = start_bench("mesh=8 ocm-size=1MB", &options, device.program);
        for (int k = 0; k < 3; k++)
            found[k][i] = CALL(sim, device.program, "peek", places[k]);
        assert_int_equal(CALL(sim, device.program, "count", 0), 6);
        tw_sim_free(sim);
    }
    for (int k = 0; k < 3; k++)
        assert_true(found[k][0] == found[k][1] && found[k][0] != found[k][2]);
}

static void an_interrupt_pauses_until_resumed(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("cores=2", NULL, device.program);
    tw_error err;
    CALL(sim, device.program, "pause", 0);
    assert_int_equal(tw_sim_state(sim, 0), TW_CORE_PAUSED);
    assert_int_equal(tw_sim_state(sim, 1), TW_CORE_RUNNING);
    assert_int_equal(tw_sim_parameters(sim, 0)[TW_PARAMETER_INTERRUPT_STATUS], 42);
    tw_sim_parameters(sim, 1)[2] = 77;
    tw_sim_resume(sim, TW_ALL_CORES);
    assert_ok(tw_sim_run(sim, NULL, &err), &err);
    assert_int_equal(tw_sim_state(sim, 0), TW_CORE_IDLE);
    assert_int_equal(tw_sim_result(sim, 1), 77);
    assert_int_equal(tw_sim_counters(sim, 0).total, tw_sim_cycles(sim));
    tw_sim_free(sim);
}

static bool cancel_late(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)total;
    assert_string_equal(stage, "simulate");
    return done < 1000000;
}

static void a_runaway_can_be_cancelled(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("", NULL, device.program);
    tw_error err;
    assert_ok(tw_sim_launch(sim, 0, entry("spin"), NULL, 0, &err), &err);
    assert_int_equal(tw_sim_run(sim, &(tw_observer){.progress = cancel_late}, &err),
                     TW_ERROR_CANCELLED);
    /* The first csrr, and a load from external memory. */
    assert_int_equal(CALL(sim, device.program, "stopwatch", BENCH_BUFFER) % 113, 1 + 105);
    tw_sim_free(sim);
}

static void the_cycle_limit_stops_huge_transfers_early(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("", &(tw_sim_options){.cycle_limit = 200}, device.program);
    tw_error err;
    assert_refused(TRY_CALL(sim, device.program, "flood", &err, BENCH_BUFFER), &err, "cycle limit");
    assert_true(tw_sim_counters(sim, 0).events[TW_EVENT_L2_WRITE_BYTE] < 100 << 20);
    tw_sim_free(sim);
}

static void log_event(void *context, const tw_sim_event *event)
{
    if (strcmp(event->name, "fetch_miss") != 0)
        snprintf(strchr(context, 0), 32, "%s ", event->name);
}

static void regions_and_pcs_sum_to_the_total(void **state)
{
    (void)state;
    char events[512] = "";
    tw_sim_options options = {.profile_pcs = true, .on_event = log_event, .context = events};
    tw_sim *sim = start_bench("", &options, device.program);
    CALL(sim, device.program, "regions", BENCH_BUFFER);
    assert_string_equal(events, "launch region dma_issue dma_finish stall_external region return ");
    tw_counters all = tw_sim_counters(sim, 0);
    assert_int_equal(tw_sim_region_count(sim, 0), 4);
    assert_int_equal(tw_sim_region(sim, 0, 1).events[TW_EVENT_MAC], 1024 * 10 * 32);
    assert_int_equal(tw_sim_region(sim, 0, 2).total, 0);
    assert_true(tw_sim_region(sim, 0, 3).cycles[TW_CAUSE_DATA_EXTERNAL] > 1088);
    const tw_pc_profile *pcs = tw_sim_pc_profile(sim, 0);
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++) {
        uint64_t by_region = 0, by_pc = 0;
        for (uint32_t region = 0; region < 4; region++)
            by_region += tw_sim_region(sim, TW_ALL_CORES, region).cycles[cause];
        for (uint32_t i = 0; i < (device.program->code_end - device.program->code_start) / 4; i++)
            by_pc += pcs[i].cycles[cause];
        assert_true(by_region == all.cycles[cause] && by_pc == all.cycles[cause]);
    }
    const uint64_t *counts = tw_sim_instruction_counts(sim, 0);
    uint64_t instructions = 0;
    for (int i = 0; i < tw_instruction_count; i++) {
        assert_true(strcmp(tw_instructions[i].mnemonic, "tw.mac") != 0 || counts[i] == 1);
        instructions += counts[i];
    }
    assert_int_equal(instructions, all.events[TW_EVENT_INSTRUCTION]);
    tw_sim_free(sim);
}

typedef struct outcome {
    char printed[128];
    uint32_t results[8];
    tw_counters counters[8];
} outcome;

static void collect_text(void *context, int core, const char *text, size_t size)
{
    assert_int_equal(*text, 'a' + core);
    strncat(context, text, size);
}

static void ignore_access(void *context, const tw_sim_access *access)
{
    (void)context, (void)access;
}

static void run_ring(tw_sim_options options, uint64_t period, outcome *out)
{
    memset(out, 0, sizeof *out);
    options.print = collect_text;
    options.context = out->printed;
    tw_sim *sim = start_bench("cores=4 clusters=2", &options, device.program);
    tw_error err;
    assert_ok(tw_sim_launch(sim, TW_ALL_CORES, entry("ring"), (uint32_t[]){BENCH_BUFFER}, 1, &err),
              &err);
    for (bool more = true; more;) {
        uint64_t until = period ? tw_sim_cycles(sim) + period : UINT64_MAX;
        assert_ok(tw_sim_run_until(sim, until, &more, NULL, &err), &err);
        assert_true(!more || tw_sim_cycles(sim) == until);
    }
    for (int core = 0; core < 8; core++) {
        out->results[core] = tw_sim_result(sim, core);
        out->counters[core] = tw_sim_counters(sim, core);
    }
    tw_sim_free(sim);
}

static void no_option_changes_a_result_or_a_cycle(void **state)
{
    (void)state;
    static outcome plain, other;
    run_ring((tw_sim_options){0}, 0, &plain);
    assert_int_equal(strlen(plain.printed), 24);
    const tw_sim_options options[] = {{.threads = 2},
                                      {.threads = 8},
                                      {.check_races = true},
                                      {.on_access = ignore_access, .profile_pcs = true},
                                      {.simd = "portable"}};
    for (int i = 0; i <= COUNT(options); i++) {
        run_ring(options[i % COUNT(options)], i < COUNT(options) ? 0 : 37, &other);
        assert_memory_equal(&plain, &other, sizeof plain);
    }
}

static void cores_can_meet_through_a_flag(void **state)
{
    (void)state;
    tw_sim *sim = start_bench("cores=2", &(tw_sim_options){.cycle_limit = 9999}, device.program);
    assert_int_equal(CALL(sim, device.program, "handshake", TW_L2_BASE), 10);
    tw_sim_free(sim);
}

static void an_unknown_simd_path_is_refused(void **state)
{
    (void)state;
    tw_hardware hw = tw_hardware_default();
    tw_sim *sim;
    tw_error err;
    assert_refused(tw_sim_create(&hw, &(tw_sim_options){.simd = "mmx"}, &sim, &err), &err,
                   "no SIMD path 'mmx'");
    assert_ok(tw_sim_create(&hw, &(tw_sim_options){.simd = "Portable"}, &sim, &err), &err);
    assert_string_equal(tw_sim_simd(sim), "portable");
    tw_sim_free(sim);
}

int main(void)
{
    device = build_program("", "control.c", source);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_go_in_registers_and_on_the_stack),
        cmocka_unit_test(data_lasts_until_the_next_load),
        cmocka_unit_test(unmapped_memory_faults_and_comes_back_clean),
        cmocka_unit_test(random_init_follows_its_seed),
        cmocka_unit_test(an_interrupt_pauses_until_resumed),
        cmocka_unit_test(a_runaway_can_be_cancelled),
        cmocka_unit_test(the_cycle_limit_stops_huge_transfers_early),
        cmocka_unit_test(regions_and_pcs_sum_to_the_total),
        cmocka_unit_test(no_option_changes_a_result_or_a_cycle),
        cmocka_unit_test(cores_can_meet_through_a_flag),
        cmocka_unit_test(an_unknown_simd_path_is_refused)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free_built(&device);
    return failures;
}
