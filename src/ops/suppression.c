/*
 * NonMaxSuppression. It is rewritten around an operator of ours whose result has a fixed number of
 * rows: see onnx/suppression.h. That takes a round for each box that it may keep. A round finds
 * each class's best box that is left, and strikes out all that overlap it.
 */
#include "onnx/suppression.h"
#include "ops/moving.h"
#include "ops/numeric.h"
#include "ops/rewrites.h"
#include "passes/selections.h"

#include <float.h>
#include <stdlib.h>

enum { BOXES, SCORES, MOST, OVERLAP, LEAST_SCORE, CANDIDATES, SHAPE };
enum { CORNERS = 4, COLUMNS = 3 };

/* The rewrite. */

static tw_tensor *corners_of(tw_steps *s, tw_tensor *boxes)
{
    if (!tw_attr_int(s->node, "center_point_box", 0))
        return boxes;
    tw_tensor *centres = tw_step_slice(s, boxes, 2, 0, 2);
    tw_tensor *halves = tw_step_number(s, "Mul", tw_step_slice(s, boxes, 2, 2, CORNERS), 0.5);
    tw_tensor *low = tw_step_binary(s, "Sub", centres, halves);
    return tw_step_concat(s, TW_IN(low, tw_step_add(s, centres, halves)), 2);
}

static tw_status expand(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    TW_TRY(tw_steps_require_device(s, err));
    const tw_shape *scores = &node->in[SCORES]->shape;
    TW_REQUIRE(scores->rank == 3 && node->out_count == 1 && node->out[0] &&
                   tw_shape_equal(&node->in[BOXES]->shape,
                                  &TW_DIMS(scores->dims[0], scores->dims[2], CORNERS)),
               "its boxes do not suit scores of %s", tw_shape_format(scores).text);
    double most, overlap, least_score;
    TW_TRY(tw_read_number(node, MOST, "largest count", 0, &most, err));
    TW_TRY(tw_read_number(node, OVERLAP, "overlap threshold", 0, &overlap, err));
    TW_TRY(tw_read_number(node, LEAST_SCORE, "score threshold", -FLT_MAX, &least_score, err));
    int64_t rounds = (int64_t)fmax(fmin(most, (double)scores->dims[2]), 0);
    TW_SUPPORT(rounds <= TW_MOST_UNROLLED,
               "it may keep %" PRId64 " boxes of a class, and the limit is %d; give --max-boxes",
               rounds, TW_MOST_UNROLLED);
    tw_selected boxes = tw_selection_of(s, node->in[BOXES]),
                scored = tw_selection_of(s, node->in[SCORES]);
    TW_SUPPORT((!boxes.count || boxes.axis == 1) && (!scored.count || scored.axis == 2),
               "the number of its images or classes depends on the data");
    tw_tensor *candidates = boxes.count ? boxes.count : scored.count;

    tw_tensor *in[SHAPE + 1] = {corners_of(s, node->in[BOXES]), node->in[SCORES]}, *kept;
    in[MOST] = tw_step_ints(s, &rounds, 1);
    in[OVERLAP] = tw_step_filled(s, TW_FLOAT, TW_DIMS(1), overlap);
    in[LEAST_SCORE] = tw_step_filled(s, TW_FLOAT, TW_DIMS(1), least_score);
    in[CANDIDATES] =
        candidates ? tw_step_column(s, candidates, 0) : tw_step_ints(s, &scores->dims[2], 1);
    in[SHAPE] =
        tw_step_ints(s, (int64_t[]){scores->dims[0] * scores->dims[1] * rounds, COLUMNS}, 2);
    tw_step_with_outputs(s, TW_PADDED_DOMAIN, TW_PADDED_SUPPRESSION,
                         (tw_step_inputs){in, SHAPE + 1}, NULL, &kept, 1);
    tw_tensor *is_real = tw_step_number(s, "GreaterOrEqual", tw_step_at(s, kept, 1, 0), 0);
    tw_tensor *count = tw_step_reduce(s, "ReduceSum", tw_step_cast(s, is_real, TW_INT64), 0);
    tw_note_selection(s, s->node->out[0], (tw_selected){count, 0});
    return tw_steps_give(s, 0, tw_step_number(s, "Max", kept, 0));
}

