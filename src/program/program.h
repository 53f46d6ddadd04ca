/* A device program: an ELF file for RV32, taken apart. */
#ifndef TW_PROGRAM_PROGRAM_H
#define TW_PROGRAM_PROGRAM_H

#include "program/manifest.h"

typedef struct tw_segment {
    uint32_t address, size; /* in external memory, or in L2 */
    const uint8_t *data;
    uint32_t data_size; /* zeros follow, up to `size` */
} tw_segment;

typedef struct tw_symbol {
    const char *name;
    uint32_t address, size;
    bool is_function, is_global;
} tw_symbol;

typedef struct tw_section {
    const char *name;
    const uint8_t *data;
    size_t size;
} tw_section;

typedef struct tw_program {
    const uint8_t *file;
    size_t file_size;
    tw_section *sections; /* those with bytes in the file */
    int section_count;
    tw_segment *segments;
    int segment_count;
    tw_symbol *symbols; /* the defined ones, by address */
    int symbol_count;
    uint32_t entry;
    uint32_t code_start, code_end; /* around the executable sections, all in one segment */
    const uint8_t *code;           /* the bytes at code_start */
    uint32_t ext_end;              /* the first external address above every segment */
    tw_manifest *manifest;         /* NULL for a program that other tools have built */
    tw_arena arena;
} tw_program;

/* The program points into `file`, which must outlive it. */
tw_status tw_program_load(const void *file, size_t size, tw_program **out, tw_error *err);
void tw_program_free(tw_program *program);

/* What it was built for, or the default when it does not say. */
tw_hardware tw_program_hardware(const tw_program *program);
/* NULL for a program that is no compiled network. */
const tw_entry *tw_program_network(const tw_program *program);

/* Each is NULL when there is none. A global symbol is preferred to a local one of the same name. */
const tw_section *tw_program_section(const tw_program *program, const char *name);
const tw_symbol *tw_program_symbol(const tw_program *program, const char *name);
const tw_symbol *tw_program_function_at(const tw_program *program, uint32_t address);

/* fit.c: refuses another mesh, and too few cores or too little L2, LRM or instruction memory. */
tw_status tw_program_fits(const tw_program *program, const tw_hardware *hw, tw_error *err);

#endif
