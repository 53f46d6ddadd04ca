/* Builds a machine, loads programs and launches cores. */
#include "sim/hazards.h"
#include "sim/memory.h"
#include "sim/races.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { RA = 1, SP = 2, GP = 3, A0 = 10, ARGUMENT_REGISTERS = 8, STACK_ALIGNMENT = 16 };

static void derive_geometry(tw_sim *sim)
{
    const tw_hardware *hw = &sim->hw;
    sim->side = hw->mesh_side;
    sim->pes = tw_hardware_pes(hw);
    sim->planes = hw->lrm_bytes / 4;
    sim->plane_bytes = 4 * sim->pes;
    sim->plane_shift = __builtin_ctz(sim->plane_bytes);
    sim->plane_stride = sim->plane_bytes + TW_PLANE_GAP;
    sim->halo_side = sim->side + 2 * TW_HALO_RING;
    sim->halo_plane_bytes = 4 * sim->halo_side * sim->halo_side;
    sim->fetch_shift = __builtin_ctz(hw->fetch_line_bytes);
    sim->fetch_lines = hw->fetch_cache_bytes / hw->fetch_line_bytes;
    sim->core_count = hw->cores * hw->clusters;
}

static void derive_ports(tw_sim *sim)
{
    const tw_hardware *hw = &sim->hw;
    const tw_port *ports[TW_PORTS] = {&hw->ocm_read, &hw->ocm_write, &hw->ext_read, &hw->ext_write};
    sim->l2_latency = tw_l2_latency(hw);
    sim->clock.rates[TW_L2_ROUNDS] = tw_l2_round_rate(hw);
    sim->clock.rates[TW_DRAM_BUS] = tw_dram_rate(hw);
    sim->clock.mixed_share = tw_has_dram(&hw->dram) ? tw_dram_mixed_share(&hw->dram) : 1;
    for (int port = 0; port < TW_PORTS; port++) {
        sim->clock.rates[port] = tw_port_rate(hw, ports[port]);
        sim->port_latency[port] = tw_port_latency(hw, ports[port]);
        sim->port_unit[port] = port < TW_EXT_READ ? TW_L2_WORD_BYTES : tw_ext_unit_bytes(hw);
    }
}

/* One reservation holds a core's registers, scratch planes, LRM and halo, in that order. */
static size_t dense_bytes(const tw_sim *sim)
{
    return (size_t)(32 + TW_SCRATCH_PLANES + sim->planes) * sim->plane_stride;
}

static size_t core_bytes(const tw_sim *sim)
{
    return dense_bytes(sim) + (size_t)sim->planes * sim->halo_plane_bytes;
}

static bool create_core(tw_sim *sim, int id)
{
    tw_core *core = &sim->cores[id];
    core->sim = sim;
    core->id = id;
    core->l2 = sim->l2[id / sim->hw.cores];
    core->timeline = &sim->clock.timelines[id];
    core->timeline->steps = TW_NEW(&sim->arena, tw_step, TW_STEP_CAPACITY);
    core->fetch_tags = TW_NEW(&sim->arena, uint32_t, sim->fetch_lines);
    core->instruction_counts = TW_NEW(&sim->arena, uint64_t, tw_instruction_count);
    core->regions = calloc(1, sizeof *core->regions);
    core->region_capacity = 1;
    core->shared_by = TW_NEW(&sim->arena, uint16_t, sim->planes);
    core->shared_word = TW_NEW(&sim->arena, uint32_t, sim->planes);
    core->v = tw_reserve(core_bytes(sim));
    if (!core->regions || !core->v)
        return false;
    core->scratch = core->v + 32 * sim->plane_stride;
    core->lrm = core->scratch + TW_SCRATCH_PLANES * sim->plane_stride;
    core->halo = core->v + dense_bytes(sim);
    tw_prefer_large_pages(core->v, dense_bytes(sim));
    if (sim->options.random_init)
        tw_fill_noise(sim, core->v, core_bytes(sim));
    core->has_written_ring = sim->options.random_init;
    return true;
}

