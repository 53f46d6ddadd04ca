/* The line table paints each instruction, and the tree of inlined calls then paints over it. */
#include "runtime/debug_info.h"

#include "toolchain/toolchain.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_SCOPE = 256 };

typedef struct signature {
    uint32_t entry;
    tw_parameter *parameters;
    int count;
} signature;

struct tw_debug_info {
    const tw_program *program;
    Elf *elf;
    Dwarf *dwarf;
    tw_source_line *sources; /* one for each instruction; NULL without DWARF */
    signature *signatures;
    int signature_count;
    tw_arena arena;
};

static const char *tidy_path(const char *path)
{
    while (path && strncmp(path, "./", 2) == 0)
        path += 2;
    return path;
}

static bool is_library_file(const char *path)
{
    for (int i = 0; path && i < tw_device_file_count; i++)
        if (strcmp(path, tw_device_files[i].name) == 0)
            return true;
    return false;
}

static bool is_generated_file(const char *path)
{
    return path && strncmp(path, TW_CALLS_FILE, strlen(TW_CALLS_FILE)) == 0;
}

bool tw_is_users_file(const char *path)
{
    return path && !is_library_file(path) && !is_generated_file(path);
}

/* Sets the members that `with` has. */
static void paint(tw_debug_info *info, Dwarf_Addr start, Dwarf_Addr end, tw_source_line with)
{
    const tw_program *program = info->program;
    if (start < program->code_start || end > program->code_end)
        return;
    for (Dwarf_Addr pc = start; pc < end; pc += 4) {
        tw_source_line *source = &info->sources[(pc - program->code_start) / 4];
        if (with.function) {
            source->function = with.function;
            source->caller = with.caller;
        }
        if (with.file) {
            source->file = with.file;
            source->line = with.line;
        }
    }
}

static void paint_lines(tw_debug_info *info, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(unit, &lines, &count) != 0)
        return;
    tw_source_line source = {0};
    for (size_t i = 0; i + 1 < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr start, end;
        bool is_last;
        int line;
        if (dwarf_lineendsequence(row, &is_last) != 0 || is_last || dwarf_lineno(row, &line) != 0 ||
            dwarf_lineaddr(row, &start) != 0 ||
            dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &end) != 0)
            continue;
        /* Line 0 is code that clang made for several lines. It joins the user's line before it. */
        const char *file = tidy_path(dwarf_linesrc(row, NULL, NULL));
        bool is_users = line > 0 && !is_library_file(file);
        if (is_users)
            source = (tw_source_line){.file = file, .line = line};
        paint(info, start, end, line > 0 ? (tw_source_line){.file = file, .line = line} : source);
    }
}

static void paint_scope(tw_debug_info *info, Dwarf_Die *scope, tw_source_line with)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(scope, at, &base, &start, &end)) > 0;)
        paint(info, start, end, with);
}

static Dwarf_Word number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

static const char *file_name(Dwarf_Files *files, Dwarf_Die *die, unsigned attribute)
{
    return tidy_path(dwarf_filesrc(files, number(die, attribute), NULL, NULL));
}

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), out) != NULL;
}

static tw_parameter read_parameter(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    tw_parameter parameter = {.name = name ? name : "unnamed"};
    Dwarf_Die type;
    if (!follow(die, DW_AT_type, &type) || dwarf_peel_type(&type, &type) != 0)
        return parameter;
    Dwarf_Word encoding = number(&type, DW_AT_encoding);
    int tag = dwarf_tag(&type);
    parameter.is_pointer = tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type;
    parameter.is_integer =
        tag == DW_TAG_enumeration_type || (tag == DW_TAG_base_type && encoding != DW_ATE_float);
    parameter.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    parameter.is_bool = encoding == DW_ATE_boolean;
    parameter.bytes = dwarf_bytesize(&type);
    return parameter;
}

