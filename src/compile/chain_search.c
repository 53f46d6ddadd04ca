/* Finds the chains that are worth running band by band, and the bands for each. */
#include "compile/passes.h"
#include "machine/cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LINKS = 400,
    FARTHEST_LINK = 4000, /* in values from the first, so that a search's time is bounded */
    MOST_AXES_CUT = 3,
    MOST_BANDS = 64,
    BAND_COUNT_GROWTH = 6,      /* each count that is tried is a sixth more than the last */
    SHORTEST_BAND_IN_WORDS = 8, /* indices; shorter bands would grow too much by rounding */
    KERNEL_CALL_CYCLES = 700,   /* its first load and last store, and a table */
    FEWEST_INPUT_CYCLES = 40000
};

/* Of L2: for a tensor by itself, and for one that grows beside the bands that make it. */
static const double largest_share_kept = 0.75, largest_share_beside_bands = 0.35;

/*
 * A band must share L2 with the one that it is made from. One that takes this much or more may
 * spill, and earns only part of its saving. It earns some, since a later round may cut it again.
 */
static const double crowded_share = 0.4, crowded_credit = 0.9;
static const double spilled_share = 0.6, spilled_credit = 0.1;

/* Outer axes make the longer runs, so an inner one must be better by this factor. */
static const double inner_axis_margin = 1.05;

typedef struct chain_search {
    tw_arena *arena;
    const tw_fx_graph *graph;
    const tw_hardware *hw;
    double l2_bytes;
    const tw_usage *usage;
    int *link_of; /* each value's link in the chain at hand, counted from 1 */
    bool *taken;  /* by an earlier chain */
    tw_values members;
} chain_search;

static bool has_buffer(const chain_search *s, const tw_fx *value)
{
    return s->usage[value->id].stored && value->in_count && s->usage[value->id].port < 0 &&
           (tw_is_source(value) || tw_fx_is_elementwise(value->op));
}

static double bytes_of(const tw_fx *value)
{
    return (double)tw_shape_count(&value->shape) * (double)tw_fx_type_size(value->type);
}

static double share_of_l2(const chain_search *s, const tw_fx *value)
{
    return bytes_of(value) / s->l2_bytes;
}

static bool is_oversized(const chain_search *s, const tw_fx *value)
{
    return share_of_l2(s, value) > largest_share_kept;
}

static double external_cycles(const chain_search *s, double bytes)
{
    return bytes / tw_port_rate(s->hw, &s->hw->ext_read);
}

static void add_member(chain_search *s, const tw_fx *value)
{
    s->link_of[value->id] = 1;
    *TW_PUSH(s->arena, s->members.items, s->members.count) = value;
    /* What is fused into a value is computed with it. */
    for (int k = 0; k < value->in_count; k++)
        if (!s->usage[value->in[k]->id].stored && !s->link_of[value->in[k]->id])
            add_member(s, value->in[k]);
}

static int uses_of_descendants(const tw_fx *seed, const bool *descends, const tw_fx *user)
{
    int uses = 0;
    for (int k = 0; k < user->in_count; k++)
        uses += user->in[k]->id >= seed->id && descends[user->in[k]->id - seed->id];
    return uses;
}

/* Gathers descendants of the seed, up to the first that all the others end in and L2 can keep. */
static bool gather_members(chain_search *s, const tw_fx *seed, double last_share)
{
    bool descends[FARTHEST_LINK] = {true}, multiplies = seed->in_count > 0;
    int open_uses = s->usage[seed->id].user_count;
    int end = (int)tw_min(seed->id + FARTHEST_LINK, s->graph->value_count);
    if (seed->in_count)
        add_member(s, seed);
    for (int id = seed->id + 1; id < end && s->members.count < MOST_LINKS; id++) {
        const tw_fx *value = s->graph->values[id];
        const tw_usage *usage = &s->usage[id];
        int uses = uses_of_descendants(seed, descends, value);
        if (!uses)
            continue;
        descends[id - seed->id] = true;
        if (!s->link_of[id])
            add_member(s, value);
        multiplies |= tw_is_contraction(value);
        open_uses -= uses;
        bool can_end = usage->port >= 0 ||
                       (multiplies && has_buffer(s, value) && share_of_l2(s, value) <= last_share);
        if (open_uses == 0 && can_end)
            return true;
        if (usage->port >= 0)
            return false;
        open_uses += usage->user_count;
    }
    return false;
}

