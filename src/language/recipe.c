/*
 * The text is cut into windows, each of which the float model takes with no past. They are spread
 * over the context, because keys turn with their position. Each starts at position 0 all the same,
 * since a model gives its first token values hundreds of times those of any other.
 */
#include "language/recipe.h"

#include "quant/edit.h"
#include "quant/rounding.h"
#include "quant/steps.h"

#include <string.h>

enum { LONGEST_WINDOW = 256, FEWEST_WINDOWS = 8, MOST_WINDOWS = 64, FEWEST_TOKENS = 16 };

/* With so many, the inputs of most products make up for each other's errors all together. */
enum { VECTORS_FOR_4_BITS = 3072 };

enum { WEIGHT_GROUP = 32 };

/* Other text reaches a little further than the calibration's. */
static const float cache_headroom = 1.1f;

typedef struct text_windows {
    const tw_decoder_graph *decoder;
    tw_calibration_text text;
    int64_t context, count, given;
} text_windows;

typedef struct recipe_search {
    tw_decoder_graph decoder;
    tw_recipe *recipe;
    tw_arena scratch;
    tw_calibration calibration;
    tw_statistics *survey;
    const tw_tensor **cache_rows; /* like the recipe's grids */
} recipe_search;

static tw_status next_window(void *context, void *const *arrays, bool *ended, tw_error *err)
{
    (void)err;
    text_windows *w = context;
    const tw_graph *graph = w->decoder->graph;
    int64_t rows = w->decoder->shape.rows;
    *ended = w->given == w->count;
    int64_t first = (w->text.count - rows) * w->given / (w->count - 1);
    int64_t position = (w->context - rows) * w->given / (w->count - 1);
    for (int i = 0; !*ended && i < graph->input_count; i++) {
        const tw_tensor *input = graph->inputs[i];
        memset(arrays[i], 0, tw_tensor_bytes(input));
        for (int64_t row = 0; input == w->decoder->tokens && row < rows; row++)
            tw_set_element_int(input->dtype, arrays[i], row, w->text.tokens[first + row]);
        for (int64_t row = 1; input == w->decoder->positions && row < rows; row++)
            tw_set_element_int(input->dtype, arrays[i], row, position + row);
    }
    w->given += !*ended;
    return TW_OK;
}

