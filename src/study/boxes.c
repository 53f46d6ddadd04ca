#include "study/boxes.h"

#include <math.h>
#include <stdlib.h>

enum { THRESHOLDS = 10, RECALL_STEPS = 100 };

typedef struct tw_verdict {
    double score;
    int label, order;
    uint16_t hit, ignored; /* a bit for each threshold */
} tw_verdict;

tw_box tw_box_around(double x, double y, double width, double height)
{
    return (tw_box){.left = x - width / 2,
                    .top = y - height / 2,
                    .right = x + width / 2,
                    .bottom = y + height / 2};
}

static double area(const tw_box *box)
{
    return (box->right - box->left) * (box->bottom - box->top);
}

double tw_box_overlap(const tw_box *detection, const tw_box *other)
{
    double width = fmin(detection->right, other->right) - fmax(detection->left, other->left);
    double height = fmin(detection->bottom, other->bottom) - fmax(detection->top, other->top);
    if (!(width > 0 && height > 0))
        return 0;
    double shared = width * height;
    return shared / (area(detection) + (other->is_crowd ? 0 : area(other) - shared));
}

static void judge(const tw_box *detection, tw_boxes truths, int threshold, uint16_t *taken,
                  tw_verdict *verdict)
{
    uint16_t bit = (uint16_t)(1u << threshold);
    double least = 0.5 + threshold * (0.45 / (THRESHOLDS - 1)), best_overlap = least;
    int best = -1;
    bool in_crowd = false;
    for (int i = 0; i < truths.count; i++) {
        if (truths.items[i].label != detection->label || taken[i] & bit)
            continue;
        double overlap = tw_box_overlap(detection, &truths.items[i]);
        if (truths.items[i].is_crowd) {
            in_crowd |= overlap >= least;
        } else if (overlap >= best_overlap) {
            best_overlap = overlap;
            best = i;
        }
    }
    if (best >= 0) {
        taken[best] |= bit;
        verdict->hit |= bit;
    } else if (in_crowd) {
        verdict->ignored |= bit;
    }
}

void tw_tally_add(tw_tally *tally, tw_boxes found, tw_boxes truths, tw_arena *arena)
{
    uint16_t *taken = TW_NEW(arena, uint16_t, truths.count + 1);
    for (int i = 0; i < truths.count; i++)
        tally->truths[truths.items[i].label] += !truths.items[i].is_crowd;
    for (int i = 0; i < found.count; i++) {
        const tw_box *detection = &found.items[i];
        tw_verdict verdict = {detection->score, detection->label, tally->verdict_count, 0, 0};
        for (int threshold = 0; threshold < THRESHOLDS; threshold++)
            judge(detection, truths, threshold, taken, &verdict);
        *TW_PUSH(arena, tally->verdicts, tally->verdict_count) = verdict;
    }
}

static int by_class_then_score(const void *first, const void *second)
{
    const tw_verdict *a = first, *b = second;
    if (a->label != b->label)
        return a->label - b->label;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->order - b->order;
}

/* The mean, over recalls from 0 to 1, of the best precision at that recall or a higher one. */
static double class_precision(const tw_verdict *verdicts, int count, int64_t truths, int threshold)
{
    double best[RECALL_STEPS + 1] = {0}, hits = 0, judged = 0, sum = 0, ceiling = 0;
    for (int i = 0, step = 0; i < count; i++) {
        if (verdicts[i].ignored >> threshold & 1)
            continue;
        hits += verdicts[i].hit >> threshold & 1;
        judged++;
        while (step < RECALL_STEPS && (step + 1) * (1.0 / RECALL_STEPS) <= hits / (double)truths)
            step++;
        best[step] = fmax(best[step], hits / judged);
    }
    for (int step = RECALL_STEPS; step >= 0; step--)
        sum += ceiling = fmax(ceiling, best[step]);
    return sum / (RECALL_STEPS + 1);
}

tw_average_precision tw_tally_finish(tw_tally *tally)
{
    if (tally->verdict_count)
        qsort(tally->verdicts, (size_t)tally->verdict_count, sizeof *tally->verdicts,
              by_class_then_score);
    tw_average_precision result = {0};
    int present = 0;
    for (int label = 0, first = 0, end = 0; label < tally->class_count; label++, first = end) {
        while (end < tally->verdict_count && tally->verdicts[end].label == label)
            end++;
        int64_t truths = tally->truths[label];
        present += truths > 0;
        result.boxes += truths;
        for (int threshold = 0; truths && end > first && threshold < THRESHOLDS; threshold++) {
            double precision =
                class_precision(&tally->verdicts[first], end - first, truths, threshold);
            result.mean += precision / THRESHOLDS;
            result.at_50 += threshold == 0 ? precision : 0;
        }
    }
    result.mean /= present ? present : 1;
    result.at_50 /= present ? present : 1;
    return result;
}
