/*
 * Which of a tensor's values its readers can tell apart. Before a Relu, nothing below 0 matters;
 * before a ReduceMax, nothing below the least maximum. A format need only hold what matters, and
 * may saturate beyond it. That is what makes a mask harmless, whatever number stands for it.
 */
#ifndef TW_QUANT_RELEVANCE_H
#define TW_QUANT_RELEVANCE_H

#include "graph/op.h"
#include "quant/ranges.h"

enum {
    TW_MASK_RATIO = 64,       /* a mask is at least this many times the numbers beside it */
    TW_MASK_SPREAD = 8,       /* masks that were added up are at most this many times one another */
    TW_LEAST_LONE_MASK = 8192 /* where it may stand beside nothing but 0 */
};

/* A range of which nothing is known is infinite. */
typedef struct tw_relevance {
    tw_range mask;  /* numbers, far from its others, that are put into some elements; or 0 */
    tw_range plain; /* of those others */
    tw_range whole; /* what it is expected to reach: finite even beside an infinite mask */
    tw_range matters;
    double detail;    /* the least magnitude in it that some reader magnifies to a full range */
    bool is_delicate; /* its readers magnify its rounding, so it should keep all the bits it can */
    bool evens_masks; /* a Softmax reads it, and must find its masked elements all equal */
} tw_relevance;

/* By tensor id. `ranges` may be NULL. */
const tw_relevance *tw_find_relevance(const tw_graph *graph, const tw_ranges *ranges,
                                      tw_arena *arena);

/* The part of `range` that matters, if that is so much smaller as to be worth a format. */
tw_range tw_relevant_part(const tw_relevance *relevance, tw_range range);

/* Whether all that reads a tensor could bear an infinite mask in it. Needs no ranges. */
bool tw_may_hold_mask(const tw_tensor *tensor);

/* Models also write infinity as the largest float, or a fraction of it. */
static inline bool tw_is_infinite(double value)
{
    return fabs(value) >= 1e30;
}

/* The magnitude that stands for infinity beside such numbers. It outweighs any of them as a logit.
 */
double tw_infinity_beside(tw_range plain);

/* masks.c: sets `mask`, `plain` and `whole`. */
void tw_find_masks(const tw_graph *graph, const tw_ranges *ranges, tw_arena *arena,
                   tw_relevance *by_id);

/* Under this name, calibration records the range of an input's elements that are not masked. */
const char *tw_unmasked_name(const char *input, tw_arena *arena);

#endif
