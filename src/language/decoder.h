/* A language model's graph, with fixed shapes, and the parts of it that have to do with its past.
 */
#ifndef TW_LANGUAGE_DECODER_H
#define TW_LANGUAGE_DECODER_H

#include "graph/op.h"

enum { TW_KEYS, TW_VALUES, TW_CACHE_KINDS };

/* One layer's attention. Its tensors are [1, heads, rows, width]. */
typedef struct tw_attention_site {
    tw_tensor *queries, *result;
    tw_tensor *past[TW_CACHE_KINDS], *fresh[TW_CACHE_KINDS];
    double scale; /* of the scores */
} tw_attention_site;

typedef struct tw_decoder_shape {
    int64_t rows, past; /* new tokens, and at least one before them */
    bool hides_past;    /* the mask does, so that the new ones are all that there is */
} tw_decoder_shape;

typedef struct tw_decoder_graph {
    tw_graph *graph; /* simplified. Its one output is the logits */
    tw_decoder_shape shape;
    tw_tensor *tokens, *positions; /* [1, rows] */
    tw_node *head;                 /* the product that makes the logits */
    tw_attention_site *sites;
    int site_count;
} tw_decoder_graph;

/* Free `out->graph` after a failure too. */
tw_status tw_decoder_read(const char *path, tw_decoder_shape shape, tw_decoder_graph *out,
                          tw_error *err);

/* attention_sites.c: fails unless every past input is at a site. Under the graph's guard. */
tw_status tw_find_attention_sites(tw_decoder_graph *decoder, tw_error *err);

#endif
