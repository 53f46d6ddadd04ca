/* A device program: an ELF file for RV32, taken apart. */
#ifndef TW_PROGRAM_PROGRAM_H
#define TW_PROGRAM_PROGRAM_H

#include "base/arena.h"

#include <jansson.h>

#define TW_NETWORK_ENTRY "network"
/* In steady state only. It takes no arguments, and runs once before `network` does. */
#define TW_WARM_UP_ENTRY "warm_up"
/* With stages only: `network` between them. */
#define TW_PIPELINE_ENTRY "pipeline"

/* The array in which the graph's n-th custom op leaves its results. Nothing else writes it. */
#define TW_CUSTOM_RESULT_SYMBOL "tw_custom_results_%d"

/* The section that holds a program's JSON metadata, and the "version" of its format. */
#define TW_METADATA_SECTION ".tilewright"
#define TW_METADATA_VERSION 1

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

typedef struct tw_program {
    tw_segment *segments;
    int segment_count;
    tw_symbol *symbols; /* the defined ones, by address */
    int symbol_count;
    uint32_t entry;
    uint32_t code_start, code_end; /* around the executable sections, all in one segment */
    const uint8_t *code;           /* the bytes at code_start */
    uint32_t ext_end;              /* the first external address above every segment */
    json_t *metadata;              /* the JSON in section .tilewright; NULL without one */
    tw_arena arena;
} tw_program;

/* The program points into `elf`, which must outlive it. */
tw_status tw_program_load(const void *elf, size_t size, tw_program **out, tw_error *err);
void tw_program_free(tw_program *program);

/* NULL when there is none. A global symbol is preferred to a local one of the same name. */
const tw_symbol *tw_program_symbol(const tw_program *program, const char *name);
const tw_symbol *tw_program_function_at(const tw_program *program, uint32_t address);

#endif
