/*
 * A tensor has one scale, so a few wide channels leave the others few levels. Dividing each channel
 * by a factor, and multiplying the weights that read it by the same, trades that error against the
 * weights' own. A model of both errors picks the factors, from a first look at a few samples.
 */
#include "quant/edit.h"
#include "quant/region.h"
#include "quant/steps.h"

#include <math.h>
#include <stdlib.h>

/*
 * The error must fall to this share: little when that is free, a lot when it takes another node,
 * and most when an activation function must be computed in 32 bits in place of a table.
 */
static const double folded_share = 0.85, inserted_share = 0.5, untabled_share = 0.1;

/*
 * Columns of a table may differ by any factor, which their weights undo. Where the weights differ
 * this much, the channels are also tried as they were seen, and must then cut the error this far.
 */
static const double bold_weight_spread = 64, bold_share = 0.1;

/* Only such columns, and only from this error on, are worth a Mul after a move. */
static const double least_error_after_a_move = 1e-3;

/* A factor is reach^first / weight^second. */
static const double exponents[][2] = {{0.5, 0.5}, {0.5, 0}, {0.8, 0.2}};

/* A contraction that reads some of a region's channels. */
typedef struct channel_reader {
    tw_node *node;
    tw_weights weights;
    const tw_moments *moments;
    int64_t first;
} channel_reader;

typedef struct candidate {
    tw_region region;
    channel_reader *readers;
    int reader_count;
    double share;
    bool follows_a_move; /* which would have to move words in place of bytes */
} candidate;

typedef struct equalizer {
    tw_graph *graph;
    tw_arena *scratch;
    const tw_precision *choice;
    tw_statistics *survey;
    candidate *candidates;
    int candidate_count;
} equalizer;

static void add_readers(equalizer *e, candidate *c, const tw_member *member)
{
    for (int i = 0; i < member->tensor->user_count; i++) {
        channel_reader found = {.node = member->tensor->users[i], .first = member->first};
        if (!tw_weighs_member(found.node, member, &found.weights))
            continue;
        tw_statistics *stats = &e->survey[member->tensor->id];
        tw_survey_channels(stats, member->channels, e->scratch);
        found.moments = stats->moments;
        *TW_PUSH(e->scratch, c->readers, c->reader_count) = found;
    }
}

/* A Mul put before its readers helps only if the tensor has not been rounded already. */
static bool can_insert(const tw_member *member, const tw_site *site)
{
    const tw_tensor *tensor = member->tensor;
    if (site->precise)
        return true;
    for (int i = 0; i < tensor->user_count; i++)
        if (!tw_weighs_member(tensor->users[i], member, &(tw_weights){0}))
            return false;
    return true;
}

/* Going backwards meets a Concat's result before its parts. */
static void find_candidates(equalizer *e)
{
    const tw_site *sites = tw_place(e->graph, NULL, NULL, e->scratch);
    int *marks = TW_NEW(e->scratch, int, e->graph->tensor_count);
    for (tw_node *node = e->graph->last; node; node = node->prev) {
        tw_weights weights;
        if (!tw_find_weights(node, &weights) || weights.in.count < 2 ||
            e->survey[node->in[0]->id].moments)
            continue;
        tw_member seed = {node->in[0], weights.in, 0};
        candidate c = {.region = tw_find_region(seed, marks, e->scratch)};
        for (int i = 0; i < c.region.member_count; i++)
            c.region.closed &= !e->survey[c.region.members[i].tensor->id].moments;
        if (!c.region.closed && !can_insert(&seed, &sites[seed.tensor->id]))
            continue;
        c.share = folded_share;
        if (!c.region.closed) {
            const tw_site *site = &sites[seed.tensor->id];
            c.region.member_count = 1;
            c.follows_a_move = !site->precise && tw_moves_data(seed.tensor->producer);
            c.share = site->function && !site->precise ? untabled_share : inserted_share;
        }
        for (int i = 0; i < c.region.member_count; i++)
            add_readers(e, &c, &c.region.members[i]);
        *TW_PUSH(e->scratch, e->candidates, e->candidate_count) = c;
    }
}

static double input_step(const equalizer *e, const channel_reader *r, const float *factors)
{
    tw_range range = {0, 0};
    for (int64_t c = 0; c < r->weights.in.count; c++) {
        range.min = fmin(range.min, r->moments[c].min / factors[c]);
        range.max = fmax(range.max, r->moments[c].max / factors[c]);
    }
    return tw_grid_covering(range, e->choice->symmetric && range.min < 0).scale;
}

/* Of one output channel. */
typedef struct output_error {
    float peak;      /* its largest weight, rescaled */
    double gain;     /* the sum of its rescaled weights' squares */
    double exposure; /* the sum of its rescaled inputs' variances */
    double signal;
} output_error;

