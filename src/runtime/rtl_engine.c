/*
 * The host of the RTL. A simulator that never runs stands in as its external memory, and lays out
 * programs and calls. A second one runs beside it when races are to be found, which no RTL can do.
 */
#include "base/drafts.h"
#include "machine/cost.h"
#include "runtime/rtl_build.h"
#include "runtime/rtl_machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SP = 2, A0 = 10, CYCLES_A_REPORT = 1 << 10, PRINT_LIMIT_BYTES = 1 << 20 };

static uint8_t *external_bytes(void *host, uint32_t address, uint32_t bytes)
{
    return tw_sim_external(host, address, bytes);
}

static tw_model_port port_of(const tw_hardware *hw, const tw_port *port)
{
    return (tw_model_port){tw_port_rate(hw, port), tw_port_latency(hw, port)};
}

static double price_request(void *machine, const tw_model_request *request, uint64_t *rows)
{
    tw_rtl_machine *m = machine;
    const tw_hardware *hw = m->setup.hardware;
    tw_dram_stream *stream = &m->dram_streams[request->client];
    if (request->is_alone)
        tw_dram_rest(&hw->dram, stream);
    uint64_t rows_before = stream->rows;
    double lost =
        tw_dram_access(&hw->dram, stream, request->address, request->bytes, request->is_write);
    *rows += stream->rows - rows_before;
    return (request->bytes + lost) / tw_dram_rate(hw);
}

static tw_model_dram dram_of(tw_rtl_machine *m)
{
    const tw_dram *dram = &m->setup.hardware->dram;
    double ghz = m->setup.hardware->clock_ghz;
    return (tw_model_dram){tw_has_dram(dram) ? price_request : NULL,
                           m,
                           {tw_dram_turn_ns(dram, false) * ghz, tw_dram_turn_ns(dram, true) * ghz},
                           dram->batch_ns * ghz};
}

static tw_status start_machine(tw_rtl_machine *m, tw_error *err)
{
    const tw_hardware *hw = m->setup.hardware;
    const tw_device_options *options = m->setup.options;
    if (m->setup.on_access)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the engine 'rtl' has no memory trace");
    if (*options->waves)
        TW_TRY(tw_check_writable(options->waves, err));
    tw_sim_options simulated = {.random_init = options->random_init,
                                .seed = options->seed,
                                .stack_bytes = options->stack_bytes,
                                .cycle_limit = options->cycle_limit};
    TW_TRY(tw_sim_create(hw, &simulated, &m->host, err));
    simulated.check_races = true;
    if (options->check_races)
        TW_TRY(tw_sim_create(hw, &simulated, &m->checker, err));
    TW_TRY(tw_rtl_build(hw, options, m->setup.observer, &m->api, err));

    const tw_model_settings settings = {.l2_read_rate = tw_port_rate(hw, &hw->ocm_read),
                                        .l2_write_rate = tw_port_rate(hw, &hw->ocm_write),
                                        .ext_read = port_of(hw, &hw->ext_read),
                                        .ext_write = port_of(hw, &hw->ext_write),
                                        .fetch = port_of(hw, &hw->fetch),
                                        .dram = dram_of(m),
                                        .beat_bytes = tw_ext_unit_bytes(hw),
                                        .fetch_line_bytes = hw->fetch_line_bytes,
                                        .storage = external_bytes,
                                        .context = m->host,
                                        .random_init = options->random_init,
                                        .seed = options->seed,
                                        .stalls = options->stall_seed != TW_NO_STALLS,
                                        .stall_seed = options->stall_seed,
                                        .waves = *options->waves ? options->waves : NULL};
    m->stack_bytes = tw_sim_stack_bytes(m->host);
    m->instruction_counts = calloc(tw_instruction_count, sizeof *m->instruction_counts);
    m->model = m->api->open(&settings);
    return m->model && m->instruction_counts ? TW_OK : tw_out_of_memory(err);
}