static void add_signature(tw_debug_info *info, Dwarf_Die *function)
{
    Dwarf_Addr entry;
    if (dwarf_lowpc(function, &entry) != 0)
        return;
    /* A function that is also inlined somewhere is declared in its abstract form. */
    Dwarf_Die declaration, child;
    if (!follow(function, DW_AT_abstract_origin, &declaration))
        declaration = *function;
    signature found = {.entry = entry};
    for (int end = dwarf_child(&declaration, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_unspecified_parameters)
            return;
        if (dwarf_tag(&child) == DW_TAG_formal_parameter)
            *TW_PUSH(&info->arena, found.parameters, found.count) = read_parameter(&child);
    }
    *TW_PUSH(&info->arena, info->signatures, info->signature_count) = found;
}

static const char *function_name(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name ? name : "(no name)";
}

/* `within` has the function that `parent` is part of, and that function's caller. */
static void read_scopes(tw_debug_info *info, Dwarf_Files *files, Dwarf_Die *parent,
                        tw_source_line within, int depth)
{
    Dwarf_Die die;
    if (depth > DEEPEST_SCOPE)
        return;
    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        tw_source_line inner = within;
        if (tag == DW_TAG_subprogram) {
            add_signature(info, &die);
            inner = (tw_source_line){.function = function_name(&die)};
        }
        if (tag == DW_TAG_inlined_subroutine) {
            tw_source_line call = within;
            call.file = file_name(files, &die, DW_AT_call_file);
            call.line = (int)number(&die, DW_AT_call_line);
            const char *home = file_name(files, &die, DW_AT_decl_file);
            if (is_library_file(home)) {
                if (call.line > 0)
                    paint_scope(info, &die, (tw_source_line){.file = call.file, .line = call.line});
                continue;
            }
            if (!is_generated_file(home)) {
                inner = (tw_source_line){.function = function_name(&die),
                                         .caller = tw_arena_copy(&info->arena, &call, sizeof call)};
                paint_scope(info, &die, inner);
            }
        }
        read_scopes(info, files, &die, inner, depth + 1);
    }
}

static tw_status read_dwarf(tw_debug_info *info, tw_error *err)
{
    TW_GUARD(&info->arena, err);
    const tw_program *program = info->program;
    /* libdw may write to what it reads, and kernels are shared. */
    info->elf = elf_memory(tw_arena_copy(&info->arena, program->file, program->file_size),
                           program->file_size);
    info->dwarf = info->elf ? dwarf_begin_elf(info->elf, DWARF_C_READ, NULL) : NULL;
    if (!info->dwarf)
        return TW_OK;
    info->sources =
        TW_NEW(&info->arena, tw_source_line, (program->code_end - program->code_start) / 4);
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(info->dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
        Dwarf_Files *files;
        if (dwarf_tag(&unit) != DW_TAG_compile_unit || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
            continue;
        paint_lines(info, &unit);
        read_scopes(info, files, &unit, (tw_source_line){.function = "(no function)"}, 0);
    }
    return TW_OK;
}

tw_status tw_debug_info_read(const tw_program *program, tw_debug_info **out, tw_error *err)
{
    tw_debug_info *info = calloc(1, sizeof *info);
    if (!info)
        return tw_out_of_memory(err);
    info->program = program;
    tw_status status = tw_program_section(program, ".debug_info") ? read_dwarf(info, err) : TW_OK;
    if (status != TW_OK) {
        tw_debug_info_free(info);
        return status;
    }
    *out = info;
    return TW_OK;
}

void tw_debug_info_free(tw_debug_info *info)
{
    if (!info)
        return;
    dwarf_end(info->dwarf);
    elf_end(info->elf);
    tw_arena_free(&info->arena);
    free(info);
}

tw_source_line tw_debug_source(const tw_debug_info *info, uint32_t pc)
{
    const tw_program *program = info->program;
    tw_source_line source = {0};
    if (info->sources && pc >= program->code_start && pc < program->code_end)
        source = info->sources[(pc - program->code_start) / 4];
    if (!source.function) {
        const tw_symbol *function = tw_program_function_at(program, pc);
        source.function = function ? function->name : "(no function)";
    }
    return source;
}

const tw_parameter *tw_debug_parameters(const tw_debug_info *info, uint32_t entry, int *count)
{
    static const tw_parameter none;
    for (int i = 0; i < info->signature_count; i++)
        if (info->signatures[i].entry == entry) {
            *count = info->signatures[i].count;
            return *count ? info->signatures[i].parameters : &none;
        }
    return NULL;
}