static int by_id(const void *a, const void *b)
{
    return (*(const tw_fx *const *)a)->id - (*(const tw_fx *const *)b)->id;
}

static tw_chain *link_members(chain_search *s)
{
    tw_chain *chain = TW_NEW(s->arena, tw_chain, 1);
    *chain = (tw_chain){TW_NEW(s->arena, tw_link, s->members.count), s->members.count, 0};
    qsort(s->members.items, s->members.count, sizeof *s->members.items, by_id);
    for (int i = 0; i < chain->count; i++) {
        const tw_fx *value = s->members.items[i];
        if (s->taken[value->id] && s->usage[value->id].stored)
            return NULL;
        s->link_of[value->id] = i + 1;
        chain->links[i] = (tw_link){value, .operands = TW_NEW(s->arena, int, value->in_count)};
        for (int k = 0; k < value->in_count; k++)
            chain->links[i].operands[k] = s->link_of[value->in[k]->id] - 1;
    }
    return chain;
}

/* Roughly, for the whole of a value. */
static double work_cycles(const chain_search *s, const tw_fx *value)
{
    double planes = (double)tw_shape_count(&value->shape) / tw_hardware_pes(s->hw) / s->hw->cores;
    if (!tw_is_contraction(value))
        return tw_fx_is_movement(value->op) ? 0 : 2 * planes;
    const tw_shape *right = &value->in[1]->shape;
    int64_t depth = value->op == TW_FX_CONV ? tw_shape_count(right) / right->dims[0]
                                            : right->dims[right->rank - 2];
    return planes * (double)depth / s->hw->macs_per_pe;
}

typedef struct price {
    double cycles;       /* what running in bands adds */
    double largest_band; /* bytes, of any buffer inside the chain */
} price;

static void price_link(const chain_search *s, const tw_link *link, int64_t bands, bool is_last,
                       price *p)
{
    const tw_fx *value = link->value;
    double share = (double)(link->high - link->low) / (double)value->shape.dims[link->axis];
    p->cycles += work_cycles(s, value) * (share - 1 / (double)bands);
    if (has_buffer(s, value)) {
        p->cycles += KERNEL_CALL_CYCLES;
        if (!is_last)
            p->largest_band = fmax(p->largest_band, share * bytes_of(value));
    }
    for (int k = 0; k < value->in_count; k++) {
        const tw_fx *operand = value->in[k];
        if (tw_link_demand(link, k).axis == TW_UNCUT &&
            (!operand->in_count || is_oversized(s, operand)))
            p->cycles += external_cycles(s, bytes_of(operand)) * (1 - 1 / (double)bands);
    }
}

static price price_bands(const chain_search *s, tw_chain *chain)
{
    const tw_link *last = &chain->links[chain->count - 1];
    int64_t extent = last->value->shape.dims[last->axis];
    price p = {0};
    for (int64_t low = 0; low < extent; low += chain->band) {
        if (!tw_chain_select(chain, low))
            return (price){INFINITY, 0};
        for (const tw_link *link = chain->links; link <= last; link++)
            price_link(s, link, tw_ceil_div(extent, chain->band), link == last, &p);
    }
    return p;
}

static double credit_for(const chain_search *s, double band_bytes)
{
    double room = s->l2_bytes;
    if (band_bytes >= spilled_share * room)
        return spilled_credit;
    return band_bytes >= crowded_share * room ? crowded_credit : 1;
}

/* The cycles that bands save, before their price. */
static double saving(const chain_search *s, const tw_chain *chain, const tw_fx *seed, int64_t bands,
                     price p)
{
    double spilled = 0, work = 0;
    for (int i = 0; i < chain->count; i++) {
        const tw_fx *value = chain->links[i].value;
        work += work_cycles(s, value);
        if (i < chain->count - 1 && has_buffer(s, value) && is_oversized(s, value))
            spilled += 2 * bytes_of(value);
    }
    /* About half of the work would have hidden traffic anyway. */
    double saved = fmax(external_cycles(s, spilled) - work / 2, 0) * credit_for(s, p.largest_band);
    if (!seed->in_count)
        saved += fmin(external_cycles(s, bytes_of(seed)), work) * (1 - 1 / (double)bands);
    return saved;
}