static void rtl_close(void *machine)
{
    tw_rtl_machine *m = machine;
    if (!m)
        return;
    if (m->model)
        m->api->close(m->model);
    tw_sim_free(m->host);
    tw_sim_free(m->checker);
    free(m->regions);
    free(m->pc_profile);
    free(m->instruction_counts);
    free(m);
}

static tw_status rtl_open(const tw_engine_setup *setup, void **machine, tw_error *err)
{
    tw_rtl_machine *m = calloc(1, sizeof *m);
    if (!m)
        return tw_out_of_memory(err);
    m->setup = *setup;
    tw_status status = start_machine(m, err);
    if (status == TW_OK)
        *machine = m;
    else
        rtl_close(m);
    return status;
}

static const char *rtl_simd(const void *machine)
{
    (void)machine;
    return "verilator";
}

static tw_status rtl_map(void *machine, uint32_t address, size_t size, tw_error *err)
{
    tw_rtl_machine *m = machine;
    TW_TRY(tw_sim_map(m->host, address, size, err));
    return m->checker ? tw_sim_map(m->checker, address, size, err) : TW_OK;
}

static void rtl_unmap(void *machine, uint32_t address, size_t size)
{
    tw_rtl_machine *m = machine;
    tw_sim_unmap(m->host, address, size);
    if (m->checker)
        tw_sim_unmap(m->checker, address, size);
}

static tw_status rtl_write(void *machine, uint32_t address, const void *data, size_t size,
                           tw_error *err)
{
    tw_rtl_machine *m = machine;
    TW_TRY(tw_sim_write(m->host, address, data, size, err));
    if (address >= TW_L2_BASE)
        m->api->access(m->model, address, (uint8_t *)data, size, true);
    return m->checker ? tw_sim_write(m->checker, address, data, size, err) : TW_OK;
}

static tw_status rtl_read(void *machine, uint32_t address, void *data, size_t size, tw_error *err)
{
    tw_rtl_machine *m = machine;
    TW_TRY(tw_sim_read(m->host, address, data, size, err));
    if (address >= TW_L2_BASE)
        m->api->access(m->model, address, data, size, false);
    return TW_OK;
}

/* Gives the RTL's L2 what the host has laid out there. */
static tw_status copy_to_l2(tw_rtl_machine *m, uint32_t address, size_t size, tw_error *err)
{
    uint8_t *bytes = malloc(size + 1);
    if (!bytes)
        return tw_out_of_memory(err);
    tw_status status = tw_sim_read(m->host, address, bytes, size, err);
    if (status == TW_OK)
        m->api->access(m->model, address, bytes, size, true);
    free(bytes);
    return status;
}

static void rtl_stop(void *machine)
{
    tw_rtl_machine *m = machine;
    if (m->state != TW_CORE_IDLE)
        m->api->reset(m->model);
    if (m->checker)
        tw_sim_stop(m->checker);
    m->state = TW_CORE_IDLE;
}

static tw_status rtl_load(void *machine, const tw_program *program, uint32_t offset, tw_error *err)
{
    tw_rtl_machine *m = machine;
    if (offset)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the engine 'rtl' takes no code offset");
    TW_TRY(tw_sim_load(m->host, program, 0, err));
    rtl_stop(m);
    m->program = program;
    for (const tw_segment *s = program->segments; s < program->segments + program->segment_count;
         s++)
        if (s->address >= TW_L2_BASE)
            TW_TRY(copy_to_l2(m, s->address, s->size, err));
    return m->checker ? tw_sim_load(m->checker, program, 0, err) : TW_OK;
}

