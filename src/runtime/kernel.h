/*
 * A kernel is an ELF file. Vector length is fixed at compile time, so one that serves several
 * products carries a whole further ELF file for each, in a section named after it.
 */
#ifndef TW_RUNTIME_KERNEL_H
#define TW_RUNTIME_KERNEL_H

#include "base/file.h"
#include "program/program.h"

#include <stdatomic.h>
#include <tilewright/device.h>

#define TW_PRODUCT_SECTION_PREFIX ".tilewright."

enum { TW_SMALLEST_PRODUCT_SIDE = 8, TW_MAX_PRODUCTS = 3 };

struct tw_kernel {
    atomic_int references;
    tw_bytes file;
    tw_program *programs[TW_MAX_PRODUCTS]; /* the file itself comes first */
    int program_count;
};

/* Takes over `file`, on failure too. */
tw_status tw_kernel_from_bytes(tw_bytes file, tw_kernel **out, tw_error *err);

/* A further reference, to give back with tw_kernel_free. */
tw_kernel *tw_kernel_keep(const tw_kernel *kernel);

/* The program for that mesh, or else the first. */
const tw_program *tw_kernel_program(const tw_kernel *kernel, int mesh_side);

/* Fails with a list of the entry points that there are. */
tw_status tw_find_entry_point(const tw_program *program, const char *name, const tw_symbol **out,
                              tw_error *err);

#endif
