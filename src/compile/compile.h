/* From fixed-point graphs to a device program. */
#ifndef TW_COMPILE_COMPILE_H
#define TW_COMPILE_COMPILE_H

#include "base/file.h"
#include "fixed/fixed.h"
#include "machine/hardware.h"
#include "program/manifest.h"

typedef struct tw_compile_options {
    bool keep_assembly;
    int rvv_vlen;         /* unless 0, C for a standard vector core, and no program: see rvv.h */
    bool steady_state;    /* weights that fit stay in L2 from frame to frame */
    bool byte_ports;      /* ports that tw_fx_narrow_ports has narrowed are stored as bytes */
    const char **kernels; /* absolute paths of the C files of custom ops */
    int kernel_count;
    const char *before, *after; /* functions of those files that are stages; each may be NULL */
    const tw_observer *observer;
} tw_compile_options;

typedef struct tw_compiled {
    tw_bytes source; /* program.c */
    tw_bytes elf;    /* program.qo */
    tw_bytes assembly;
    tw_bytes header, weights; /* with rvv_vlen, the other two files beside `source` */
} tw_compiled;

/* Its entry point is `network`. */
tw_status tw_compile(const tw_fx_graph *graph, const tw_hardware *hw,
                     const tw_compile_options *options, tw_compiled *out, tw_error *err);

typedef struct tw_entry_graph {
    const char *function;
    const tw_fx_graph *graph;
} tw_entry_graph;

/*
 * One program with an entry point for each graph. They share equal constants, and their caches,
 * which must be alike. No option may ask for anything that stays in L2, or for users' C.
 */
tw_status tw_compile_entries(const tw_entry_graph *entries, int count, const tw_hardware *hw,
                             const tw_compile_options *options, tw_compiled *out, tw_error *err);

void tw_compiled_free(tw_compiled *compiled);

/* Stops after the pass of that name, and gives what it left as text from malloc. */
tw_status tw_compile_dump(const tw_fx_graph *graph, const tw_hardware *hw,
                          const tw_compile_options *options, const char *pass, char **text,
                          tw_error *err);

#endif
