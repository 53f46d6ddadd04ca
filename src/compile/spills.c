#include "compile/spills.h"

#include "compile/ir.h"
#include "machine/instructions.h"
#include "program/program.h"

#include <string.h>

enum { STACK_POINTER = 2 };

/* Scalars and descriptors make a frame that immediates can open. Any larger one takes a `sub`. */
static bool has_large_frame(const tw_program *program, const tw_symbol *function)
{
    const uint8_t *code = program->code + (function->address - program->code_start);
    for (uint32_t at = 0; at < function->size; at += 4) {
        uint32_t word;
        tw_decoded in;
        memcpy(&word, code + at, sizeof word);
        if (tw_bits(word, 7, 5) == STACK_POINTER && tw_decode(word, &in) && in.action == TW_DO_SUB)
            return true;
    }
    return false;
}

/* The schedule can spill too: clang stores a long call's constant arguments as one vector. */
static bool any_has_large_frame(const tw_program *program)
{
    for (int i = 0; i < program->symbol_count; i++)
        if (program->symbols[i].is_function && has_large_frame(program, &program->symbols[i]))
            return true;
    return false;
}

tw_status tw_avoid_spills(tw_plan *plan, const tw_bytes *elf, const char **pass, tw_error *err)
{
    tw_program *program;
    TW_TRY(tw_program_load(elf->data, elf->size, &program, err));
    bool narrowed = false, still_spills = false;
    for (int i = 0; i < plan->kernel_count; i++) {
        tw_tiling *t = &plan->kernels[i]->tiling;
        const tw_symbol *function = tw_program_symbol(program, plan->kernels[i]->function->name);
        if (!function || !has_large_frame(program, function))
            continue;
        narrowed |= t->width > 1;
        still_spills |= t->width == 1;
        t->width = t->width == 8 ? 4 : 1;
        t->overlaps = false;
    }
    still_spills |= !narrowed && plan->has_small_stacks && any_has_large_frame(program);
    tw_program_free(program);
    *pass = narrowed ? "loops" : NULL;
    if (still_spills && plan->has_small_stacks) {
        plan->has_small_stacks = false;
        *pass = "place";
    }
    return TW_OK;
}