/* The noise that rounding inputs and weights adds to a reader's result, over that result's power.
 */
static double reader_error(const equalizer *e, const channel_reader *r, const float *factors)
{
    const tw_weights *w = &r->weights;
    output_error *outputs = TW_NEW(e->scratch, output_error, w->out.count);
    double *variances = TW_NEW(e->scratch, double, w->in.count);
    for (int64_t c = 0; c < w->in.count; c++)
        variances[c] = tw_moments_variance(&r->moments[c]) / factors[c] / factors[c];
    for (int64_t i = 0; i < w->rows; i++) {
        tw_weight_row row = tw_weights_row(w, i);
        for (int64_t cell = 0; cell < w->cells; cell++) {
            int64_t c = row.in + cell * row.in_step;
            output_error *o = &outputs[row.out + cell * row.out_step];
            for (int64_t tap = 0; tap < w->taps; tap++) {
                float weight = fabsf(*row.data++) * factors[c];
                o->peak = weight > o->peak ? weight : o->peak;
                o->gain += (double)weight * weight;
                o->exposure += variances[c];
                o->signal += (double)weight * weight * variances[c];
            }
        }
    }
    double step = input_step(e, r, factors), noise = 0, signal = 0;
    double levels = (1 << (tw_weight_bits(e->choice, r->node) - 1)) - 1;
    for (const output_error *o = outputs; o < outputs + w->out.count; o++) {
        double weight_step = o->peak / levels;
        noise += (step * step * o->gain + weight_step * weight_step * o->exposure) / 12;
        signal += o->signal;
    }
    return signal > 0 ? noise / signal : 0;
}

static double total_error(const equalizer *e, const candidate *c, const float *factors)
{
    double error = 0;
    for (const channel_reader *r = c->readers; r < c->readers + c->reader_count; r++)
        error += reader_error(e, r, factors + r->first);
    return error;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/*
 * Makes sizes relative to the largest, and lifts the small ones towards the median of those that
 * are not zero. A channel that was silent in a few samples may not be in others, so the fewer
 * `sightings` it had near its size, the more it is lifted. False when all are zero, or not finite.
 */
static bool temper(float *sizes, const float *sightings, int64_t count, tw_arena *scratch)
{
    float *sorted = tw_arena_copy(scratch, sizes, (size_t)count * sizeof *sizes);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_floats);
    int64_t silent = 0;
    while (silent < count - 1 && sorted[silent] == 0)
        silent++;
    float largest = sorted[count - 1], median = sorted[(silent + count - 1) / 2];
    float lift = fmaxf(median / 4, largest / 4096);
    for (int64_t i = 0; i < count; i++) {
        float doubt = sightings ? median / (1 + sightings[i]) : 0;
        sizes[i] = (sizes[i] + lift + doubt) / (largest + lift);
    }
    return isnormal(largest);
}

/* How far each channel's values reach from zero, about how often, and its largest weight. */
static void measure_channels(const candidate *c, float *reaches, float *sightings, float *weights)
{
    for (const channel_reader *r = c->readers; r < c->readers + c->reader_count; r++) {
        const tw_weights *w = &r->weights;
        for (int64_t i = 0; i < w->in.count; i++) {
            float reach = fmaxf(-r->moments[i].min, r->moments[i].max);
            if (reach > reaches[r->first + i]) {
                reaches[r->first + i] = reach;
                sightings[r->first + i] = (float)(r->moments[i].squares / reach / reach);
            }
        }
        for (int64_t i = 0; i < w->rows; i++) {
            tw_weight_row row = tw_weights_row(w, i);
            for (int64_t cell = 0; cell < w->cells; cell++) {
                float *peak = &weights[r->first + row.in + cell * row.in_step];
                for (int64_t tap = 0; tap < w->taps; tap++, row.data++)
                    *peak = fabsf(*row.data) > *peak ? fabsf(*row.data) : *peak;
            }
        }
    }
}

/* Gives each channel's values and its weights one size. NULL unless the weights call for that. */
static float *bold_factors(const float *reaches, const float *weights, int64_t count,
                           tw_arena *scratch)
{
    float *factors = TW_NEW(scratch, float, count);
    float lightest = INFINITY, heaviest = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        factors[i] = sqrtf(reaches[i] / weights[i]);
        if (isnormal(factors[i])) {
            lightest = fminf(lightest, weights[i]);
            heaviest = fmaxf(heaviest, weights[i]);
            largest = fmaxf(largest, factors[i]);
        }
    }
    /* A silent or unread channel is not magnified at all. */
    for (int64_t i = 0; i < count; i++)
        factors[i] = isnormal(factors[i]) ? factors[i] / largest : 1;
    return heaviest > bold_weight_spread * lightest ? factors : NULL;
}

