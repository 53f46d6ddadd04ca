/*
 * Chains of layers that run band by band, each band through all of them. That keeps a tensor in L2
 * that is too large for it, such as the scores of attention, and lets the first layer start while
 * the rest of its input arrives. Bands of a convolution overlap, and what they share is repeated.
 */
#ifndef TW_COMPILE_CHAIN_H
#define TW_COMPILE_CHAIN_H

#include "fixed/builder.h"
#include "machine/hardware.h"

enum { TW_UNCUT = -1 };

typedef struct tw_link {
    const tw_fx *value;
    int axis;          /* along which it is cut */
    int *operands;     /* for each, its link or -1 */
    int64_t low, high; /* of the band at hand; `high` is the index after it */
} tw_link;

/* Links are in the graph's order. Only the last one's value is used outside the chain. */
typedef struct tw_chain {
    tw_link *links;
    int count;
    int64_t band; /* indices of the last value's axis */
} tw_chain;

/* Indices from `low` up to `high` along `axis`, or the whole operand if that is TW_UNCUT. */
typedef struct tw_demand {
    int axis;
    int64_t low, high;
} tw_demand;

/* Finds each link's axis from the last one's. False if some link cannot be cut to match. */
bool tw_chain_cut(tw_chain *chain, int axis);

/* Sets each link's range for the band from `low` on. False if one would read only padding,
 * or a part of an index. */
bool tw_chain_select(tw_chain *chain, int64_t low);

/* What the link's range needs of operand k. */
tw_demand tw_link_demand(const tw_link *link, int k);

/* The chain's last value, as a concatenation of bands. `built` gives the values outside it by id.
 */
tw_fx *tw_chain_build(tw_fx_builder *b, tw_chain *chain, tw_fx *const *built);

#endif
