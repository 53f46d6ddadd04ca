#include "runtime/kernel.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tilewright/isa.h>

static tw_status load_programs(tw_kernel *kernel, tw_error *err)
{
    TW_TRY(tw_program_load(kernel->file.data, kernel->file.size, &kernel->programs[0], err));
    kernel->program_count = 1;
    tw_hardware smaller = tw_program_hardware(kernel->programs[0]);
    while ((smaller.mesh_side /= 2) >= TW_SMALLEST_PRODUCT_SIDE) {
        char name[32];
        snprintf(name, sizeof name, TW_PRODUCT_SECTION_PREFIX "%s", tw_hardware_product(&smaller));
        const tw_section *elf = tw_program_section(kernel->programs[0], name);
        if (!elf)
            continue;
        if (tw_program_load(elf->data, elf->size, &kernel->programs[kernel->program_count], err) !=
            TW_OK)
            return tw_error_wrap(err, "section %s", name);
        kernel->program_count++;
    }
    return TW_OK;
}

tw_status tw_kernel_from_bytes(tw_bytes file, tw_kernel **out, tw_error *err)
{
    tw_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) {
        free(file.data);
        return tw_out_of_memory(err);
    }
    kernel->references = 1;
    kernel->file = file;
    tw_status status = load_programs(kernel, err);
    if (status != TW_OK) {
        tw_kernel_free(kernel);
        return status;
    }
    *out = kernel;
    return TW_OK;
}

static bool is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

tw_status tw_kernel_read(const char *path, tw_kernel **out, tw_error *err)
{
    char extended[PATH_MAX];
    snprintf(extended, sizeof extended, "%s.qo", path);
    if (!is_file(path)) {
        if (!is_file(extended))
            return tw_fail(err, TW_ERROR_IO, "there is no kernel file %s or %s", path, extended);
        path = extended;
    }
    tw_bytes file;
    TW_TRY(tw_read_file(path, TW_EXT_END, &file, err));
    return tw_kernel_from_bytes(file, out, err) == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

tw_status tw_kernel_write(const tw_kernel *kernel, const char *path, tw_error *err)
{
    return tw_write_file(path, kernel->file.data, kernel->file.size, err);
}

tw_kernel *tw_kernel_keep(const tw_kernel *kernel)
{
    tw_kernel *kept = (tw_kernel *)kernel;
    kept->references++;
    return kept;
}

void tw_kernel_free(tw_kernel *kernel)
{
    if (!kernel || --kernel->references > 0)
        return;
    for (int i = 0; i < kernel->program_count; i++)
        tw_program_free(kernel->programs[i]);
    free(kernel->file.data);
    free(kernel);
}

const tw_program *tw_kernel_program(const tw_kernel *kernel, int mesh_side)
{
    for (int i = 0; i < kernel->program_count; i++)
        if (tw_program_hardware(kernel->programs[i]).mesh_side == mesh_side)
            return kernel->programs[i];
    return kernel->programs[0];
}

static const tw_symbol *entry_at(const tw_program *program, int index)
{
    for (int i = 0; i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if (symbol->is_function && symbol->is_global && index-- == 0)
            return symbol;
    }
    return NULL;
}

const char *tw_kernel_entry(const tw_kernel *kernel, int index)
{
    const tw_symbol *entry = entry_at(kernel->programs[0], index);
    return entry ? entry->name : NULL;
}

tw_status tw_find_entry_point(const tw_program *program, const char *name, const tw_symbol **out,
                              tw_error *err)
{
    int found = 0;
    for (const tw_symbol *s = program->symbols; s < program->symbols + program->symbol_count; s++)
        if (s->is_function && s->is_global && strcmp(s->name, name) == 0) {
            *out = s;
            found++;
        }
    if (found == 1)
        return TW_OK;
    if (found > 1)
        return tw_fail(
            err, TW_ERROR_INPUT,
            "the kernel has %d overloads of '%s': an entry point needs a name of its own", found,
            name);
    char names[512] = "none: only functions that are not static are entry points";
    size_t length = 0;
    const tw_symbol *entry;
    for (int i = 0; length < sizeof names && (entry = entry_at(program, i)); i++)
        length += snprintf(names + length, sizeof names - length, i ? ", %s" : "%s", entry->name);
    return tw_fail(err, TW_ERROR_INPUT, "unknown entry point '%s'; the kernel has %s", name, names);
}

tw_status tw_kernel_describe(const tw_kernel *kernel, char **json, tw_error *err)
{
    const tw_manifest *manifest = kernel->programs[0]->manifest;
    json_t *described = manifest ? tw_manifest_to_json(manifest) : json_object();
    tw_status status = tw_json_format(described, json, err);
    json_decref(described);
    return status;
}