/* What to divide each channel by, or NULL when nothing is worth it. */
static float *choose_factors(const equalizer *e, const candidate *c)
{
    int64_t count = c->region.channel_count;
    float *reaches = TW_NEW(e->scratch, float, count), *weights = TW_NEW(e->scratch, float, count);
    float *sightings = TW_NEW(e->scratch, float, count);
    measure_channels(c, reaches, sightings, weights);
    float *bold = bold_factors(reaches, weights, count, e->scratch);
    if (c->follows_a_move && !bold)
        return NULL;
    if (!temper(reaches, sightings, count, e->scratch) || !temper(weights, NULL, count, e->scratch))
        return NULL;

    float *ones = TW_NEW(e->scratch, float, count), *best = NULL;
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    double plain = total_error(e, c, ones), least = plain * c->share;
    if (c->follows_a_move) {
        bool pays =
            plain > least_error_after_a_move && total_error(e, c, bold) < bold_share * least;
        return pays ? bold : NULL;
    }
    for (size_t k = 0; k < sizeof exponents / sizeof *exponents; k++) {
        float *factors = TW_NEW(e->scratch, float, count);
        for (int64_t i = 0; i < count; i++)
            factors[i] =
                (float)(pow(reaches[i], exponents[k][0]) / pow(weights[i], exponents[k][1]));
        double error = total_error(e, c, factors);
        if (error < least) {
            least = error;
            best = factors;
        }
    }
    return bold && total_error(e, c, bold) < bold_share * least ? bold : best;
}

static void scale_inputs(tw_graph *graph, const channel_reader *r, const float *factors)
{
    tw_weights w = r->weights;
    w.data = tw_own_constant(graph, r->node, 1);
    for (int64_t i = 0; i < w.rows; i++) {
        tw_weight_row row = tw_weights_row(&w, i);
        for (int64_t cell = 0; cell < w.cells; cell++)
            for (int64_t tap = 0; tap < w.taps; tap++)
                *row.data++ *= factors[row.in + cell * row.in_step];
    }
}

static void insert_product(tw_graph *graph, const candidate *c, const float *inverses)
{
    const tw_member *member = c->region.members;
    tw_tensor *scaled = tw_new_tensor(graph, member->tensor, "equalized", TW_FLOAT);
    tw_emit(graph, c->readers[0].node, "Mul", scaled, member->tensor,
            tw_channel_constant(graph, member, "factors", inverses), NULL);
    for (int i = 0; i < c->reader_count; i++)
        c->readers[i].node->in[0] = scaled;
}

/* A tensor with other values than the float model's must not go by the same name. */
static void rename_equalized(tw_graph *graph, tw_tensor *old)
{
    tw_tensor *renamed = tw_new_tensor(graph, old, "equalized", TW_FLOAT);
    renamed->producer = old->producer;
    old->producer->out[0] = renamed;
    for (int u = 0; u < old->user_count; u++)
        for (int i = 0; i < old->users[u]->in_count; i++)
            if (old->users[u]->in[i] == old)
                old->users[u]->in[i] = renamed;
}

static void equalize(equalizer *e, candidate *c)
{
    /* An earlier region may have given a reader its own copy of the weights. */
    for (channel_reader *r = c->readers; r < c->readers + c->reader_count; r++)
        r->weights.data = r->node->in[1]->data;
    float *factors = choose_factors(e, c);
    if (!factors)
        return;
    float *inverses = TW_NEW(e->scratch, float, c->region.channel_count);
    for (int64_t i = 0; i < c->region.channel_count; i++)
        inverses[i] = 1 / factors[i];
    for (const channel_reader *r = c->readers; r < c->readers + c->reader_count; r++)
        scale_inputs(e->graph, r, factors + r->first);
    if (!c->region.closed)
        insert_product(e->graph, c, inverses);
    for (int i = 0; c->region.closed && i < c->region.member_count; i++) {
        tw_scale_member(e->graph, &c->region.members[i], inverses + c->region.members[i].first);
        rename_equalized(e->graph, c->region.members[i].tensor);
    }
}

tw_status tw_equalize(tw_graph *graph, tw_calibration *calibration, const tw_precision *choice,
                      tw_arena *scratch, tw_error *err)
{
    equalizer e = {graph, scratch, choice, .survey = tw_survey_new(graph, scratch)};
    find_candidates(&e);
    if (e.candidate_count == 0)
        return TW_OK;
    TW_TRY(tw_calibration_run(calibration, graph, true, e.survey, scratch, err));
    /* Backwards, so that a reader's outputs have their final weights when its error is judged. */
    for (int i = 0; i < e.candidate_count; i++)
        equalize(&e, &e.candidates[i]);
    tw_graph_prune(graph);
    return TW_OK;
}
