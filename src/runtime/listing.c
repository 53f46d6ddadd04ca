/* A kernel's code as text, with its functions and source lines. */
#include "base/table.h"
#include "machine/disassemble.h"
#include "runtime/debug_info.h"
#include "runtime/kernel.h"

#include <string.h>

typedef struct listing {
    const tw_kernel *kernel;
    const tw_program *program;
    tw_debug_info *debug;
    uint32_t start, end;
} listing;

static const char *product_of(const tw_program *program)
{
    tw_hardware hw = tw_program_hardware(program);
    return tw_hardware_product(&hw);
}

static void print_heading(const listing *l, FILE *out)
{
    fprintf(out, "%u bytes of code", l->program->code_end - l->program->code_start);
    if (l->program->manifest)
        fprintf(out, " for %s", product_of(l->program));
    const char *lead = "; the file also serves";
    for (int i = 0; i < l->kernel->program_count; i++)
        if (l->kernel->programs[i] != l->program) {
            fprintf(out, "%s %s", lead, product_of(l->kernel->programs[i]));
            lead = " and";
        }
    fputc('\n', out);
}

static void print_listing(const void *subject, tw_arena *arena, FILE *out)
{
    const listing *l = subject;
    const tw_program *program = l->program;
    print_heading(l, out);
    tw_source_line last = {0};
    for (uint32_t pc = l->start; pc + 4 <= l->end; pc += 4) {
        const tw_symbol *function = tw_program_function_at(program, pc);
        if (function && function->address == pc)
            fprintf(out, "\n%08x <%s>:\n", pc, tw_printable(arena, function->name));
        tw_source_line source = tw_debug_source(l->debug, pc);
        if (source.file && (source.line != last.line || source.file != last.file))
            fprintf(out, "; %s:%d\n", tw_printable(arena, source.file), source.line);
        last = source;

        uint32_t word;
        memcpy(&word, program->code + (pc - program->code_start), sizeof word);
        char text[TW_DISASSEMBLY_BYTES];
        tw_disassemble(word, pc, text);
        fprintf(out, "%8x:  %08x  %s\n", pc, word, text);
    }
}

static tw_status choose_product(listing *l, const char *product, tw_error *err)
{
    tw_hardware wanted = tw_program_hardware(l->program);
    TW_TRY(tw_hardware_configure(&wanted, "product", product, err));
    l->program = tw_kernel_program(l->kernel, wanted.mesh_side);
    if (tw_program_hardware(l->program).mesh_side != wanted.mesh_side)
        return tw_fail(err, TW_ERROR_INPUT, "the program has no code for %s",
                       tw_hardware_product(&wanted));
    return TW_OK;
}

static tw_status choose_function(listing *l, const char *name, tw_error *err)
{
    const tw_symbol *function = tw_program_symbol(l->program, name);
    if (!function || !function->is_function || function->address < l->start ||
        function->address >= l->end)
        return tw_fail(err, TW_ERROR_INPUT, "the program has no function '%s'", name);
    l->start = function->address;
    if (function->size < l->end - l->start)
        l->end = l->start + function->size;
    return TW_OK;
}

tw_status tw_kernel_disassemble(const tw_kernel *kernel, const char *product, const char *function,
                                char **text, tw_error *err)
{
    listing l = {.kernel = kernel, .program = kernel->programs[0]};
    if (product)
        TW_TRY(choose_product(&l, product, err));
    l.start = l.program->code_start;
    l.end = l.program->code_end;
    if (function)
        TW_TRY(choose_function(&l, function, err));
    TW_TRY(tw_debug_info_read(l.program, &l.debug, err));
    tw_status status = tw_print_to_text(print_listing, &l, text, err);
    tw_debug_info_free(l.debug);
    return status;
}
