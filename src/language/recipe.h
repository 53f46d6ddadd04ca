/* How a language model is quantized: found once, on some text, and used for each entry point. */
#ifndef TW_LANGUAGE_RECIPE_H
#define TW_LANGUAGE_RECIPE_H

#include "language/decoder.h"
#include "quant/quantize.h"

/* Of a product with constant weights. */
typedef struct tw_product_recipe {
    tw_range input;
    int8_t *levels; /* NULL if the model brings its own */
    float *scales;  /* for each output */
    float *bias;    /* of the head alone: it undoes what rounding adds at the inputs' means */
} tw_product_recipe;

/* For each head and channel: a cached byte stands for middle + byte * step. */
typedef struct tw_cache_grid {
    float *middles, *steps;
} tw_cache_grid;

/* A zeroed struct is an empty one. */
typedef struct tw_recipe {
    tw_arena arena;
    tw_ranges *ranges;
    tw_names products;    /* by the node's name */
    tw_cache_grid *grids; /* keys and then values, for each site */
    int site_count;
    int64_t tokens_seen;
} tw_recipe;

typedef struct tw_calibration_text {
    const int32_t *tokens;
    int64_t count;
} tw_calibration_text;

/* Of `options` it reads the bits of weights, and the threads. Free `out` after a failure too. */
tw_status tw_recipe_find(const char *path, int64_t context, tw_calibration_text text,
                         const tw_quant_options *options, const tw_observer *observer,
                         tw_recipe *out, tw_error *err);
void tw_recipe_free(tw_recipe *recipe);

/* Whether a node is such a product. */
bool tw_is_weight_product(const tw_node *node);

#endif
