/* MaxPool and AveragePool. The global pools are reductions. */
#include "ops/rewrites.h"
#include "ops/window.h"

#include <stdlib.h>

static tw_status infer(tw_node *node, tw_error *err)
{
    if (node->out_count > 1 && node->out[1])
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "its second output, the indices, is not supported");
    tw_window window;
    TW_TRY(tw_read_window(node, &window, err));
    tw_shape shape = tw_window_result(node, &window, node->in[0]->shape.dims[1]);
    return tw_give(node, node->in[0]->dtype, &shape);
}

/* How many taps of one window count towards its average. Those past the padding never do. */
static int64_t counted_taps(const tw_window_axis *a, int64_t out, bool counts_padding)
{
    int64_t start = out * a->stride - a->before;
    int64_t low = counts_padding ? -a->before : 0, end = a->in + (counts_padding ? a->after : 0);
    int64_t first = tw_ceil_div(tw_max(low - start, 0), a->dilation);
    return tw_max(tw_min(tw_ceil_div(tw_max(end - start, 0), a->dilation), a->size) - first, 0);
}

/* What each result's sum is multiplied by. */
static void find_shares(const tw_node *node, const tw_window *window, double *shares)
{
    bool counts_padding = tw_attr_int(node, "count_include_pad", 0);
    for (int64_t i = 0; i < window->out_count; i++) {
        int64_t taps = 1, rest = i;
        for (int axis = TW_WINDOW_AXES - 1; axis >= 0; rest /= window->axes[axis--].out)
            taps *=
                counted_taps(&window->axes[axis], rest % window->axes[axis].out, counts_padding);
        shares[i] = 1 / (double)tw_max(taps, 1);
    }
}

/* Takes the maximum when there are no shares. */
TW_HOT static void pool_plane(const tw_window *window, const tw_span *span, const double *shares,
                              const float *x, float *y)
{
    int64_t width = window->axes[2].out, stride = window->axes[2].stride;
    for (int64_t i = 0; i < window->out_count; i++)
        y[i] = shares ? 0 : -INFINITY;
    for (float *row = y; row < y + window->out_count; row += width) {
        for (int64_t tap = 0; tap < window->taps; tap++, span++) {
            int64_t at = span->at, end = span->end;
#pragma omp simd
            for (int64_t i = span->first; i < end; i++) {
                float next = x[at + i * stride], larger = next > row[i] ? next : row[i];
                row[i] = shares ? row[i] + next : larger;
            }
        }
    }
    for (int64_t i = 0; shares && i < window->out_count; i++)
        y[i] *= (float)shares[i];
}

static tw_status eval_floats(const tw_node *node, const void *const *in, void *const *out,
                             tw_error *err)
{
    tw_window window = tw_window_of(node);
    bool averages = tw_node_is(node, "AveragePool");
    tw_span *spans = tw_window_spans(&window);
    double *shares = averages ? malloc(window.out_count * sizeof *shares) : NULL;
    bool has_memory = spans && (shares || !averages);
    int64_t planes = has_memory ? tw_dims_product(&node->in[0]->shape, 0, 2) : 0;
    if (shares)
        find_shares(node, &window, shares);
#pragma omp parallel for
    for (int64_t plane = 0; plane < planes; plane++)
        pool_plane(&window, spans, shares, (const float *)in[0] + plane * window.in_count,
                   (float *)out[0] + plane * window.out_count);
    free(shares);
    free(spans);
    return has_memory ? TW_OK : tw_out_of_memory(err);
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    return tw_eval_through_floats(eval_floats, node, in, out, err);
}

static bool is_global(const tw_window *window)
{
    for (const tw_window_axis *a = window->axes; a < window->axes + TW_WINDOW_AXES; a++)
        if (a->size != a->in || a->out != 1 || a->before != 0 || a->dilation != 1)
            return false;
    return true;
}

static tw_fx *slide(tw_lowering *l, const tw_window *window, bool sums, tw_fx *x, int32_t fill)
{
    tw_fx_builder *b = tw_lower_builder(l);
    tw_fx_window primitive = tw_window_primitive(window);
    x = tw_as_planes(l, x);
    if (is_global(window))
        return tw_fx_reduce(b, sums ? TW_FX_REDUCE_SUM : TW_FX_REDUCE_MAX, x, 1u << 2 | 1u << 3);
    return tw_fx_pool(b, sums ? TW_FX_WINDOW_SUM : TW_FX_WINDOW_MAX, x, &primitive, fill,
                      window->axes[1].out, window->axes[2].out);
}

static tw_status lower_max(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_window window = tw_window_of(node);
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *y = slide(l, &window, false, x.value, tw_fx_type_bounds(x.value->type).min);
    tw_lower_result(l, node->out[0], x,
                    tw_fx_reshape(tw_lower_builder(l), y, &node->out[0]->shape));
    return TW_OK;
}

static tw_status lower_average(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_window window = tw_window_of(node);
    double taps = (double)window.taps;
    int32_t fill;
    tw_fixed x = tw_lower_padded(l, node->in[0], 0, NULL, &fill);
    if (x.value->type == TW_FX_I32) {
        x = tw_fixed_limit(l, tw_real_center(l, tw_real_from(l, x)), INT32_MAX / taps);
        fill = 0;
    }
    tw_fixed sums = {slide(l, &window, true, x.value, fill),
                     x.scale,
                     x.offset * taps,
                     {x.range.min * taps, x.range.max * taps}};
    double *shares = tw_lower_alloc(l, window.out_count, sizeof *shares);
    find_shares(node, &window, shares);
    tw_shape plane = {2, {window.axes[1].out, window.axes[2].out}};
    tw_real y = tw_real_scale(l, tw_real_from(l, sums), tw_numbers_new(l, &plane, shares));
    return tw_lower_finish_reshaped(l, node, tw_real_within(y, x.range));
}

const tw_op tw_ops_pool[] = {
    {"MaxPool", NULL, TW_ROLE_SELECTION, 1, 1, infer, eval, lower_max, .expand = tw_expand_pool,
     .traits = TW_OP_RESAMPLES | TW_OP_TRAINING_OUTPUTS},
    {"AveragePool", NULL, TW_ROLE_AVERAGE, 1, 1, infer, eval, lower_average,
     .expand = tw_expand_pool, .traits = TW_OP_RESAMPLES},
    {0},
};
