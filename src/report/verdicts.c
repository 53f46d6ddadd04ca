#include "report/verdicts.h"

#include "base/text.h"

#include <string.h>

static const json_t *step_of(const json_t *report, const char *key)
{
    return json_object_get(json_object_get(report, "steps"), key);
}

static const char *quantization_text(const json_t *report, tw_arena *arena)
{
    const json_t *step = step_of(report, "float_to_quantized");
    if (!json_is_object(step))
        return NULL;
    bool is_far = !strcmp(tw_json_string(step, "verdict"), "far");
    if (!json_is_number(json_object_get(step, "snr_db")))
        return is_far ? "FAR" : "the same values";
    return tw_arena_printf(arena, "%s: %.1f dB at the worst output", is_far ? "FAR" : "close",
                           tw_json_number(step, "snr_db"));
}

static const char *lowering_text(const json_t *report, tw_arena *arena)
{
    const json_t *step = step_of(report, "quantized_to_fixed");
    if (!json_is_object(step))
        return NULL;
    const char *verdict =
        json_object_get(step, "layer")
            ? tw_arena_printf(arena, "FAILED: '%s' is off by more than its rounding",
                              tw_json_string(step, "layer"))
            : "each layer is within its rounding";
    return tw_arena_printf(arena, "%s; wraps: %lld, saturations: %lld", verdict,
                           (long long)tw_json_integer(step, "wraps"),
                           (long long)tw_json_integer(step, "saturations"));
}

/* From "check", which reports of every release have. */
static const char *program_text(const json_t *report, tw_arena *arena)
{
    (void)arena;
    static const char *const texts[][2] = {
        {"bit-exact", "bit-exact with the reference, and no DMA races"},
        {"bit-exact around custom ops", "bit-exact around the custom ops, and no DMA races"},
        {"failed", "FAILED: differs from the reference"},
        {"no races", "no DMA races; there is no reference to compare with"},
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (!strcmp(tw_json_string(report, "check"), texts[i][0]))
            return texts[i][1];
    return NULL;
}

static const struct {
    const char *name;
    const char *(*text)(const json_t *report, tw_arena *arena);
} steps[TW_JUDGED_STEP_COUNT] = {
    {"Float to quantized", quantization_text},
    {"Quantized to fixed", lowering_text},
    {"Fixed to program", program_text},
};

const char *tw_judged_step_name(int step)
{
    return steps[step].name;
}

const char *tw_verdict_text(const json_t *report, int step, tw_arena *arena)
{
    return steps[step].text(report, arena);
}

bool tw_check_failed(const json_t *report)
{
    return !strcmp(tw_json_string(report, "check"), "failed") ||
           !strcmp(tw_json_string(step_of(report, "quantized_to_fixed"), "verdict"), "failed");
}