static bool choose_bands(const chain_search *s, tw_chain *chain, const tw_fx *seed)
{
    const tw_shape *shape = &chain->links[chain->count - 1].value->shape;
    int best_axis = TW_UNCUT;
    int64_t best_band = 0;
    double best_gain = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->dims[axis];
        if (extent == 1 || !tw_chain_cut(chain, axis))
            continue;
        for (int64_t bands = 2; bands <= tw_min(extent, MOST_BANDS);
             bands += 1 + bands / BAND_COUNT_GROWTH) {
            /* In whole words, in case the axis is packed. */
            int multiple = extent >= SHORTEST_BAND_IN_WORDS * bands ? 4 : 1;
            chain->band = tw_round_up(tw_ceil_div(extent, bands), multiple);
            price p = price_bands(s, chain);
            double gain = saving(s, chain, seed, tw_ceil_div(extent, chain->band), p) - p.cycles;
            if (gain > best_gain * (axis == best_axis ? 1 : inner_axis_margin)) {
                best_gain = gain;
                best_axis = axis;
                best_band = chain->band;
            }
        }
    }
    chain->band = best_band;
    return best_axis != TW_UNCUT && tw_chain_cut(chain, best_axis);
}

static tw_chain *chain_from(chain_search *s, const tw_fx *seed, double last_share)
{
    s->members = (tw_values){0};
    tw_chain *chain = gather_members(s, seed, last_share) ? link_members(s) : NULL;
    chain = chain && choose_bands(s, chain, seed) ? chain : NULL;
    for (int i = 0; i < s->members.count; i++) {
        s->link_of[s->members.items[i]->id] = 0;
        s->taken[s->members.items[i]->id] |= chain != NULL;
    }
    return chain;
}

/* Gives for each value the chain that it ends, or NULL; or else NULL if there is none at all. */
static tw_chain **find_chains(tw_arena *arena, const tw_fx_graph *graph, const tw_plan *plan,
                              bool streams_inputs)
{
    chain_search s = {arena,
                      graph,
                      plan->hw,
                      (double)tw_usable_l2_bytes(plan),
                      tw_analyze_usage(arena, graph),
                      TW_NEW(arena, int, graph->value_count),
                      TW_NEW(arena, bool, graph->value_count),
                      {0}};
    tw_chain **chains = NULL;
    for (int i = 0; i < graph->value_count; i++) {
        const tw_fx *value = graph->values[i];
        bool streams = streams_inputs && value->op == TW_FX_INPUT && s.usage[i].port < 0 &&
                       external_cycles(&s, bytes_of(value)) > FEWEST_INPUT_CYCLES;
        bool spills = has_buffer(&s, value) && is_oversized(&s, value) && !s.taken[i];
        tw_chain *chain = spills ? chain_from(&s, value, largest_share_beside_bands) : NULL;
        if (!chain && (streams || spills))
            chain = chain_from(&s, value, largest_share_kept);
        if (!chain)
            continue;
        chains = chains ? chains : TW_NEW(arena, tw_chain *, graph->value_count);
        chains[chain->links[chain->count - 1].value->id] = chain;
    }
    return chains;
}

typedef struct banding {
    tw_fx_builder builder;
    tw_chain **chains;
} banding;

static tw_fx *rebuild_in_bands(void *context, const tw_fx *value, tw_fx *const *built)
{
    banding *banded = context;
    tw_fx_builder *b = &banded->builder;
    if (banded->chains[value->id])
        return tw_chain_build(b, banded->chains[value->id], built);
    return tw_fx_rebuild(b, value, tw_fx_map_operands(b, value, built));
}

tw_status tw_band_chains(tw_fx_graph *graph, const tw_plan *plan, bool streams_inputs,
                         tw_error *err)
{
    for (int round = 0; round < MOST_AXES_CUT; round++) {
        tw_chain **chains = find_chains(&graph->arena, graph, plan, round == 0 && streams_inputs);
        if (!chains)
            break;
        tw_fx_graph whole = tw_fx_restart(graph);
        banding banded = {{.graph = graph, .origin = -1, .allows_wraps = true}, chains};
        TW_TRY(tw_rewrite_graph(&banded.builder, &whole, (const tw_fx *const *)whole.values,
                                rebuild_in_bands, &banded, err));
    }
    return TW_OK;
}
