/* What tw_job_set can change. */
#ifndef TW_JOB_SETTINGS_H
#define TW_JOB_SETTINGS_H

#include "base/digest.h"
#include "machine/power.h"
#include "passes/passes.h"
#include "quant/quantize.h"

/* Shapes as users type them, for tw_graph_simplify. A zeroed struct has none. */
typedef struct tw_pinned_shapes {
    tw_arena arena;
    tw_input_shape *shapes;
    int count;
} tw_pinned_shapes;

/* `text` is as in "images=1x3x224x224". The name may be left out when there is one input. */
tw_status tw_pin_shape(tw_pinned_shapes *pinned, const char *text, tw_error *err);

typedef struct tw_settings {
    tw_pinned_shapes pinned;
    char *ranges_path;
    tw_image_options image;
    tw_quant_options quant;
    double target_snr_db; /* 0 for none */
    int64_t most_samples; /* 0 for all */
    int threads;          /* 0 for all of the host's cores */
    char *cache;          /* NULL for none */
    bool keep_assembly, steady_state, byte_ports;
    char **kernels;
    int kernel_count;
    char *before, *after; /* C functions around the network, or NULL */
    double min_snr_db;    /* of a custom op */
    tw_energy_table energy;
    int64_t cycle_limit; /* 0 for the default */
    bool trace;
    /* The first setting given that only a float model, or only an ONNX one, has a use for. */
    const char *quantizer_key, *onnx_key;
    tw_digest quantizer_history; /* of all that the quantizer was told, for the cache */
} tw_settings;

tw_settings tw_settings_default(void);
void tw_settings_free(tw_settings *settings);

#endif
