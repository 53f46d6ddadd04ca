/*
 * How long the banks of L2 and the buses of the LRM take over a pattern of addresses.
 *
 * Elements go in beats, one to a lane. In a round each bank or bus serves one word, so a beat takes
 * as many rounds as the busiest of them has different words.
 */
#ifndef TW_MACHINE_BANKS_H
#define TW_MACHINE_BANKS_H

#include "machine/hardware.h"

enum { TW_MOST_LANES = 128, TW_WALK_DIMS = 5 };

/* The 32-bit lanes between L2 and the mesh. */
static inline int tw_lane_count(const tw_hardware *hw)
{
    int pes = tw_hardware_pes(hw);
    return pes < TW_MOST_LANES ? pes : TW_MOST_LANES;
}

int tw_l2_bank_count(const tw_hardware *hw);

/* From the cycle in which L2 takes an access to the one in which its data is at the port. */
int tw_l2_latency(const tw_hardware *hw);

/* The rounds that a cluster's L2 serves in a cycle: 1, unless the bandwidth asks for more. */
double tw_l2_round_rate(const tw_hardware *hw);

typedef enum tw_banked { TW_BANKED_L2, TW_BANKED_LRM, TW_BANKED_HALO } tw_banked;

/* A box of elements at one end of a transfer, or the weights of an instruction. */
typedef struct tw_lane_walk {
    tw_banked memory;
    int32_t element_bytes;
    int32_t origin;               /* from the start of the memory */
    int32_t counts[TW_WALK_DIMS]; /* innermost first; 0 ends them */
    int32_t strides[TW_WALK_DIMS];
} tw_lane_walk;

typedef struct tw_walk_price {
    uint64_t beats, rounds;
    uint64_t words; /* that the banks or buses serve */
} tw_walk_price;

/* The prices of recent walks. It starts zeroed, and serves one hardware. */
enum { TW_CACHED_WALKS = 256 };
typedef struct tw_walk_cache {
    struct tw_cached_walk {
        tw_lane_walk walk;
        tw_walk_price price;
    } entries[TW_CACHED_WALKS];
} tw_walk_cache;

tw_walk_price tw_price_walk(const tw_hardware *hw, tw_walk_cache *cache, const tw_lane_walk *walk);

/* Quicker, for a search: takes every beat to be like the first. */
tw_walk_price tw_estimate_walk(const tw_hardware *hw, tw_walk_cache *cache,
                               const tw_lane_walk *walk);

/* The weights of a tw.mac, or with one step the words of a tw.ldg. */
tw_lane_walk tw_weight_walk(uint32_t offset, int accumulators, bool four_bit, int groups,
                            int32_t group_stride, int32_t steps, int32_t step_stride);

/* About what `count` words at random places in L2 take: the busiest bank has twice its share. */
static inline double tw_lookup_rounds(const tw_hardware *hw, double count)
{
    return 2 * count / tw_l2_bank_count(hw);
}

/* One beat of at most tw_lane_count() elements at any offsets in L2. */
tw_walk_price tw_price_beat(const tw_hardware *hw, const uint32_t *offsets, int count,
                            int element_bytes);

#endif
