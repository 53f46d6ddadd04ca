/* Reads a program with libelf, trusting nothing in the file. */
#include "program/program.h"

#include "program/demangle.h"

#include "base/text.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/isa.h>

enum { CODE_LIMIT = 256 << 20, SEGMENT_LIMIT = 256 };

static tw_status damaged(tw_error *err, const char *part)
{
    return tw_fail(err, TW_ERROR_INPUT, "the ELF file is truncated or damaged: bad %s", part);
}

static bool in_file(const tw_program *p, uint64_t offset, uint64_t size)
{
    return offset <= p->file_size && size <= p->file_size - offset;
}

static tw_status read_header(Elf *elf, tw_program *p, tw_error *err)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return tw_fail(err, TW_ERROR_INPUT, "not an ELF file");
    if (header.e_machine != EM_RISCV || header.e_ident[EI_CLASS] != ELFCLASS32 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB)
        return tw_fail(err, TW_ERROR_INPUT, "the ELF file is not for 32-bit RISC-V");
    if (header.e_type != ET_EXEC)
        return tw_fail(err, TW_ERROR_INPUT, "the ELF file is not a linked, static program");
    if (header.e_flags & (EF_RISCV_RVC | EF_RISCV_FLOAT_ABI))
        return tw_fail(err, TW_ERROR_INPUT,
                       "the program uses compressed or floating-point instructions: build it with "
                       "-march=rv32im_zve32x -mabi=ilp32");
    if (!in_file(p, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize))
        return damaged(err, "section table");
    p->entry = header.e_entry;
    return TW_OK;
}

static tw_status read_segments(Elf *elf, tw_program *p, tw_error *err)
{
    size_t count;
    if (elf_getphdrnum(elf, &count) != 0 || count > SEGMENT_LIMIT)
        return damaged(err, "segment table");
    p->ext_end = TW_EXT_BASE;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(elf, (int)i, &header))
            return damaged(err, "segment table");
        if (header.p_type != PT_LOAD || header.p_memsz == 0)
            continue;
        if (header.p_filesz > header.p_memsz ||
            (header.p_filesz && !in_file(p, header.p_offset, header.p_filesz)))
            return damaged(err, "segment");
        uint64_t start = header.p_vaddr, end = start + header.p_memsz;
        bool external = start >= TW_EXT_BASE && end <= TW_EXT_END;
        if (!external && !(start >= TW_L2_BASE && end <= TW_LRM_BASE))
            return tw_fail(err, TW_ERROR_INPUT,
                           "the segment at 0x%08x is in neither external memory nor L2",
                           (unsigned)start);
        *TW_PUSH(&p->arena, p->segments, p->segment_count) =
            (tw_segment){start, header.p_memsz,
                         header.p_filesz ? p->file + header.p_offset : p->file, header.p_filesz};
        if (external && end > p->ext_end)
            p->ext_end = end;
    }
    return TW_OK;
}

static int by_address(const void *left, const void *right)
{
    const tw_symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return strcmp(a->name, b->name);
}

static tw_status read_symbols(Elf *elf, tw_program *p, Elf_Scn *section, const GElf_Shdr *header,
                              tw_error *err)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr strings;
    if (!data || p->symbols || !gelf_getshdr(elf_getscn(elf, header->sh_link), &strings) ||
        !in_file(p, strings.sh_offset, strings.sh_size) || strings.sh_size == 0 ||
        p->file[strings.sh_offset + strings.sh_size - 1] != 0)
        return damaged(err, "symbol table");
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        if (symbol.st_name >= strings.sh_size)
            return damaged(err, "symbol name");
        const char *name = (const char *)p->file + strings.sh_offset + symbol.st_name;
        int type = GELF_ST_TYPE(symbol.st_info);
        bool global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL;
        bool marker = !global && type == STT_NOTYPE && (name[0] == '$' || name[0] == '.');
        if (!*name || marker || symbol.st_shndx == SHN_UNDEF || type == STT_FILE)
            continue;
        if (type == STT_FUNC && tw_is_mangled(name)) {
            name = tw_demangle(&p->arena, name);
            /* Inline functions and instances of templates are weak, and are no entry points. */
            global = GELF_ST_BIND(symbol.st_info) == STB_GLOBAL;
        }
        *TW_PUSH(&p->arena, p->symbols, p->symbol_count) =
            (tw_symbol){name, symbol.st_value, symbol.st_size, type == STT_FUNC, global};
    }
    if (p->symbols)
        qsort(p->symbols, p->symbol_count, sizeof *p->symbols, by_address);
    return TW_OK;
}