static tw_status rtl_launch(void *machine, int core, uint32_t entry, const uint32_t *arguments,
                            int argument_count, tw_error *err)
{
    tw_rtl_machine *m = machine;
    if (m->state != TW_CORE_IDLE)
        return tw_fail(err, TW_ERROR_INPUT, "core 0 is still %s",
                       m->state == TW_CORE_PAUSED ? "paused" : "running");
    TW_TRY(tw_sim_launch(m->host, core, entry, arguments, argument_count, err));
    tw_sim_stop(m->host);
    const uint32_t *registers = tw_sim_registers(m->host, 0);
    uint32_t stack_top = TW_L2_BASE + m->setup.hardware->ocm_bytes;
    TW_TRY(copy_to_l2(m, registers[SP], stack_top - registers[SP], err));
    for (int number = 1; number < 32; number++)
        m->api->set(m->model, number, registers[number]);

    const tw_program *program = m->program;
    TW_TRY(tw_rtl_start_profile(m, err));
    if (m->checker)
        TW_TRY(tw_sim_launch(m->checker, core, entry, arguments, argument_count, err));
    memset(m->dram_streams, 0, sizeof m->dram_streams);
    m->api->launch(m->model, &(tw_model_launch){entry, program->code_start, program->code_end,
                                                stack_top - m->stack_bytes});
    m->state = TW_CORE_RUNNING;
    tw_rtl_tell(m, "launch", entry);
    return TW_OK;
}

static tw_status print_text(tw_rtl_machine *m, uint32_t address, uint32_t size, tw_error *err)
{
    if (size > PRINT_LIMIT_BYTES)
        return tw_fail(err, TW_ERROR_FAULT, "%u bytes are too many to print at once", size);
    char *text = malloc(size + 1);
    if (!text)
        return tw_out_of_memory(err);
    bool is_readable =
        !size || (address < TW_LRM_BASE && rtl_read(m, address, text, size, err) == TW_OK);
    if (is_readable && size && m->setup.print)
        m->setup.print(m->setup.context, 0, text, size);
    free(text);
    return is_readable ? TW_OK
                       : tw_fail(err, TW_ERROR_FAULT,
                                 "bad address: the text at 0x%08x is not in L2 or external memory",
                                 address);
}

static tw_status serve(tw_rtl_machine *m, tw_run_end *end, tw_error *err)
{
    tw_model_stop stop = m->api->why(m->model);
    if (stop.service == TW_SYS_INTERRUPT) {
        m->state = TW_CORE_PAUSED;
        tw_rtl_tell(m, "interrupt", stop.operands[0]);
        return TW_OK;
    }
    if (print_text(m, stop.operands[0], stop.operands[1], err) != TW_OK)
        return tw_rtl_fail_at(m, m->last.pc, end, err);
    m->api->resume(m->model);
    m->last.state = TW_MODEL_RUNNING;
    return TW_OK;
}

static tw_status check_limits(tw_rtl_machine *m, tw_run_end *end, tw_error *err)
{
    const tw_device_options *options = m->setup.options;
    if (!m->returned_at && m->last.returning)
        m->returned_at = m->now;
    if (options->cycle_limit && m->now >= options->cycle_limit)
        tw_error_set(err, TW_ERROR_FAULT, "the run passed its cycle limit of %" PRIu64,
                     options->cycle_limit);
    else if (options->drain_timeout && m->returned_at &&
             m->now - m->returned_at >= options->drain_timeout)
        tw_error_set(err, TW_ERROR_FAULT,
                     "timeout: transfers went on for more than %" PRIu64 " cycles after the return",
                     options->drain_timeout);
    else
        return TW_OK;
    return tw_rtl_fail_at(m, m->last.cause_pc, end, err);
}

static tw_status run_cycles(tw_rtl_machine *m, uint64_t until, tw_run_end *end,
                            const tw_observer *observer, tw_error *err)
{
    while (m->state == TW_CORE_RUNNING && m->now < until) {
        tw_model_cycle cycle;
        m->api->tick(m->model, &cycle);
        if (m->watcher)
            m->watcher(m->watcher_context, m->api, m->model, &cycle);
        if (cycle.state == TW_MODEL_BROKEN)
            return tw_fail(err, TW_ERROR_FAULT, "an assertion of the RTL failed in cycle %" PRIu64,
                           m->now);
        if (cycle.state == TW_MODEL_FAULTED)
            return tw_rtl_report_fault(m, end, err);
        if (cycle.state == TW_MODEL_IDLE) {
            m->state = TW_CORE_IDLE;
            tw_rtl_tell(m, "return", m->api->get(m->model, A0));
            break;
        }
        TW_TRY(tw_rtl_record_cycle(m, &cycle, err));
        if (cycle.state == TW_MODEL_PAUSED)
            TW_TRY(serve(m, end, err));
        else
            TW_TRY(check_limits(m, end, err));
        if (m->now % CYCLES_A_REPORT == 0)
            TW_TRY(tw_progress(observer, "simulate", m->now, 0, err));
    }
    return TW_OK;
}

