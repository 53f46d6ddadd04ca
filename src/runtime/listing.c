/* A kernel's code as text, with its functions and source lines. */
#include "base/table.h"
#include "base/text.h"
#include "machine/disassemble.h"
#include "runtime/debug_info.h"

#include <string.h>

typedef struct listing {
    const tw_kernel *kernel;
    const tw_image *image;
    tw_debug_info *debug;
    uint32_t start, end;
} listing;

static const char *printable(tw_arena *arena, const char *text)
{
    char *copy = tw_arena_printf(arena, "%s", text);
    tw_text_make_printable(copy, false);
    return copy;
}

static void print_heading(const listing *l, FILE *out)
{
    const tw_program *program = l->image->program;
    fprintf(out, "%u bytes of code", program->code_end - program->code_start);
    if (program->manifest)
        fprintf(out, " for %s", tw_hardware_product(&l->image->hardware));
    const char *lead = "; the file also serves";
    for (const tw_image *other = l->kernel->images;
         other < l->kernel->images + l->kernel->image_count; other++)
        if (other != l->image) {
            fprintf(out, "%s %s", lead, tw_hardware_product(&other->hardware));
            lead = " and";
        }
    fputc('\n', out);
}

static void print_listing(const void *subject, tw_arena *arena, FILE *out)
{
    const listing *l = subject;
    const tw_program *program = l->image->program;
    print_heading(l, out);
    tw_source_line last = {0};
    for (uint32_t pc = l->start; pc + 4 <= l->end; pc += 4) {
        const tw_symbol *function = tw_program_function_at(program, pc);
        if (function && function->address == pc)
            fprintf(out, "\n%08x <%s>:\n", pc, printable(arena, function->name));
        tw_source_line source = tw_debug_source(l->debug, pc);
        if (source.file && (source.line != last.line || source.file != last.file))
            fprintf(out, "; %s:%d\n", printable(arena, source.file), source.line);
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
    tw_hardware wanted = l->image->hardware;
    TW_TRY(tw_hardware_configure(&wanted, "product", product, err));
    l->image = tw_kernel_image(l->kernel, wanted.mesh_side);
    if (l->image->hardware.mesh_side != wanted.mesh_side)
        return tw_fail(err, TW_ERROR_INPUT, "the program has no code for %s",
                       tw_hardware_product(&wanted));
    return TW_OK;
}

static tw_status choose_function(listing *l, const char *name, tw_error *err)
{
    const tw_symbol *function = tw_program_symbol(l->image->program, name);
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
    listing l = {.kernel = kernel, .image = &kernel->images[0]};
    if (product)
        TW_TRY(choose_product(&l, product, err));
    l.start = l.image->program->code_start;
    l.end = l.image->program->code_end;
    if (function)
        TW_TRY(choose_function(&l, function, err));
    TW_TRY(tw_debug_info_read(l.image, &l.debug, err));
    tw_status status = tw_print_to_text(print_listing, &l, text, err);
    tw_debug_info_free(l.debug);
    return status;
}
