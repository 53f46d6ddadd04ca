/* The fewest cycles that some work could take, and the resource that sets them. */
#ifndef TW_REPORT_BOUNDS_H
#define TW_REPORT_BOUNDS_H

#include "program/manifest.h"

typedef struct tw_bound {
    double mac, l2, external; /* the cycles that each resource needs by itself */
    double cycles;            /* the most of those */
    const char *resource;     /* "mac", "l2" or "external" */
    double l2_bytes, external_bytes;
} tw_bound;

tw_bound tw_layer_bound(const tw_layer *layer, const tw_hardware *hw);
tw_bound tw_network_bound(const tw_entry *network, const tw_hardware *hw);

double tw_peak_macs_per_cycle(const tw_hardware *hw);

#endif