static tw_status create_parts(tw_sim *sim, tw_error *err)
{
    TW_GUARD(&sim->arena, err);
    sim->cores = TW_NEW(&sim->arena, tw_core, sim->core_count);
    sim->clock.timelines = TW_NEW(&sim->arena, tw_timeline, sim->core_count);
    sim->external = tw_reserve(TW_EXT_END);
    if (!sim->external)
        return tw_out_of_memory(err);
    for (int cluster = 0; cluster < sim->hw.clusters; cluster++) {
        sim->l2[cluster] = tw_reserve(sim->hw.ocm_bytes);
        if (!sim->l2[cluster])
            return tw_out_of_memory(err);
        tw_prefer_large_pages(sim->l2[cluster], sim->hw.ocm_bytes);
        if (sim->options.random_init)
            tw_fill_noise(sim, sim->l2[cluster], sim->hw.ocm_bytes);
    }
    for (int id = 0; id < sim->core_count; id++)
        if (!create_core(sim, id))
            return tw_out_of_memory(err);
    return TW_OK;
}

static tw_status settle_options(tw_sim *sim, tw_error *err)
{
    tw_sim_options *options = &sim->options;
    uint64_t stack = options->stack_bytes ? options->stack_bytes : TW_STACK_BYTES(sim->pes);
    stack = tw_run_bytes(0, stack, STACK_ALIGNMENT);
    if (stack * sim->hw.cores > (uint64_t)sim->hw.ocm_bytes)
        return tw_fail(err, TW_ERROR_INPUT, "%d stacks of %" PRIu64 " bytes do not fit L2",
                       sim->hw.cores, stack);
    options->stack_bytes = stack;
    if (options->threads < 1 || options->threads > sim->core_count)
        options->threads = options->threads < 1 ? 1 : sim->core_count;
    sim->noise = options->seed;
    return tw_host_choose(options->simd, &sim->host, err);
}

tw_status tw_sim_create(const tw_hardware *hw, const tw_sim_options *options, tw_sim **out,
                        tw_error *err)
{
    TW_TRY(tw_hardware_validate(hw, err));
    tw_sim *sim = calloc(1, sizeof *sim);
    if (!sim)
        return tw_out_of_memory(err);
    sim->hw = *hw;
    if (options)
        sim->options = *options;
    derive_geometry(sim);
    sim->clock = (tw_clock){.core_count = sim->core_count,
                            .cluster_size = hw->cores,
                            .options = &sim->options,
                            .on_stall = tw_record_stall,
                            .context = sim};
    derive_ports(sim);
    tw_status status = settle_options(sim, err);
    if (status == TW_OK)
        status = create_parts(sim, err);
    if (status != TW_OK) {
        tw_sim_free(sim);
        return status;
    }
    *out = sim;
    return TW_OK;
}

static void forget_code(tw_core *core)
{
    free(core->decoded);
    free(core->pc_profile);
    core->decoded = NULL;
    core->pc_profile = NULL;
}

void tw_sim_free(tw_sim *sim)
{
    if (!sim)
        return;
    for (int id = 0; sim->cores && id < sim->core_count; id++) {
        tw_core *core = &sim->cores[id];
        forget_code(core);
        free(core->regions);
        tw_races_free(core->race_memory);
        tw_release(core->v, core_bytes(sim));
    }
    for (int cluster = 0; cluster < sim->hw.clusters; cluster++)
        tw_release(sim->l2[cluster], sim->hw.ocm_bytes);
    tw_release(sim->external, TW_EXT_END);
    free(sim->mapped);
    free(sim->starts_function);
    tw_arena_free(&sim->arena);
    free(sim);
}

const char *tw_sim_simd(const tw_sim *sim)
{
    return sim->host->name;
}

/* The end of a core's stack, counting cores within their cluster. */
static uint32_t stack_top(const tw_sim *sim, int core)
{
    return TW_L2_BASE + sim->hw.ocm_bytes - core * sim->options.stack_bytes;
}

static tw_status check_fit(const tw_sim *sim, const tw_program *program, uint32_t offset,
                           tw_error *err)
{
    uint64_t code_bytes = program->code_end - program->code_start;
    uint64_t capacity = sim->hw.code_bytes ? sim->hw.code_bytes : UINT32_MAX - TW_EXT_END;
    if (offset % 4)
        return tw_fail(err, TW_ERROR_INPUT, "the code offset %u is not a multiple of 4", offset);
    if (offset + code_bytes > capacity)
        return tw_fail(err, TW_ERROR_INPUT,
                       "%" PRIu64 " bytes of code at offset %u do not fit the %" PRIu64
                       " bytes of instruction memory",
                       code_bytes, offset, capacity);
    uint64_t l2_end = TW_L2_BASE, stacks = stack_top(sim, sim->hw.cores);
    for (int i = 0; i < program->segment_count; i++) {
        const tw_segment *segment = &program->segments[i];
        if ((uint64_t)segment->address + segment->size > l2_end)
            l2_end = (uint64_t)segment->address + segment->size;
    }
    for (int i = 0; i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if (symbol->size && symbol->address < TW_LRM_BASE &&
            (uint64_t)symbol->address + symbol->size > l2_end)
            l2_end = (uint64_t)symbol->address + symbol->size;
    }
    if (l2_end > stacks)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the program needs %" PRIu64 " bytes of L2, and %" PRIu64
                       " are free beside the stacks",
                       l2_end - TW_L2_BASE, stacks - TW_L2_BASE);
    return TW_OK;
}