static tw_status open_windows(recipe_search *s, text_windows *windows, tw_error *err)
{
    const tw_graph *graph = s->decoder.graph;
    int64_t vocabulary = graph->outputs[0]->shape.dims[2], rows = s->decoder.shape.rows;
    for (int64_t i = 0; i < windows->text.count; i++)
        if (windows->text.tokens[i] < 0 || windows->text.tokens[i] >= vocabulary)
            return tw_fail(err, TW_ERROR_INPUT, "the text has token %d, and the model knows %lld",
                           windows->text.tokens[i], (long long)vocabulary);
    windows->count =
        tw_min(tw_max(tw_ceil_div(windows->text.count, rows), FEWEST_WINDOWS), MOST_WINDOWS);
    s->recipe->tokens_seen = tw_min(windows->count * rows, windows->text.count);
    tw_input_spec *specs = TW_NEW(&s->scratch, tw_input_spec, graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        specs[i] = (tw_input_spec){graph->inputs[i]->name, graph->inputs[i]->dtype,
                                   .shape = graph->inputs[i]->shape};
    return tw_samples_from_callback(&(tw_sample_format){specs, .input_count = graph->input_count},
                                    next_window, windows, windows->count, &s->calibration.samples,
                                    err);
}

bool tw_is_weight_product(const tw_node *node)
{
    return tw_is_op(node, "MatMul Gemm") && node->in[1]->shape.rank == 2 &&
           tw_comes_from_constants(node->in[1]) && !tw_comes_from_constants(node->in[0]);
}

/* With a token's heads side by side, they are all channels. */
static const tw_tensor *by_token(tw_graph *graph, tw_tensor *rows)
{
    static const int64_t perm[] = {0, 2, 1, 3};
    tw_tensor *out = tw_new_tensor(graph, rows, "by_token", TW_FLOAT);
    out->shape.dims[1] = rows->shape.dims[2];
    out->shape.dims[2] = rows->shape.dims[1];
    tw_node_set_attr(graph, tw_emit(graph, NULL, "Transpose", out, rows, NULL, NULL),
                     &(tw_attr){"perm", TW_ATTR_INTS, 4, .ints = perm});
    return out;
}

static void plan_survey(recipe_search *s, int windows, int vectors)
{
    const tw_decoder_graph *d = &s->decoder;
    int count = TW_CACHE_KINDS * d->site_count;
    s->cache_rows = TW_NEW(&s->scratch, const tw_tensor *, count);
    for (int i = 0; i < count; i++)
        s->cache_rows[i] =
            by_token(d->graph, d->sites[i / TW_CACHE_KINDS].fresh[i % TW_CACHE_KINDS]);
    tw_graph_link(d->graph);
    s->survey = tw_survey_new(d->graph, &s->scratch);
    for (int i = 0; i < count; i++) {
        const tw_tensor *rows = s->cache_rows[i];
        tw_survey_channels(&s->survey[rows->id],
                           (tw_channels){tw_dims_product(&rows->shape, 2, 4), 1}, &s->scratch);
    }
    for (const tw_node *node = d->graph->first; node; node = node->next) {
        tw_weights w;
        if (!tw_find_weights(node, &w) || s->survey[node->in[0]->id].excerpt)
            continue;
        tw_statistics *input = &s->survey[node->in[0]->id];
        tw_survey_channels(input, w.in, &s->scratch);
        input->excerpt = tw_excerpt_new(node->in[0], w.in, windows, vectors, &s->scratch);
    }
}

static tw_cache_grid grid_for(const tw_statistics *stats, tw_arena *arena)
{
    int64_t count = stats->channels.count;
    tw_cache_grid grid = {TW_NEW(arena, float, count), TW_NEW(arena, float, count)};
    float least_span = fmaxf((float)tw_statistics_span(stats) / 1024, 1e-12f);
    for (int64_t c = 0; c < count; c++) {
        const tw_moments *seen = &stats->moments[c];
        grid.middles[c] = (seen->min + seen->max) / 2;
        grid.steps[c] = fmaxf(seen->max - seen->min, least_span) * cache_headroom / UINT8_MAX;
    }
    return grid;
}

/* In an arena of its own, since the work is larger than what it gives. */
static tw_status round_weights(const tw_weights *w, const tw_statistics *input, tw_arena *work,
                               tw_product_recipe *product, tw_error *err)
{
    TW_GUARD(work, err);
    float *scales = product->scales;
    if (!w->group)
        memcpy(scales, tw_choose_weight_scales(w, 8, work), w->out.count * sizeof *scales);
    memcpy(product->levels,
           w->group ? tw_round_in_groups(w, input, scales, work)
                    : tw_round_weights(w, 8, scales, input->excerpt, work),
           w->rows * w->cells);
    if (!product->bias)
        return TW_OK;
    double *means = TW_NEW(work, double, w->in.count);
    for (int64_t i = 0; i < w->in.count; i++)
        means[i] = tw_moments_mean(&input->moments[i]);
    tw_correct_bias(w, scales, product->levels, means, product->bias, work);
    return TW_OK;
}

typedef struct rounding_task {
    tw_weights weights;
    const tw_statistics *input;
    tw_product_recipe *product;
} rounding_task;

static tw_status round_all(const recipe_search *s, const rounding_task *tasks, int count,
                           tw_error *err)
{
    enum { TASKS_BETWEEN_REPORTS = 16 };
    tw_status status = TW_OK;
    for (int first = 0; status == TW_OK && first < count; first += TASKS_BETWEEN_REPORTS) {
        TW_TRY(tw_progress(s->calibration.observer, "round weights", first, count, err));
        int end = (int)tw_min(first + TASKS_BETWEEN_REPORTS, count);
#pragma omp parallel for schedule(dynamic) reduction(max : status)
        for (int i = first; i < end; i++) {
            tw_arena work = {0};
            tw_error full;
            if (round_weights(&tasks[i].weights, tasks[i].input, &work, tasks[i].product, &full) !=
                TW_OK)
                status = TW_ERROR_MEMORY;
            tw_arena_free(&work);
        }
    }
    return status == TW_OK ? TW_OK : tw_out_of_memory(err);
}

/* The head keeps 8 bits: it is the table of tokens too, and its errors reach the logits whole. */
static tw_status plan_products(recipe_search *s, const tw_precision *choice, tw_error *err)
{
    tw_arena *arena = &s->recipe->arena;
    rounding_task *tasks = NULL;
    int count = 0;
    for (const tw_node *node = s->decoder.graph->first; node; node = node->next) {
        if (!tw_is_weight_product(node))
            continue;
        const tw_statistics *input = &s->survey[node->in[0]->id];
        tw_product_recipe *product = TW_NEW(arena, tw_product_recipe, 1);
        product->input = (tw_range){input->min, input->max};
        tw_names_put(arena, &s->recipe->products, tw_arena_printf(arena, "%s", node->name),
                     product);
        tw_weights w;
        if (!tw_find_weights(node, &w))
            continue;
        if (tw_weight_bits(choice, node) == 4 && node != s->decoder.head && w.output_axis == 1 &&
            w.in.count % WEIGHT_GROUP == 0)
            w.group = WEIGHT_GROUP;
        product->levels = TW_NEW(arena, int8_t, w.rows *w.cells);
        product->scales = TW_NEW(arena, float, tw_weight_scale_count(&w));
        if (node == s->decoder.head)
            product->bias = TW_NEW(arena, float, w.out.count);
        *TW_PUSH(&s->scratch, tasks, count) = (rounding_task){w, input, product};
    }
    return round_all(s, tasks, count, err);
}

static tw_status write_recipe(recipe_search *s, const tw_precision *choice, tw_error *err)
{
    tw_recipe *recipe = s->recipe;
    TW_GUARD_BOTH(&recipe->arena, &s->scratch, err);
    recipe->site_count = s->decoder.site_count;
    recipe->grids =
        TW_NEW(&recipe->arena, tw_cache_grid, (size_t)TW_CACHE_KINDS * recipe->site_count);
    for (int i = 0; i < TW_CACHE_KINDS * recipe->site_count; i++)
        recipe->grids[i] = grid_for(&s->survey[s->cache_rows[i]->id], &recipe->arena);
    return plan_products(s, choice, err);
}

static tw_status calibrate(recipe_search *s, text_windows *windows, const tw_quant_options *options,
                           tw_error *err)
{
    tw_graph *graph = s->decoder.graph;
    TW_GUARD_BOTH(&s->scratch, &graph->arena, err);
    tw_precision choice;
    TW_TRY(tw_choose_precision(graph, options, &s->scratch, &choice, err));
    TW_TRY(open_windows(s, windows, err));
    plan_survey(s, (int)windows->count,
                options->weight_bits == 4 ? VECTORS_FOR_4_BITS : TW_EXCERPT_VECTORS);
    TW_TRY(tw_calibration_run(&s->calibration, graph, false, s->survey, &s->scratch, err));
    TW_TRY(tw_record_ranges(graph, s->survey, s->calibration.observer, &s->scratch,
                            s->recipe->ranges, err));
    return write_recipe(s, &choice, err);
}

tw_status tw_recipe_find(const char *path, int64_t context, tw_calibration_text text,
                         const tw_quant_options *options, const tw_observer *observer,
                         tw_recipe *out, tw_error *err)
{
    *out = (tw_recipe){.ranges = tw_ranges_new()};
    if (!out->ranges)
        return tw_out_of_memory(err);
    if (text.count < FEWEST_TOKENS)
        return tw_fail(
            err, TW_ERROR_INPUT,
            "the calibration text has %lld tokens: it needs %d, and a few thousand are best",
            (long long)text.count, FEWEST_TOKENS);
    recipe_search s = {.recipe = out, .calibration = {NULL, options->threads, observer}};
    text_windows windows = {&s.decoder, text, .context = context};
    /* The hidden token takes a place too, and a model may have no more than the context. */
    int64_t rows = tw_min(tw_min(LONGEST_WINDOW, context - 1), text.count);
    tw_status status = tw_decoder_read(path, (tw_decoder_shape){rows, 1, true}, &s.decoder, err);
    if (status == TW_OK)
        status = calibrate(&s, &windows, options, err);
    tw_samples_free(s.calibration.samples);
    tw_arena_free(&s.scratch);
    tw_graph_free(s.decoder.graph);
    return status;
}

void tw_recipe_free(tw_recipe *recipe)
{
    tw_ranges_free(recipe->ranges);
    tw_arena_free(&recipe->arena);
    *recipe = (tw_recipe){0};
}