/* The operator that it leaves. */

typedef struct suppression {
    int64_t images, classes, boxes, rounds;
    double overlap, least_score;
} suppression;

static tw_status read_suppression(const tw_node *node, suppression *p, tw_error *err)
{
    const tw_shape *scores = &node->in[SCORES]->shape;
    double most;
    *p = (suppression){scores->dims[0], scores->dims[1], .boxes = scores->dims[2]};
    TW_TRY(tw_read_number(node, MOST, "largest count", 0, &most, err));
    TW_TRY(tw_read_number(node, OVERLAP, "overlap threshold", 0, &p->overlap, err));
    TW_TRY(tw_read_number(node, LEAST_SCORE, "score threshold", 0, &p->least_score, err));
    TW_REQUIRE(
        scores->rank == 3 && node->in[SCORES]->dtype == TW_FLOAT &&
            node->in[BOXES]->dtype == TW_FLOAT &&
            tw_shape_equal(&node->in[BOXES]->shape, &TW_DIMS(p->images, p->boxes, CORNERS)) &&
            tw_shape_count(&node->in[CANDIDATES]->shape) == 1 && most >= 0 &&
            most <= (double)tw_min(p->boxes, TW_MOST_UNROLLED),
        "its boxes, scores and count do not match");
    TW_REQUIRE(p->overlap >= 0 && p->overlap <= 1, "its overlap threshold is not from 0 to 1");
    p->rounds = (int64_t)most;
    return TW_OK;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    suppression p;
    TW_TRY(read_suppression(node, &p, err));
    return tw_give(node, TW_INT64, &TW_DIMS(p.images * p.classes * p.rounds, COLUMNS));
}

static bool overlaps(const float *a, const float *b, double threshold)
{
    float shared = 1, areas[2] = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
        float low = fmaxf(fminf(a[axis], a[axis + 2]), fminf(b[axis], b[axis + 2]));
        float high = fminf(fmaxf(a[axis], a[axis + 2]), fmaxf(b[axis], b[axis + 2]));
        shared *= fmaxf(high - low, 0);
        areas[0] *= fabsf(a[axis + 2] - a[axis]);
        areas[1] *= fabsf(b[axis + 2] - b[axis]);
    }
    return shared > 0 && shared / (areas[0] + areas[1] - shared) > (float)threshold;
}

/* Strikes out those that overlap the best, and the best itself. Gives how many are left. */
static int64_t keep_best(const suppression *p, const float *boxes, const float *scores,
                         int64_t *left, int64_t count, int64_t *best)
{
    *best = left[0];
    for (int64_t i = 1; i < count; i++)
        *best = scores[left[i]] > scores[*best] ? left[i] : *best;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (left[i] != *best &&
            !overlaps(boxes + CORNERS * *best, boxes + CORNERS * left[i], p->overlap))
            left[kept++] = left[i];
    return kept;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    suppression p;
    TW_TRY(read_suppression(node, &p, err));
    int64_t *left = malloc(p.boxes * sizeof *left), *row = out[0];
    if (!left)
        return tw_out_of_memory(err);
    memset(row, -1, tw_tensor_bytes(node->out[0]));
    int64_t candidates = tw_min(tw_optional_int(node, CANDIDATES, in[CANDIDATES], 0), p.boxes);
    for (int64_t list = 0; list < p.images * p.classes; list++) {
        const float *boxes = (const float *)in[BOXES] + list / p.classes * p.boxes * CORNERS;
        const float *scores = (const float *)in[SCORES] + list * p.boxes;
        int64_t count = 0;
        for (int64_t i = 0; i < candidates; i++)
            if (scores[i] > p.least_score)
                left[count++] = i;
        for (int64_t round = 0; round < p.rounds && count > 0; round++, row += COLUMNS) {
            row[0] = list / p.classes;
            row[1] = list % p.classes;
            count = keep_best(&p, boxes, scores, left, count, &row[2]);
        }
    }
    free(left);
    return TW_OK;
}