static tw_status load_segment(tw_sim *sim, const tw_segment *segment, tw_error *err)
{
    uint32_t zeros = segment->size - segment->data_size;
    if (segment->address >= TW_L2_BASE) {
        for (int cluster = 0; cluster < sim->hw.clusters; cluster++) {
            uint8_t *start = sim->l2[cluster] + (segment->address - TW_L2_BASE);
            memcpy(start, segment->data, segment->data_size);
            memset(start + segment->data_size, 0, zeros);
        }
        return TW_OK;
    }
    tw_zero(sim->external + segment->address + segment->data_size, zeros);
    return tw_sim_write(sim, segment->address, segment->data, segment->data_size, err);
}

static void unload(tw_sim *sim)
{
    tw_sim_stop(sim);
    for (int i = 0; sim->program && i < sim->program->segment_count; i++)
        tw_sim_unmap(sim, sim->program->segments[i].address, sim->program->segments[i].size);
    for (int id = 0; id < sim->core_count; id++)
        forget_code(&sim->cores[id]);
    sim->program = NULL;
}

tw_status tw_sim_load(tw_sim *sim, const tw_program *program, uint32_t offset, tw_error *err)
{
    TW_TRY(check_fit(sim, program, offset, err));
    unload(sim);
    for (int i = 0; i < program->segment_count; i++) {
        const tw_segment *segment = &program->segments[i];
        if (segment->address < TW_L2_BASE)
            TW_TRY(tw_sim_map(sim, segment->address, segment->size, err));
        TW_TRY(load_segment(sim, segment, err));
    }
    free(sim->starts_function);
    sim->starts_function = tw_find_function_starts(program);
    if (!sim->starts_function || !tw_choose_watching(sim, program))
        return tw_out_of_memory(err);
    sim->program = program;
    sim->code_offset = offset;
    return TW_OK;
}

static bool clear_profile(tw_core *core)
{
    const tw_sim *sim = core->sim;
    size_t instructions = (sim->program->code_end - sim->program->code_start) / 4;
    core->tally = core->mark = core->regions[0] = (tw_counters){0};
    core->region = 0;
    core->region_count = 1;
    memset(core->instruction_counts, 0, tw_instruction_count * sizeof *core->instruction_counts);
    if (!core->decoded)
        core->decoded = calloc(instructions, sizeof *core->decoded);
    if (sim->options.profile_pcs) {
        free(core->pc_profile);
        core->pc_profile = calloc(instructions, sizeof *core->pc_profile);
    }
    return core->decoded && (core->pc_profile || !sim->options.profile_pcs);
}

static void reset_core(tw_core *core)
{
    tw_sim *sim = core->sim;
    memset(core->x, 0, sizeof core->x);
    if (sim->options.random_init)
        tw_fill_noise(sim, core->x + 1, sizeof core->x - sizeof *core->x);
    core->vl = core->vstart = core->vxrm = 0;
    core->vxsat = false;
    core->vtype = 1u << 31;
    core->vill = true;
    core->group_rows = sim->side;
    core->groups = 1;
    core->weight_step = core->weight_group_stride = core->taps = 0;
    memset(core->fetch_tags, 0xff, sim->fetch_lines * sizeof *core->fetch_tags);
    core->fetch_line = UINT32_MAX;
    core->busy_queues = 0;
    memset(core->dram_streams, 0, sizeof core->dram_streams);
    memset(core->dram_busy_until, 0, sizeof core->dram_busy_until);
    tw_start_pipeline(core);
    core->hold = TW_HOLD_NONE;
    core->fault_site = (tw_sim_fault){0};
    core->has_returned = false;
    core->calls.depth = 0;
    core->calls.levels[0] = (tw_call_level){0};
}

static uint32_t stacked_bytes(int argument_count)
{
    int stacked = argument_count > ARGUMENT_REGISTERS ? argument_count - ARGUMENT_REGISTERS : 0;
    return tw_run_bytes(0, 4 * (uint64_t)stacked, STACK_ALIGNMENT);
}

