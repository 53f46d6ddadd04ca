#include "sim/hazards.h"

#include "sim/races.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <tilewright/sections.h>

enum { SP = 2, A0 = 10 };

static bool has_hand_written_code(const tw_program *program)
{
    return !tw_program_network(program) || tw_program_section(program, TW_CUSTOM_OP_SECTION) ||
           tw_program_symbol(program, TW_PIPELINE_ENTRY);
}

static bool watches_generated_code(const tw_sim *sim)
{
    return sim->options.check_races || sim->options.before_instruction;
}

static uint32_t generated_entry(const tw_program *program, const char *name)
{
    const tw_symbol *entry = tw_program_network(program) ? tw_program_symbol(program, name) : NULL;
    return entry ? entry->address : 0;
}

bool tw_choose_watching(tw_sim *sim, const tw_program *program)
{
    bool watches =
        watches_generated_code(sim) || (sim->options.on_hazard && has_hand_written_code(program));
    sim->custom_ops = tw_program_section(program, TW_CUSTOM_OP_SECTION);
    sim->network = generated_entry(program, TW_NETWORK_ENTRY);
    sim->warm_up = generated_entry(program, TW_WARM_UP_ENTRY);
    for (tw_core *core = sim->cores; core < sim->cores + sim->core_count; core++) {
        tw_races_free(core->race_memory);
        core->races = NULL;
        core->race_memory = watches ? tw_races_create() : NULL;
        if (watches && !core->race_memory)
            return false;
    }
    return true;
}

/* No transfer is under way where generated code and the user's meet, so none goes unseen. */
static void update_watching(tw_core *core)
{
    bool watches =
        watches_generated_code(core->sim) || core->network_depth < 0 || core->fence.is_up;
    if (!watches)
        tw_races_clear(core->races);
    core->races = watches ? core->race_memory : NULL;
    core->is_watched = core->races || core->sim->options.on_access;
    if (core->is_watched && core->is_parallel)
        core->step_budget = 0; /* it goes on alone */
}

void tw_start_watching(tw_core *core)
{
    tw_races_clear(core->race_memory);
    core->fence.is_up = false;
    core->network_depth = -1;
    tw_watch_call(core, core->pc);
}

static void raise_fence(tw_core *core, uint32_t function)
{
    const tw_section *table = core->sim->custom_ops;
    tw_custom_op_record op;
    for (size_t at = 0; table && at + sizeof op <= table->size; at += sizeof op) {
        memcpy(&op, table->data + at, sizeof op);
        if (op.function == function)
            core->fence = (tw_fence){.is_up = true,
                                     .depth = core->calls.depth,
                                     .stack_end = core->x[SP],
                                     .scratch = {core->x[A0], core->x[A0] + op.scratch_bytes},
                                     .outputs = {op.outputs, op.outputs + op.output_bytes}};
    }
}

void tw_watch_call(tw_core *core, uint32_t function)
{
    if (function == core->sim->network || function == core->sim->warm_up)
        core->network_depth = core->calls.depth;
    else if (core->race_memory)
        raise_fence(core, function);
    update_watching(core);
}

void tw_watch_return(tw_core *core)
{
    if (core->calls.depth <= core->fence.depth)
        core->fence.is_up = false;
    if (core->calls.depth <= core->network_depth)
        core->network_depth = -1;
    update_watching(core);
}

void tw_core_hazard(tw_core *core, tw_sim_fault site, const char *format, ...)
{
    const tw_sim_options *options = &core->sim->options;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (options->check_races) {
        core->fault_site = site;
        tw_core_fault(core, "%s", message);
    }
    site.core = core->id;
    site.pc = core->pc;
    site.callers = tw_callers_of(&core->calls);
    if (options->on_hazard)
        options->on_hazard(options->context, &site, message);
}

static bool holds(tw_address_range outer, tw_address_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* The arrays that the compiler makes for custom ops all have names that start with "tw_". */
static bool is_users_variable(tw_core *core, tw_address_range written)
{
    const tw_program *program = core->sim->program;
    for (int i = 0; !holds(core->fence.variable, written) && i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if (!symbol->is_function && strncmp(symbol->name, "tw_", 3) != 0)
            core->fence.variable =
                (tw_address_range){symbol->address, symbol->address + symbol->size};
    }
    return holds(core->fence.variable, written);
}

static void report_stray_write(tw_core *core, tw_address_range written, tw_address_range own,
                               const char *name, const char *rule)
{
    uint32_t size = own.end - own.start;
    bool is_past = written.end > own.end;
    uint32_t distance = is_past ? written.end - own.end : own.start - written.start;
    tw_core_hazard(core, (tw_sim_fault){0},
                   "a custom op writes outside its %s: the write at 0x%08x %s %u byte%s %s the %u "
                   "at 0x%08x. %s",
                   name, written.start, is_past ? "ends" : "starts", distance,
                   distance == 1 ? "" : "s", is_past ? "past" : "before", size, own.start, rule);
}

void tw_check_fence(tw_core *core, tw_address_range written)
{
    tw_fence *fence = &core->fence;
    tw_memory memory = tw_memory_near(written.start);
    tw_address_range stack = {core->x[SP], fence->stack_end};
    if (!fence->is_up || fence->reported_pc == core->pc || memory >= TW_LRM ||
        holds(fence->scratch, written) || holds(fence->outputs, written) || holds(stack, written) ||
        (memory == TW_EXTERNAL && is_users_variable(core, written)))
        return;
    fence->reported_pc = core->pc;
    if (memory == TW_L2)
        report_stray_write(core, written, fence->scratch, "scratch memory",
                           "The rest of L2 is the network's");
    else
        report_stray_write(core, written, fence->outputs, "outputs", "Inputs are read-only");
}
