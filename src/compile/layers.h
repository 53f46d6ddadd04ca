/* Kernels as users see them: gathered into layers, each under the name of a node of their model. */
#ifndef TW_COMPILE_LAYERS_H
#define TW_COMPILE_LAYERS_H

#include "compile/plan.h"
#include "program/manifest.h"

typedef struct tw_layers {
    tw_layer *items;
    int count;
    /* For each layer that has kernels, which a stage has not. */
    int *main_kernels;
    double *estimated_cycles;
} tw_layers;

/* Also sets each kernel's `layer`. */
tw_layers tw_gather_layers(const tw_plan *plan);

/* Names the layers that take far longer than their arithmetic and their bytes would explain. */
void tw_warn_of_slow_layers(const tw_layers *layers, const tw_hardware *hw,
                            const tw_observer *observer);

/* Adds the plan to the compiler's part of a program's manifest, which starts zeroed. */
void tw_describe_entry(const tw_plan *plan, const tw_layers *layers, tw_arena *arena,
                       tw_manifest *manifest);

#endif
