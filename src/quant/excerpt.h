/* A few of a tensor's vectors of channels, from which to tell how the channels move together. */
#ifndef TW_QUANT_EXCERPT_H
#define TW_QUANT_EXCERPT_H

#include "quant/traits.h"

/* Channels are compared in blocks, which need a few times as many vectors to tell. */
enum { TW_EXCERPT_VECTORS = 512, TW_VECTORS_A_CHANNEL = 4 };

typedef struct tw_excerpt {
    tw_channels channels;
    int64_t positions;        /* the vectors that one sample has */
    int block;                /* of channels */
    int samples, per_sample;  /* how many samples are drawn on, and how many vectors of each */
    uint16_t *leading_halves; /* of the floats, by channel and then by vector */
} tw_excerpt;

/* Up to `vectors` of the first `samples` samples. Inside the arena's guard. */
tw_excerpt *tw_excerpt_new(const tw_tensor *tensor, tw_channels channels, int samples, int vectors,
                           tw_arena *arena);

/* Each sample has its own part, so threads may take different ones at once. */
void tw_excerpt_take(tw_excerpt *excerpt, int64_t sample, const float *values);

typedef struct tw_stand_ins {
    /* A square. At row j and column i < j: the share of channel i's error that j takes on. */
    float *shares;
    float *vectors; /* working space */
} tw_stand_ins;

tw_stand_ins *tw_stand_ins_new(const tw_excerpt *excerpt, tw_arena *arena);

/* For `count` channels from `first`, a block at most. */
void tw_find_stand_ins(const tw_excerpt *excerpt, int64_t first, int count, tw_stand_ins *out);

#endif