/* Its lowering. */

/* What is known of a box on one axis. Its shift brings its side to a fixed number of bits. */
enum { LOW, HIGH, SHIFT, LONGEST, FACTS };
enum { STRUCK_OUT = INT32_MIN };

typedef struct geometry {
    tw_fx *facts[2][FACTS]; /* each [images, 1, boxes] */
    tw_fx *table;           /* all of those, with a row for each box */
} geometry;

static tw_fx *column_of(tw_lowering *l, tw_fx *x, int64_t column, tw_shape shape)
{
    return tw_lower_reshape(l, tw_fx_run(tw_lower_builder(l), x, x->shape.rank - 1, column, 1, 1),
                            shape);
}

/*
 * Areas are in units of the kept box's sides, so that small boxes are judged as well as large ones.
 * Another's side may be cut short where it is so much longer that the two cannot overlap enough.
 */
static geometry measure(tw_lowering *l, const tw_node *node, const suppression *p)
{
    enum { MOST_SPARE_BITS = 10 };
    int spare = (int)fmin(ceil(-log2(p->overlap)) + 1, MOST_SPARE_BITS);
    tw_fixed boxes = tw_real_center(l, tw_lower_real(l, node->in[BOXES]));
    tw_fx *corners = tw_fixed_limit(l, boxes, ldexp(1, 30 - spare) - 1).value, *columns[2 * FACTS];
    tw_shape row = TW_DIMS(p->images, 1, p->boxes);
    geometry g;
    for (int axis = 0; axis < 2; axis++) {
        tw_fx **facts = g.facts[axis];
        tw_fx *a = column_of(l, corners, axis, row), *b = column_of(l, corners, axis + 2, row);
        facts[LOW] = tw_lower_binary(l, TW_FX_MIN, a, b);
        facts[HIGH] = tw_lower_binary(l, TW_FX_MAX, a, b);
        tw_fx *side =
            tw_lower_scalar(l, TW_FX_MAX, tw_lower_subtract(l, facts[HIGH], facts[LOW]), 1);
        facts[SHIFT] = tw_lower_headroom(l, side, 31 - spare, NULL);
        facts[LONGEST] = tw_lower_binary(l, TW_FX_SRA, tw_lower_word(l, INT32_MAX), facts[SHIFT]);
        for (int i = 0; i < FACTS; i++)
            columns[axis * FACTS + i] =
                tw_lower_reshape(l, tw_fx_expand(tw_lower_builder(l), facts[i], &row),
                                 TW_DIMS(p->images * p->boxes, 1));
    }
    g.table = tw_lower_checked(l, tw_fx_concat(tw_lower_builder(l), columns, 2 * FACTS, 1));
    return g;
}

static tw_fx *scaled_side(tw_lowering *l, tw_fx *low, tw_fx *high, tw_fx *const *kept)
{
    tw_fx *side = tw_lower_scalar(l, TW_FX_MAX, tw_lower_subtract(l, high, low), 0);
    side = tw_lower_binary(l, TW_FX_MIN, side, kept[LONGEST]);
    return tw_lower_guarded(l, TW_FX_SLL, side, kept[SHIFT], 0, INT32_MAX);
}