static void prepare_call(tw_core *core, uint32_t entry, const uint32_t *arguments, int count)
{
    const tw_sim *sim = core->sim;
    const tw_symbol *global_pointer = tw_program_symbol(sim->program, "__global_pointer$");
    uint32_t top = stack_top(sim, core->id % sim->hw.cores);
    core->pc = entry;
    core->stack_limit = top - sim->options.stack_bytes;
    core->x[RA] = TW_RETURN_ADDRESS;
    core->x[SP] = top - stacked_bytes(count);
    core->x[GP] = global_pointer ? global_pointer->address : core->x[GP];
    for (int i = 0; i < count; i++) {
        if (i < ARGUMENT_REGISTERS)
            core->x[A0 + i] = arguments[i];
        else
            memcpy(tw_host_address(core, TW_L2, core->x[SP] + 4 * (i - ARGUMENT_REGISTERS)),
                   &arguments[i], 4);
    }
}

static tw_status check_launch(const tw_sim *sim, int core, uint32_t entry, int argument_count,
                              tw_error *err)
{
    if (!sim->program)
        return tw_fail(err, TW_ERROR_INPUT, "no program is loaded");
    if (core != TW_ALL_CORES && (core < 0 || core >= sim->core_count))
        return tw_fail(err, TW_ERROR_INPUT, "there is no core %d: the device has %d", core,
                       sim->core_count);
    if (entry < sim->program->code_start || entry >= sim->program->code_end || entry % 4)
        return tw_fail(err, TW_ERROR_INPUT, "there is no instruction at 0x%08x", entry);
    if (argument_count < 0 || (uint32_t)argument_count > sim->options.stack_bytes / 4)
        return tw_fail(err, TW_ERROR_INPUT, "%d arguments do not fit the stack", argument_count);
    for (int id = 0; id < sim->core_count; id++)
        if ((core == TW_ALL_CORES || core == id) && tw_sim_state(sim, id) != TW_CORE_IDLE)
            return tw_fail(err, TW_ERROR_INPUT, "core %d is still %s", id,
                           tw_sim_state(sim, id) == TW_CORE_PAUSED ? "paused" : "running");
    return TW_OK;
}

tw_status tw_sim_launch(tw_sim *sim, int core, uint32_t entry, const uint32_t *arguments,
                        int argument_count, tw_error *err)
{
    TW_TRY(check_launch(sim, core, entry, argument_count, err));
    int first = core == TW_ALL_CORES ? 0 : core;
    int end = core == TW_ALL_CORES ? sim->core_count : core + 1;
    for (int id = first; id < end; id++)
        if (!clear_profile(&sim->cores[id]))
            return tw_out_of_memory(err);
    bool all_idle = true;
    for (int id = 0; id < sim->core_count; id++)
        all_idle &= tw_sim_state(sim, id) == TW_CORE_IDLE;
    for (int id = 0; all_idle && id < sim->core_count; id++)
        sim->cores[id].is_in_latest_run = false;
    if (all_idle)
        sim->clock.now = 0;
    for (int id = first; id < end; id++) {
        tw_core *launched = &sim->cores[id];
        reset_core(launched);
        prepare_call(launched, entry, arguments, argument_count);
        tw_start_watching(launched);
        launched->launched = end - first;
        launched->is_in_latest_run = true;
        tw_clock_launch(&sim->clock, id, entry);
    }
    return TW_OK;
}

tw_core_state tw_sim_state(const tw_sim *sim, int core)
{
    return sim->clock.timelines[core].state;
}

void tw_sim_resume(tw_sim *sim, int core)
{
    for (int id = 0; id < sim->core_count; id++)
        if (core == TW_ALL_CORES || core == id)
            tw_clock_resume(&sim->clock, id);
}

void tw_sim_stop(tw_sim *sim)
{
    for (int id = 0; id < sim->core_count; id++)
        sim->clock.timelines[id].state = TW_CORE_IDLE;
}

uint32_t tw_sim_result(const tw_sim *sim, int core)
{
    return sim->cores[core].x[A0];
}

const uint32_t *tw_sim_registers(const tw_sim *sim, int core)
{
    return sim->cores[core].x;
}

uint32_t tw_sim_stack_bytes(const tw_sim *sim)
{
    return sim->options.stack_bytes;
}

uint32_t *tw_sim_parameters(tw_sim *sim, int core)
{
    return sim->cores[core].parameters;
}

uint64_t tw_sim_cycles(const tw_sim *sim)
{
    return sim->clock.now;
}
