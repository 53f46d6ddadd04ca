/*
 * A kernel is an ELF file. Vector length is fixed at compile time, so one that serves several
 * products carries a whole further ELF file for each, in a section named after it.
 */
#ifndef TW_RUNTIME_KERNEL_H
#define TW_RUNTIME_KERNEL_H

#include "base/file.h"
#include "machine/hardware.h"
#include "program/program.h"

#include <stdatomic.h>
#include <tilewright/device.h>

#define TW_IMAGE_SECTION_PREFIX ".tilewright."

enum { TW_SMALLEST_PRODUCT_SIDE = 8, TW_MAX_IMAGES = 3 };

/* The program for one product. Its pointers lead into the kernel's file. */
typedef struct tw_image {
    const uint8_t *elf;
    size_t size;
    tw_program *program;
    tw_hardware hardware;     /* that it was built for */
    const char *region_names; /* region n is named by the text at offset n - 1 */
    size_t region_names_size;
    bool has_debug_info;
} tw_image;

struct tw_kernel {
    atomic_int references;
    tw_bytes file;
    tw_image images[TW_MAX_IMAGES]; /* the file itself comes first */
    int image_count;
};

/* Takes over `file`, on failure too. */
tw_status tw_kernel_from_bytes(tw_bytes file, tw_kernel **out, tw_error *err);

/* A further reference, to give back with tw_kernel_free. */
tw_kernel *tw_kernel_keep(const tw_kernel *kernel);

/* The image for that mesh, or else the first. */
const tw_image *tw_kernel_image(const tw_kernel *kernel, int mesh_side);

/* Fails with a list of the entry points that there are. */
tw_status tw_image_entry(const tw_image *image, const char *name, const tw_symbol **out,
                         tw_error *err);

#endif