/* Which boxes overlap the one that each list keeps: [images, classes, boxes]. */
static tw_fx *find_overlaps(tw_lowering *l, const suppression *p, const geometry *g, tw_fx *best)
{
    enum { SHARED, OWN, OTHER, AREAS };
    /* An overlap that is just the threshold, but for rounding, is not above it. */
    enum { ROUNDING = 2 };
    tw_fx *rows = tw_lower_add(l, best, tw_lower_counting(l, p->images, p->boxes, 2));
    rows = tw_lower_reshape(l, rows, TW_DIMS(p->images * p->classes));
    tw_fx *chosen = tw_lower_checked(l, tw_fx_gather(tw_lower_builder(l), g->table, rows, 0));
    tw_fx *sides[2][AREAS], *areas[AREAS];
    for (int axis = 0; axis < 2; axis++) {
        tw_fx *kept[FACTS], *const *all = g->facts[axis];
        for (int i = 0; i < FACTS; i++)
            kept[i] = column_of(l, chosen, axis * FACTS + i, best->shape);
        tw_fx *low = tw_lower_binary(l, TW_FX_MAX, all[LOW], kept[LOW]);
        tw_fx *high = tw_lower_binary(l, TW_FX_MIN, all[HIGH], kept[HIGH]);
        sides[axis][SHARED] = scaled_side(l, low, high, kept);
        sides[axis][OWN] = scaled_side(l, kept[LOW], kept[HIGH], kept);
        sides[axis][OTHER] = scaled_side(l, all[LOW], all[HIGH], kept);
    }
    /* The product of two slivers would round to 0. */
    if (p->overlap == 0)
        return tw_lower_binary(l, TW_FX_LESS, tw_lower_word(l, 0),
                               tw_lower_binary(l, TW_FX_MIN, sides[0][SHARED], sides[1][SHARED]));
    for (int i = 0; i < AREAS; i++)
        areas[i] = tw_lower_binary(l, TW_FX_SMUL, sides[0][i], sides[1][i]);
    tw_fx *united = tw_lower_add(l, tw_lower_subtract(l, areas[OTHER], areas[SHARED]), areas[OWN]);
    tw_fx *bar = tw_lower_scalar(l, TW_FX_SMUL, united, tw_round_to_word(ldexp(p->overlap, 31)));
    return tw_lower_binary(l, TW_FX_LESS, tw_lower_add(l, bar, tw_lower_word(l, ROUNDING)),
                           areas[SHARED]);
}

static tw_fx *first_scores(tw_lowering *l, const tw_node *node, const suppression *p, tw_fx *places)
{
    tw_fixed x = tw_lower_operand(l, node->in[SCORES]);
    int32_t bar = tw_round_to_word(floor((p->least_score - x.offset) / x.scale));
    tw_fx *scores = tw_lower_scalar(l, TW_FX_MAX, x.value, STRUCK_OUT + 1);
    tw_fx *counts = tw_lower_binary(l, TW_FX_LESS, tw_lower_word(l, bar), scores);
    tw_fx *candidates = tw_lower_reshape(l, tw_lower_integers(l, node->in[CANDIDATES]), TW_DIMS(1));
    counts =
        tw_lower_binary(l, TW_FX_MIN, counts, tw_lower_binary(l, TW_FX_LESS, places, candidates));
    scores = tw_lower_select(l, counts, scores, tw_lower_word(l, STRUCK_OUT));
    return tw_lower_checked(l, tw_fx_expand(tw_lower_builder(l), scores, &node->in[SCORES]->shape));
}

