/*
 * A bank's number is a remainder, so moving a beat by whole words only renames its banks. The beats
 * of a walk therefore fall into a few classes, by their shape and their place within a word, and
 * one of each class is priced for all.
 */
#include "machine/banks.h"

#include "machine/cost.h"

#include <math.h>
#include <string.h>
#include <tilewright/isa.h>

enum {
    L2_PIPELINE_CYCLES = 4,
    L2_BYTES_WITHOUT_WIRES = 1 << 20,
    /* A beat with a misaligned element becomes this many beats of bytes. */
    QUARTERS = 4,
    MOST_BUSES = 8 * (16 + 2 * TW_HALO_RING),
    /* The primes for up to 16 lanes, for 64 and for 128. */
    FEW_BANKS = 5,
    SOME_BANKS = 17,
    MANY_BANKS = 37
};

int tw_l2_bank_count(const tw_hardware *hw)
{
    int lanes = tw_lane_count(hw);
    return lanes <= 16 ? FEW_BANKS : lanes <= 64 ? SOME_BANKS : MANY_BANKS;
}

int tw_l2_latency(const tw_hardware *hw)
{
    int wires = 0;
    for (int64_t reach = L2_BYTES_WITHOUT_WIRES; reach < hw->ocm_bytes; reach *= 4)
        wires = 2 * wires + 1;
    return L2_PIPELINE_CYCLES + wires + tw_port_latency(hw, &hw->ocm_read);
}

double tw_l2_round_rate(const tw_hardware *hw)
{
    double bytes = fmax(tw_port_rate(hw, &hw->ocm_read), tw_port_rate(hw, &hw->ocm_write));
    return fmax(1, bytes / TW_L2_BYTES_PER_CYCLE);
}

/* The different words of a beat, chained by bank. Word numbers count from 1 in the chains. */
typedef struct tally {
    uint8_t latest[MOST_BUSES], loads[MOST_BUSES];
    uint8_t earlier[TW_MOST_LANES + 1];
    uint32_t words[TW_MOST_LANES + 1];
    int word_count, rounds;
} tally;

static void start_tally(tally *t)
{
    memset(t->latest, 0, sizeof t->latest);
    memset(t->loads, 0, sizeof t->loads);
    t->word_count = 0;
    t->rounds = 1;
}

static inline void add_word(tally *t, uint32_t bank, uint32_t word)
{
    for (int seen = t->latest[bank]; seen; seen = t->earlier[seen])
        if (t->words[seen] == word)
            return;
    int number = ++t->word_count;
    t->words[number] = word;
    t->earlier[number] = t->latest[bank];
    t->latest[bank] = (uint8_t)number;
    if (++t->loads[bank] > t->rounds)
        t->rounds++;
}

static inline void add_l2_words(tally *t, const uint32_t *offsets, int count, uint32_t banks)
{
    for (int i = 0; i < count; i++) {
        uint32_t word = offsets[i] / TW_L2_WORD_BYTES;
        if (i == 0 || word != offsets[i - 1] / TW_L2_WORD_BYTES)
            add_word(t, word % banks, word);
    }
}

static tw_walk_price price_aligned(const tw_hardware *hw, tw_banked memory, const uint32_t *offsets,
                                   int count)
{
    uint32_t lanes = tw_lane_count(hw), side = hw->mesh_side + 2 * TW_HALO_RING;
    tally t;
    start_tally(&t);
    if (memory == TW_BANKED_LRM) {
        for (int i = 0; i < count; i++)
            add_word(&t, offsets[i] / 4 & (lanes - 1), offsets[i] / 4);
    } else if (memory == TW_BANKED_HALO) {
        for (int i = 0; i < count; i++) {
            uint32_t word = offsets[i] / 4, way = word / side % side % (lanes / hw->mesh_side);
            add_word(&t, way * side + word % side, word);
        }
    } else if (tw_l2_bank_count(hw) == MANY_BANKS) { /* constant divisors are faster */
        add_l2_words(&t, offsets, count, MANY_BANKS);
    } else if (tw_l2_bank_count(hw) == SOME_BANKS) {
        add_l2_words(&t, offsets, count, SOME_BANKS);
    } else {
        add_l2_words(&t, offsets, count, FEW_BANKS);
    }
    return (tw_walk_price){1, t.rounds, t.word_count};
}