static tw_status check_races(tw_rtl_machine *m, tw_run_end *end, tw_error *err)
{
    memcpy(tw_sim_parameters(m->checker, 0), m->parameters, sizeof m->parameters);
    tw_sim_resume(m->checker, TW_ALL_CORES);
    tw_status status = tw_sim_run(m->checker, NULL, err);
    end->fault = tw_sim_last_fault(m->checker);
    return status;
}

/* The host may change the parameters until the core runs, so it starts only here. */
static tw_status go_on(tw_rtl_machine *m, tw_run_end *end, tw_error *err)
{
    if (m->checker)
        TW_TRY(check_races(m, end, err));
    for (int i = 0; i < TW_PARAMETER_COUNT; i++)
        m->api->set(m->model, TW_MODEL_FIRST_PARAMETER + i, m->parameters[i]);
    m->api->resume(m->model);
    m->last.state = TW_MODEL_RUNNING;
    return TW_OK;
}

static tw_status rtl_run(void *machine, uint64_t until, tw_run_end *end,
                         const tw_observer *observer, tw_error *err)
{
    tw_rtl_machine *m = machine;
    *end = (tw_run_end){0};
    if (m->state != TW_CORE_RUNNING)
        return TW_OK;
    tw_status status = m->last.state == TW_MODEL_RUNNING ? TW_OK : go_on(m, end, err);
    if (status == TW_OK)
        status = run_cycles(m, until, end, observer, err);
    if (status != TW_OK)
        rtl_stop(m);
    end->has_more = m->state == TW_CORE_RUNNING;
    for (int i = 0; !end->has_more && status == TW_OK && i < TW_PARAMETER_COUNT; i++)
        m->parameters[i] = m->api->get(m->model, TW_MODEL_FIRST_PARAMETER + i);
    return status;
}

static void rtl_resume(void *machine)
{
    tw_rtl_machine *m = machine;
    if (m->state != TW_CORE_PAUSED)
        return;
    m->state = TW_CORE_RUNNING;
    tw_rtl_tell(m, "resume", 0);
}

static uint64_t rtl_cycles(const void *machine)
{
    return ((const tw_rtl_machine *)machine)->now;
}

static tw_core_view rtl_core(void *machine, int core)
{
    tw_rtl_machine *m = machine;
    (void)core;
    if (m->pc_profile && m->state != TW_CORE_RUNNING)
        tw_rtl_count_instructions(m);
    return (tw_core_view){.state = m->state,
                          .parameters = m->parameters,
                          .region_count = m->region_count,
                          .pc_profile = m->setup.options->profile ? m->pc_profile : NULL,
                          .instruction_counts = m->instruction_counts};
}

void tw_rtl_watch(void *machine, tw_rtl_watcher *watcher, void *context)
{
    tw_rtl_machine *m = machine;
    m->watcher = watcher;
    m->watcher_context = context;
}

const tw_engine tw_rtl_engine = {
    .name = "rtl",
    .open = rtl_open,
    .close = rtl_close,
    .simd = rtl_simd,
    .map = rtl_map,
    .unmap = rtl_unmap,
    .write = rtl_write,
    .read = rtl_read,
    .load = rtl_load,
    .launch = rtl_launch,
    .run = rtl_run,
    .resume = rtl_resume,
    .stop = rtl_stop,
    .cycles = rtl_cycles,
    .core = rtl_core,
    .counters = tw_rtl_counters,
};