/* The lists' boxes, [lists, rounds] with -1 where a list has ended, as rows with no gaps. */
static tw_fx *as_rows(tw_lowering *l, const suppression *p, tw_fx *kept)
{
    tw_fx_builder *b = tw_lower_builder(l);
    int64_t lists = p->images * p->classes, count = lists * p->rounds;
    tw_fx *row = tw_lower_counting(l, count, 1, 0), *list = tw_lower_counting(l, lists, 1, 1);
    tw_fx *lengths = tw_lower_binary(l, TW_FX_LESS, tw_lower_word(l, -1), kept);
    lengths = tw_lower_reduce(l, TW_FX_REDUCE_SUM, lengths, 1u << 1);
    tw_fx *is_not_later = tw_lower_binary(
        l, TW_FX_LESS, list, tw_lower_scalar(l, TW_FX_ADD, tw_lower_counting(l, lists, 1, 0), 1));
    tw_fx *ends =
        tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_multiply(l, lengths, is_not_later), 1u);
    tw_fx *has_ended = tw_lower_binary(l, TW_FX_LESS, tw_lower_reshape(l, ends, TW_DIMS(lists, 1)),
                                       tw_lower_scalar(l, TW_FX_ADD, row, 1));
    tw_fx *own_list = tw_lower_reduce(l, TW_FX_REDUCE_SUM, has_ended, 1u);
    tw_fx *gaps = tw_lower_subtract(l, tw_lower_word(l, (int32_t)p->rounds), lengths);
    gaps = tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_multiply(l, has_ended, gaps), 1u);
    tw_fx *box = tw_fx_gather(b, tw_lower_reshape(l, kept, TW_DIMS(count)),
                              tw_lower_reshape(l, tw_lower_add(l, row, gaps), TW_DIMS(count)), 0);
    tw_fx *image = tw_lower_scalar(l, TW_FX_DIV, own_list, (int32_t)p->classes);
    tw_fx *class =
        tw_lower_subtract(l, own_list, tw_lower_scalar(l, TW_FX_MUL, image, (int32_t)p->classes));
    tw_fx *is_real = tw_lower_scalar(l, TW_FX_LESS, own_list, (int32_t)lists);
    tw_fx *columns[COLUMNS] = {image, class, tw_lower_checked(l, box)};
    for (int i = 0; i < COLUMNS; i++)
        columns[i] = tw_lower_reshape(
            l, tw_lower_select(l, is_real, columns[i], tw_lower_word(l, -1)), TW_DIMS(count, 1));
    return tw_lower_checked(l, tw_fx_concat(b, columns, COLUMNS, 1));
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    suppression p;
    TW_TRY(read_suppression(node, &p, err));
    geometry g = measure(l, node, &p);
    tw_fx *places = tw_lower_counting(l, p.boxes, 1, 0),
          *scores = first_scores(l, node, &p, places);
    tw_fx **kept = tw_lower_alloc(l, p.rounds, sizeof *kept);
    for (int64_t round = 0; round < p.rounds; round++) {
        tw_fx *top = tw_lower_reduce(l, TW_FX_REDUCE_MAX, scores, 1u << 2);
        tw_fx *best = tw_lower_select(l, tw_lower_binary(l, TW_FX_EQUAL, scores, top), places,
                                      tw_lower_word(l, (int32_t)p.boxes - 1));
        best = tw_fx_expand(tw_lower_builder(l), best, &scores->shape);
        best = tw_lower_reduce(l, TW_FX_REDUCE_MIN, tw_lower_checked(l, best), 1u << 2);
        tw_fx *has_ended = tw_lower_scalar(l, TW_FX_EQUAL, top, STRUCK_OUT);
        kept[round] = tw_lower_reshape(l, tw_lower_select(l, has_ended, tw_lower_word(l, -1), best),
                                       TW_DIMS(p.images * p.classes, 1));
        tw_fx *goes = tw_lower_binary(l, TW_FX_MAX, find_overlaps(l, &p, &g, best),
                                      tw_lower_binary(l, TW_FX_EQUAL, places, best));
        scores = tw_lower_select(l, goes, tw_lower_word(l, STRUCK_OUT), scores);
    }
    tw_fx *lists = tw_lower_checked(l, tw_fx_concat(tw_lower_builder(l), kept, (int)p.rounds, 1));
    return tw_lower_finish(l, node, tw_real_integers(l, as_rows(l, &p, lists)));
}

const tw_op tw_ops_suppression[] = {
    {"NonMaxSuppression", TW_REWRITTEN(2, 5, expand), .traits = TW_OP_GIVES_INT64 | TW_OP_SELECTS},
    {TW_PADDED_SUPPRESSION, TW_PADDED_DOMAIN, TW_ROLE_NORMALIZATION, SHAPE + 1, SHAPE + 1, infer,
     eval, lower, .traits = TW_OP_GIVES_INT64},
    {0},
};