static void add_price(tw_walk_price *sum, tw_walk_price more, uint64_t times)
{
    sum->beats += times * more.beats;
    sum->rounds += times * more.rounds;
    sum->words += times * more.words;
}

/* The active lanes of a beat, in order. */
typedef struct beat {
    uint32_t offsets[TW_MOST_LANES];
    uint8_t lanes[TW_MOST_LANES];
    int count;
} beat;

/* With no `lanes`, element i is in lane i. */
static tw_walk_price price_lanes(const tw_hardware *hw, tw_banked memory, const uint32_t *offsets,
                                 const uint8_t *lanes, int count, int element_bytes)
{
    uint32_t bits = 0;
    for (int i = 0; i < count; i++)
        bits |= offsets[i];
    if ((bits & (element_bytes - 1)) == 0)
        return price_aligned(hw, memory, offsets, count);
    tw_walk_price price = {0};
    for (int quarter = 1, i = 0; quarter <= QUARTERS; quarter++) {
        uint32_t bytes[TW_MOST_LANES];
        int byte_count = 0;
        for (; i < count && (lanes ? lanes[i] : i) < quarter * tw_lane_count(hw) / QUARTERS; i++)
            for (int b = 0; b < element_bytes; b++)
                bytes[byte_count++] = offsets[i] + b;
        add_price(&price, price_aligned(hw, memory, bytes, byte_count), 1);
    }
    price.beats = 1;
    return price;
}

tw_walk_price tw_price_beat(const tw_hardware *hw, const uint32_t *offsets, int count,
                            int element_bytes)
{
    return price_lanes(hw, TW_BANKED_L2, offsets, NULL, count, element_bytes);
}

/* How the bits of a lane's number are dealt: whole dimensions, and then a part of one. */
typedef struct lane_layout {
    int dims;
    int split;     /* the first dimension that a beat does not hold whole, or `dims` */
    int32_t chunk; /* a beat's indexes of that one */
} lane_layout;

static int bits_for(int32_t count)
{
    return count > 1 ? 32 - __builtin_clz(count - 1) : 0;
}

static lane_layout lay_out(const tw_hardware *hw, const tw_lane_walk *walk)
{
    lane_layout l = {.chunk = tw_lane_count(hw)};
    while (l.dims < TW_WALK_DIMS && walk->counts[l.dims])
        l.dims++;
    for (; l.split < l.dims && walk->counts[l.split] <= l.chunk; l.split++)
        l.chunk >>= bits_for(walk->counts[l.split]);
    return l;
}

/* Where in its memory a walk may start without any change to its price. */
static int32_t period_of(const tw_hardware *hw, tw_banked memory)
{
    int side = hw->mesh_side + 2 * TW_HALO_RING;
    return memory == TW_BANKED_L2    ? TW_L2_WORD_BYTES
           : memory == TW_BANKED_LRM ? 4
                                     : 4 * side * side;
}

static int32_t wrap(int64_t offset, int32_t period)
{
    int32_t rest = (int32_t)(period & (period - 1) ? offset % period : offset & (period - 1));
    return rest < 0 ? rest + period : rest;
}

/* The beat at `origin` that has `indexes` of the split dimension. */
static tw_walk_price price_shape(const tw_hardware *hw, const tw_lane_walk *walk,
                                 const lane_layout *l, int32_t indexes, int32_t origin)
{
    /* Far enough from 0 that negative strides do not wrap. */
    uint32_t period = period_of(hw, walk->memory), middle = (1u << 31) / period * period;
    beat b;
    b.offsets[0] = middle + origin;
    b.lanes[0] = 0;
    b.count = 1;
    for (int dim = 0, first_bit = 0; dim <= l->split && dim < l->dims; dim++) {
        int32_t count = dim < l->split ? walk->counts[dim] : indexes;
        for (int i = b.count, index = 1; index < count; index++)
            for (int inner = 0; inner < b.count; inner++, i++) {
                b.offsets[i] = b.offsets[inner] + (uint32_t)index * walk->strides[dim];
                b.lanes[i] = (uint8_t)(b.lanes[inner] | index << first_bit);
            }
        b.count *= count;
        first_bit += bits_for(count);
    }
    return price_lanes(hw, walk->memory, b.offsets, b.lanes, b.count, walk->element_bytes);
}

