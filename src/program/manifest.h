/*
 * What a program says of itself: the hardware that it was built for and, if it is a compiled
 * network, how to call it and what it needs. In the ELF file this is JSON, as in docs/formats.md.
 * Only manifest.c knows that form.
 */
#ifndef TW_PROGRAM_MANIFEST_H
#define TW_PROGRAM_MANIFEST_H

#include "base/arena.h"
#include "base/shape.h"
#include "machine/hardware.h"

#define TW_MANIFEST_SECTION ".tilewright"

#define TW_NETWORK_ENTRY "network"
/* In steady state only. It takes no arguments, and runs once before `network` does. */
#define TW_WARM_UP_ENTRY "warm_up"
/* With states only. It takes no arguments, zeroes them, and runs before a stream's first frame. */
#define TW_RESET_ENTRY "reset_state"
/* With stages only: `network` between them. */
#define TW_PIPELINE_ENTRY "pipeline"
/* The array in which the graph's n-th custom op leaves its results. Nothing else writes it. */
#define TW_CUSTOM_RESULT_SYMBOL "tw_custom_results_%d"

typedef enum tw_port_storage { TW_STORED_INT32, TW_STORED_INT8, TW_STORED_UINT8 } tw_port_storage;

/* An input or output: a row-major tensor in external memory, one for each cluster. */
typedef struct tw_entry_port {
    const char *name;
    tw_shape shape;
    tw_port_storage stored_as;
    int frac_bits;
    bool is_integer;
    double min, max;
} tw_entry_port;

/* A tensor that stays on the device from frame to frame. Each cluster has its own. */
typedef struct tw_kept_state {
    const char *input, *output; /* of the model; the program has no port for either */
    tw_shape shape;
    int bits, frac_bits;
    bool is_in_l2; /* or else in the external scratch memory */
} tw_kept_state;

/* The work that is reported under the name of one node of the model. */
typedef struct tw_layer {
    const char *name;
    const char *function; /* that does most of it */
    const char **nodes;
    int node_count;
    int64_t macs;
    int64_t l2_bytes; /* in use while it runs */
    int64_t weight_bytes, input_bytes, output_bytes;
    /* The part of each of those that stays in L2 between frames, or is in one of the ports. */
    int64_t kept_weight_bytes, ext_input_bytes, ext_output_bytes;
} tw_layer;

/* A function that the compiler made from a graph. Its arguments point to its ports, in order. */
typedef struct tw_entry {
    const char *function;
    tw_entry_port *ports; /* the inputs, and then the outputs */
    int input_count, port_count;
    tw_layer *layers; /* the cycles of layer i are those of profile region i + 1 */
    int layer_count;
    int64_t macs;
} tw_entry;

typedef struct tw_manifest {
    const char *tilewright, *toolchain; /* the versions that built it */
    tw_hardware hardware;

    /* Hand-written kernels have no entries, and so none of what the entries share. */
    tw_entry *entries;
    int entry_count;
    tw_kept_state *states;
    int state_count;
    bool steady_state, byte_ports;
    int64_t max_l2_bytes, max_lrm_bytes, ext_scratch_bytes;
} tw_manifest;

/* Checks every member, so that no user of the manifest has to. */
tw_status tw_manifest_parse(tw_arena *arena, const char *text, size_t size, tw_manifest *out,
                            tw_error *err);

/* Each is NULL when memory runs out. Reports repeat all but the first. */
json_t *tw_manifest_to_json(const tw_manifest *manifest);
json_t *tw_modes_to_json(const tw_manifest *manifest);
json_t *tw_state_to_json(const tw_kept_state *state);
json_t *tw_layer_to_json(const tw_layer *layer);

/* NULL when there is none, or no manifest. */
const tw_entry *tw_manifest_entry(const tw_manifest *manifest, const char *function);

/* For one cluster. */
size_t tw_port_bytes(const tw_entry_port *port);

#endif