static tw_status read_manifest(tw_program *p, tw_error *err)
{
    const tw_section *section = tw_program_section(p, TW_MANIFEST_SECTION);
    if (!section)
        return TW_OK;
    const char *text = (const char *)section->data;
    p->manifest = TW_NEW(&p->arena, tw_manifest, 1);
    return tw_manifest_parse(&p->arena, text, strnlen(text, section->size), p->manifest, err);
}

static tw_status find_code(tw_program *p, uint64_t start, uint64_t end, tw_error *err)
{
    if (start >= end)
        return tw_fail(err, TW_ERROR_INPUT, "the program has no code");
    for (int i = 0; i < p->segment_count; i++) {
        const tw_segment *s = &p->segments[i];
        if (start >= s->address && end <= (uint64_t)s->address + s->data_size && start % 4 == 0 &&
            end <= TW_EXT_END && end - start <= CODE_LIMIT) {
            p->code_start = start;
            p->code_end = end & ~3u;
            p->code = s->data + (start - s->address);
            return TW_OK;
        }
    }
    return tw_fail(err, TW_ERROR_INPUT,
                   "the code must be aligned, at most %dMB, and in one segment of external memory",
                   CODE_LIMIT >> 20);
}

static tw_status read_sections(Elf *elf, tw_program *p, tw_error *err)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return damaged(err, "section table");
    uint64_t start = UINT64_MAX, end = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return damaged(err, "section table");
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (name && header.sh_type != SHT_NOBITS && in_file(p, header.sh_offset, header.sh_size))
            *TW_PUSH(&p->arena, p->sections, p->section_count) = (tw_section){
                tw_arena_printf(&p->arena, "%s", name), p->file + header.sh_offset, header.sh_size};
        else if (name && strcmp(name, TW_MANIFEST_SECTION) == 0)
            return damaged(err, "section " TW_MANIFEST_SECTION);
        if (header.sh_type == SHT_SYMTAB) {
            TW_TRY(read_symbols(elf, p, section, &header, err));
        } else if (header.sh_flags & SHF_EXECINSTR && header.sh_size > 0) {
            start = header.sh_addr < start ? header.sh_addr : start;
            end = header.sh_addr + header.sh_size > end ? header.sh_addr + header.sh_size : end;
        }
    }
    return find_code(p, start, end, err);
}

static tw_status read_program(Elf *elf, tw_program *p, tw_error *err)
{
    TW_GUARD(&p->arena, err);
    TW_TRY(read_header(elf, p, err));
    TW_TRY(read_segments(elf, p, err));
    TW_TRY(read_sections(elf, p, err));
    return read_manifest(p, err);
}

tw_status tw_program_load(const void *file, size_t size, tw_program **out, tw_error *err)
{
    tw_program *program = calloc(1, sizeof *program);
    if (!program)
        return tw_out_of_memory(err);
    elf_version(EV_CURRENT);
    *program = (tw_program){.file = file, .file_size = size};
    Elf *elf = elf_memory((char *)file, size);
    tw_status status = read_program(elf, program, err);
    elf_end(elf);
    if (status != TW_OK) {
        tw_program_free(program);
        return status;
    }
    *out = program;
    return TW_OK;
}

void tw_program_free(tw_program *program)
{
    if (!program)
        return;
    tw_arena_free(&program->arena);
    free(program);
}

tw_hardware tw_program_hardware(const tw_program *program)
{
    return program->manifest ? program->manifest->hardware : tw_hardware_default();
}

const tw_section *tw_program_section(const tw_program *program, const char *name)
{
    for (int i = 0; i < program->section_count; i++)
        if (strcmp(program->sections[i].name, name) == 0)
            return &program->sections[i];
    return NULL;
}

const tw_entry *tw_program_network(const tw_program *program)
{
    return tw_manifest_entry(program->manifest, TW_NETWORK_ENTRY);
}

const tw_symbol *tw_program_symbol(const tw_program *program, const char *name)
{
    const tw_symbol *found = NULL;
    for (int i = 0; i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if ((!found || symbol->is_global) && strcmp(symbol->name, name) == 0)
            found = symbol;
    }
    return found;
}

const tw_symbol *tw_program_function_at(const tw_program *program, uint32_t address)
{
    int low = 0, high = program->symbol_count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (program->symbols[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0) {
        const tw_symbol *symbol = &program->symbols[low];
        if (symbol->is_function)
            return !symbol->size || address - symbol->address < symbol->size ? symbol : NULL;
    }
    return NULL;
}
