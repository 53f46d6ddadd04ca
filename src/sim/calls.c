#include "sim/hazards.h"

#include <stdlib.h>

bool *tw_find_function_starts(const tw_program *program)
{
    bool *starts = calloc((program->code_end - program->code_start) / 4 + 1, sizeof *starts);
    for (int i = 0; starts && i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if (symbol->is_function && symbol->address >= program->code_start &&
            symbol->address < program->code_end)
            starts[(symbol->address - program->code_start) / 4] = true;
    }
    return starts;
}

void tw_enter_function(tw_core *core, uint32_t target, bool links)
{
    tw_call_stack *calls = &core->calls;
    if (links) {
        /* Code that links and never returns must not overflow the count. */
        calls->depth = calls->depth % (INT32_MAX - 1) + 1;
        calls->levels[calls->depth % TW_CALL_LEVELS] = (tw_call_level){calls->depth, core->pc, 0};
    } else {
        const tw_symbol *from = tw_program_function_at(core->sim->program, core->pc);
        if (from && from->address == target)
            return; /* a loop */
        calls->levels[calls->depth % TW_CALL_LEVELS].tail_call = core->pc;
    }
    if (core->race_memory)
        tw_watch_call(core, target);
}

static void add_caller(tw_callers *callers, uint32_t pc)
{
    if (pc && callers->count < TW_MOST_CALLERS)
        callers->pcs[callers->count++] = pc;
    else if (pc)
        callers->has_more = true;
}

tw_callers tw_callers_of(const tw_call_stack *calls)
{
    tw_callers callers = {0};
    for (int depth = calls->depth; depth >= 0 && !callers.has_more; depth--) {
        const tw_call_level *level = &calls->levels[depth % TW_CALL_LEVELS];
        if (level->depth != depth) {
            callers.has_more = true; /* a deep recursion has overwritten it */
            break;
        }
        add_caller(&callers, level->tail_call);
        add_caller(&callers, level->call);
    }
    return callers;
}