/* Repeats beats `count` times, `stride` apart. beats[i] is how many start at byte i of a word. */
static void repeat(uint64_t beats[TW_L2_WORD_BYTES], int word_bytes, int64_t count, int64_t stride)
{
    uint64_t before[TW_L2_WORD_BYTES];
    memcpy(before, beats, sizeof before);
    memset(beats, 0, sizeof before);
    for (int i = 0; i < word_bytes && i < count; i++)
        for (int at = 0; at < word_bytes; at++)
            beats[(at + i * stride) & (word_bytes - 1)] +=
                before[at] * ((count - i + word_bytes - 1) / word_bytes);
}

/* Adds the beats with `indexes` of the split dimension, `count` of them from `origin` on in it. */
static void add_class(tw_walk_price *price, const tw_hardware *hw, const tw_lane_walk *walk,
                      const lane_layout *l, int32_t indexes, int32_t count, int64_t origin)
{
    int word_bytes = walk->memory == TW_BANKED_L2 ? TW_L2_WORD_BYTES : 4;
    int32_t start = wrap(origin, period_of(hw, walk->memory));
    uint64_t beats[TW_L2_WORD_BYTES] = {0};
    beats[start % word_bytes] = 1;
    for (int dim = l->split; dim < l->dims; dim++)
        repeat(beats, word_bytes, dim == l->split ? count : walk->counts[dim],
               (int64_t)walk->strides[dim] * (dim == l->split ? l->chunk : 1));
    for (int at = 0; at < word_bytes; at++)
        if (beats[at])
            add_price(price, price_shape(hw, walk, l, indexes, start - start % word_bytes + at),
                      beats[at]);
}

static tw_walk_price price_walk(const tw_hardware *hw, const tw_lane_walk *walk)
{
    lane_layout l = lay_out(hw, walk);
    if (l.split == l.dims)
        return price_shape(hw, walk, &l, 0, walk->origin);
    tw_walk_price price = {0};
    int32_t full = walk->counts[l.split] / l.chunk, rest = walk->counts[l.split] % l.chunk;
    add_class(&price, hw, walk, &l, l.chunk, full, walk->origin);
    if (rest)
        add_class(&price, hw, walk, &l, rest, 1,
                  walk->origin + (int64_t)full * l.chunk * walk->strides[l.split]);
    return price;
}

tw_walk_price tw_price_walk(const tw_hardware *hw, tw_walk_cache *cache, const tw_lane_walk *walk)
{
    tw_lane_walk key = *walk;
    key.origin = wrap(walk->origin, period_of(hw, walk->memory));
    uint32_t hash = key.origin * 4 + key.memory;
    for (int dim = 0; dim < TW_WALK_DIMS && key.counts[dim]; dim++)
        hash = (hash * 31 + key.counts[dim] + 257u * key.strides[dim]) * 0x9e3779b1u;
    struct tw_cached_walk *entry = &cache->entries[(uint64_t)hash * TW_CACHED_WALKS >> 32];
    if (memcmp(&entry->walk, &key, sizeof key) != 0)
        *entry = (struct tw_cached_walk){key, price_walk(hw, &key)};
    return entry->price;
}

tw_walk_price tw_estimate_walk(const tw_hardware *hw, tw_walk_cache *cache,
                               const tw_lane_walk *walk)
{
    lane_layout l = lay_out(hw, walk);
    tw_lane_walk first = *walk;
    uint64_t beats = 1;
    for (int dim = l.split; dim < l.dims; dim++) {
        beats *= dim == l.split ? (walk->counts[dim] + l.chunk - 1) / l.chunk : walk->counts[dim];
        first.counts[dim] = dim == l.split && l.chunk > 1 ? l.chunk : 0;
        first.strides[dim] = first.counts[dim] ? walk->strides[dim] : 0;
    }
    tw_walk_price price = {0};
    add_price(&price, tw_price_walk(hw, cache, &first), beats);
    return price;
}

tw_lane_walk tw_weight_walk(uint32_t offset, int accumulators, bool four_bit, int groups,
                            int32_t group_stride, int32_t steps, int32_t step_stride)
{
    int bytes = four_bit ? 2 : 4;
    return (tw_lane_walk){.memory = TW_BANKED_L2,
                          .element_bytes = bytes,
                          .origin = (int32_t)offset,
                          .counts = {accumulators, group_stride ? groups : 1, steps},
                          .strides = {bytes, group_stride, step_stride}};
}
