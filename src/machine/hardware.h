/* The description of a processor. */
#ifndef TW_MACHINE_HARDWARE_H
#define TW_MACHINE_HARDWARE_H

#include "machine/dram.h"

#include <jansson.h>
#include <tilewright/hardware.h>

enum { TW_MAX_CORES = 8, TW_MAX_CLUSTERS = 4 };

typedef struct tw_port {
    double bandwidth;  /* as stated, in bytes a second; 0 means 512 bytes a cycle for L2,
                          and ext_read's for fetch */
    double efficiency; /* the share of it that is delivered */
    int latency;       /* cycles */
    double peak;       /* the share that it may never exceed, whatever its efficiency */
    int burst_bytes;   /* the longest request; 0 for no limit */
} tw_port;

struct tw_hardware {
    int mesh_side; /* D */
    int border_width;
    int macs_per_pe;
    int64_t lrm_bytes; /* of one PE */
    int64_t ocm_bytes; /* of one cluster */
    double clock_ghz;
    int cores; /* of one cluster */
    int clusters;
    tw_port ext_read, ext_write, ocm_read, ocm_write, fetch;
    tw_dram dram;     /* behind the external ports */
    int ext_bus_bits; /* the width of a beat */
    int fetch_line_bytes, fetch_cache_bytes;
    int64_t code_bytes; /* instruction memory, which a program's code must fit; 0 for no limit */
    bool four_bit_weights;
    bool ecc;
    bool infinite_bandwidth;
};

tw_hardware tw_hardware_default(void);

tw_status tw_hardware_validate(const tw_hardware *hw, tw_error *err);

/* The row of a setting, or NULL. */
const struct tw_option *tw_hardware_setting(const char *key);

/* As in "QC-N" or "4x4". */
const char *tw_hardware_product(const tw_hardware *hw);

json_t *tw_hardware_to_json(const tw_hardware *hw);
/* Fields that are left out keep the values in `hw`. Unknown ones are refused. */
tw_status tw_hardware_from_json(const json_t *json, tw_hardware *hw, tw_error *err);

static inline int tw_hardware_pes(const tw_hardware *hw)
{
    return hw->mesh_side * hw->mesh_side;
}

/* The bytes that one of this hardware's ports delivers in a cycle. */
double tw_port_rate(const tw_hardware *hw, const tw_port *port);

/* The cycles before such a port's data flows. */
int tw_port_latency(const tw_hardware *hw, const tw_port *port);

#endif
