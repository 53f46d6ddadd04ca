/* Conv and ConvTranspose. */
#include "lower/contract.h"
#include "ops/depthwise.h"
#include "ops/rewrites.h"
#include "ops/winograd.h"

#include <stdlib.h>

/* The columns of one matrix product: enough to pay for packing the weights, and few enough to
 * cache. */
enum { TILE_COLUMNS = 1024 };

typedef struct convolution {
    tw_window window;
    int64_t batch, groups, inputs, outputs; /* channels of one group */
    const tw_span *spans;
} convolution;

static convolution convolution_of(const tw_node *node)
{
    int64_t groups = tw_attr_int(node, "group", 1);
    const int64_t *in = node->in[0]->shape.dims, *out = node->out[0]->shape.dims;
    return (convolution){tw_window_of(node), in[0], groups, in[1] / groups, out[1] / groups, NULL};
}

static tw_status infer(tw_node *node, tw_error *err)
{
    tw_window window;
    TW_TRY(tw_require_floats(node, err));
    TW_TRY(tw_read_window(node, &window, err));
    const tw_shape *x = &node->in[0]->shape, *w = &node->in[1]->shape;
    int64_t groups = tw_attr_int(node, "group", 1);
    bool is_transposed = tw_node_is(node, "ConvTranspose");
    TW_REQUIRE(groups >= 1 && groups <= w->dims[0] && w->dims[0] % groups == 0 &&
                   x->dims[1] == (is_transposed ? w->dims[0] : w->dims[1] * groups),
               "weights of %s in %" PRId64 " groups do not suit an input of %s",
               tw_shape_format(w).text, groups, tw_shape_format(x).text);
    int64_t channels = is_transposed ? w->dims[1] * groups : w->dims[0];
    const tw_tensor *bias = tw_node_input(node, 2);
    TW_REQUIRE(!bias || tw_shape_equal(&bias->shape, &(tw_shape){1, {channels}}),
               "its bias is %s, for %" PRId64 " channels", tw_shape_format(&bias->shape).text,
               channels);
    tw_shape shape = tw_window_result(node, &window, channels);
    return tw_give(node, TW_FLOAT, &shape);
}

static int64_t macs(const tw_node *node)
{
    const tw_shape *w = &node->in[1]->shape;
    const tw_tensor *stepped = tw_node_is(node, "Conv") ? node->out[0] : node->in[0];
    return tw_shape_count(&stepped->shape) * tw_dims_product(w, 1, w->rank);
}

static void fill_with_bias(float *y, const float *bias, int64_t channels, int64_t stride,
                           int64_t length)
{
    for (int64_t channel = 0; channel < channels; channel++) {
        float value = bias ? bias[channel] : 0, *row = y + channel * stride;
#pragma omp simd
        for (int64_t i = 0; i < length; i++)
            row[i] = value;
    }
}

/* Vectors can do this only where `stride` is a constant. */
static inline void gather_every(int64_t stride, const float *x, tw_span span, float *y)
{
#pragma omp simd
    for (int64_t i = span.first; i < span.end; i++)
        y[i] = x[span.at + i * stride];
}

/* What each tap of each channel reads for some rows of results, as a matrix. */
TW_HOT static void gather_taps(const convolution *c, const float *x, int64_t first_row,
                               int64_t rows, float *matrix)
{
    int64_t width = c->window.axes[2].out, stride = c->window.axes[2].stride, taps = c->window.taps;
    for (int64_t channel = 0; channel < c->inputs; channel++, x += c->window.in_count) {
        for (int64_t tap = 0; tap < taps; tap++) {
            memset(matrix, 0, rows * width * sizeof *matrix);
            for (int64_t row = first_row; row < first_row + rows; row++, matrix += width) {
                tw_span span = c->spans[row * taps + tap];
                if (stride == 1)
                    memcpy(matrix + span.first, x + (span.at + span.first),
                           (span.end - span.first) * sizeof *x);
                else if (stride == 2)
                    gather_every(2, x, span, matrix);
                else
                    gather_every(stride, x, span, matrix);
            }
        }
    }
}

static bool is_pointwise(const tw_window *window)
{
    for (int i = 0; i < TW_WINDOW_AXES; i++)
        if (window->axes[i].stride != 1 || window->axes[i].in != window->axes[i].out)
            return false;
    return window->taps == 1;
}

/* Some rows of one group of one image. False when memory runs out. */
static bool convolve_rows(const convolution *c, const float *x, const float *weights,
                          const float *bias, int64_t first_row, int64_t rows, float *y)
{
    int64_t width = c->window.axes[2].out, depth = c->inputs * c->window.taps;
    y += first_row * width;
    fill_with_bias(y, bias, c->outputs, c->window.out_count, rows * width);
    tw_matrix columns = {x + first_row * width, c->window.in_count, false};
    float *gathered = NULL;
    if (!is_pointwise(&c->window)) {
        if (!(gathered = malloc((depth * rows * width + 1) * sizeof *gathered)))
            return false;
        gather_taps(c, x, first_row, rows, gathered);
        columns = (tw_matrix){gathered, rows * width, false};
    }
    tw_multiply_matrices(c->outputs, rows * width, depth, 1, (tw_matrix){weights, depth, false},
                         columns, 1, y, c->window.out_count);
    free(gathered);
    return true;
}

static tw_status eval_conv(const tw_node *node, const void *const *in, void *const *out,
                           tw_error *err)
{
    convolution c = convolution_of(node);
    const float *x = in[0], *weights = in[1], *bias = tw_node_input(node, 2) ? in[2] : NULL;
    if (c.inputs == 1 && c.outputs == 1 && tw_suits_depthwise(&c.window))
        return tw_eval_depthwise(&c.window, c.batch, c.groups, x, weights, bias, out[0])
                   ? TW_OK
                   : tw_out_of_memory(err);
    if (c.groups == 1 && tw_suits_winograd(&c.window, c.inputs, c.outputs)) {
        for (int64_t i = 0; i < c.batch; i++)
            if (!tw_eval_winograd(&c.window, c.inputs, c.outputs,
                                  x + i * c.inputs * c.window.in_count, weights, bias,
                                  (float *)out[0] + i * c.outputs * c.window.out_count))
                return tw_out_of_memory(err);
        return TW_OK;
    }
    tw_span *spans = tw_window_spans(&c.window);
    if (!(c.spans = spans))
        return tw_out_of_memory(err);
    int64_t rows = c.window.axes[0].out * c.window.axes[1].out;
    int64_t tile_rows = tw_ceil_div(rows, tw_ceil_div(c.window.out_count, TILE_COLUMNS));
    int64_t tiles = tw_ceil_div(rows, tile_rows);
    bool done = true;
#pragma omp parallel for reduction(&& : done)
    for (int64_t task = 0; task < c.batch * c.groups * tiles; task++) {
        int64_t part = task / tiles, first = part % c.groups * c.outputs;
        int64_t row = task % tiles * tile_rows;
        done = convolve_rows(&c, x + part * c.inputs * c.window.in_count,
                             weights + first * c.inputs * c.window.taps, bias ? bias + first : NULL,
                             row, tw_min(tile_rows, rows - row),
                             (float *)out[0] + part * c.outputs * c.window.out_count) &&
               done;
    }
    free(spans);
    return done ? TW_OK : tw_out_of_memory(err);
}

/* The reverse of gather_taps, for one channel: adds each tap's products where it would read. */
static void scatter_taps(const convolution *c, const float *products, float *y)
{
    int64_t width = c->window.axes[2].out, stride = c->window.axes[2].stride, taps = c->window.taps;
    for (int64_t tap = 0; tap < taps; tap++) {
        for (int64_t row = 0; row * width < c->window.out_count; row++, products += width) {
            tw_span span = c->spans[row * taps + tap];
            for (int64_t i = span.first; i < span.end; i++)
                y[span.at + i * stride] += products[i];
        }
    }
}

static tw_status eval_transposed(const tw_node *node, const void *const *in, void *const *out,
                                 tw_error *err)
{
    convolution c = convolution_of(node);
    int64_t pixels = c.window.out_count, plane = c.window.in_count,
            rows = c.outputs * c.window.taps;
    const float *bias = tw_node_input(node, 2) ? in[2] : NULL;
    tw_span *spans = tw_window_spans(&c.window);
    float *products = calloc(rows * pixels + 1, sizeof *products);
    bool has_memory = (c.spans = spans) && products;
    for (int64_t part = 0; has_memory && part < c.batch * c.groups; part++) {
        int64_t group = part % c.groups;
        tw_matrix weights = {(const float *)in[1] + group * c.inputs * rows, rows, true};
        tw_matrix x = {(const float *)in[0] + part * c.inputs * pixels, pixels, false};
        float *y = (float *)out[0] + part * c.outputs * plane;
        if (pixels > 0)
            tw_multiply_matrices(rows, pixels, c.inputs, 1, weights, x, 0, products, pixels);
        fill_with_bias(y, bias ? bias + group * c.outputs : NULL, c.outputs, plane, plane);
#pragma omp parallel for
        for (int64_t channel = 0; channel < c.outputs; channel++)
            scatter_taps(&c, products + channel * c.window.taps * pixels, y + channel * plane);
    }
    free(products);
    free(spans);
    return has_memory ? TW_OK : tw_out_of_memory(err);
}

/* One number for each of the node's channels, in the order (group, phase, channel). */
static const tw_numbers *for_each_phase(tw_lowering *l, const convolution *c,
                                        const tw_numbers *numbers, int64_t phase_count)
{
    int64_t count = c->groups * phase_count * c->outputs;
    double *repeated = tw_lower_alloc(l, count, sizeof *repeated);
    for (int64_t i = 0; i < count; i++) {
        int64_t channel = i / (phase_count * c->outputs) * c->outputs + i % c->outputs;
        repeated[i] = numbers->data[channel % numbers->count];
    }
    return tw_numbers_new(l, &(tw_shape){1, {count}}, repeated);
}

static tw_real with_bias(tw_lowering *l, const tw_node *node, tw_real sums, int64_t phase_count)
{
    if (!tw_node_input(node, 2))
        return sums;
    convolution c = convolution_of(node);
    const tw_numbers *bias = for_each_phase(l, &c, tw_numbers_of(l, node->in[2]), phase_count);
    return tw_real_shift(l, sums, tw_numbers_along(l, bias, 1, 4));
}

static tw_status lower_conv(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    convolution c = convolution_of(node);
    tw_fx_window window = tw_window_primitive(&c.window);
    tw_levels levels;
    tw_fx *x = tw_as_planes(l, tw_lower_bytes(l, node->in[0], &levels));
    tw_codes codes = tw_lower_codes(l, node->in[1], 0);
    codes.shape = (tw_shape){4, {c.groups * c.outputs, c.inputs, window.size[0], window.size[1]}};
    int64_t size[] = {c.window.axes[1].out, c.window.axes[2].out};
    tw_real sums = tw_lower_convolution(l, x, &levels, &codes, &window, c.groups, size);
    return tw_lower_finish_reshaped(l, node, with_bias(l, node, sums, 1));
}

/*
 * The results of a transposed convolution that lie a stride apart use the same taps. Each such
 * phase is a channel of an ordinary convolution, which has none of the products with inserted
 * zeros.
 */
typedef struct phases {
    int64_t count, taps; /* along one axis */
    int64_t pad, size;   /* of that convolution */
    int64_t skipped;     /* results that padding cuts from the start */
} phases;

static phases phases_of(const tw_window_axis *a)
{
    int64_t taps = tw_ceil_div((a->size - 1) * a->dilation + 1, a->stride);
    int64_t first = tw_min(a->before / a->stride, taps - 1),
            skipped = a->before - first * a->stride;
    return (phases){a->stride, taps, taps - 1 - first, tw_ceil_div(skipped + a->in, a->stride),
                    skipped};
}

static tw_codes phase_codes(tw_lowering *l, const convolution *c, const tw_codes *codes,
                            const phases *p)
{
    const tw_window_axis *h = &c->window.axes[1], *w = &c->window.axes[2];
    int64_t phase_count = p[0].count * p[1].count, channels = c->groups * c->outputs * phase_count;
    tw_codes result = {.shape = {4, {channels, c->inputs, p[0].taps, p[1].taps}}};
    result.data = tw_lower_alloc(l, tw_shape_count(&result.shape), sizeof *result.data);
    const int16_t *code = codes->data;
    for (int64_t pair = 0; pair < c->groups * c->inputs * c->outputs; pair++) {
        int64_t input = pair / c->outputs, group = input / c->inputs;
        for (int64_t tap = 0; tap < c->window.taps; tap++) {
            int64_t y = tap / w->size * h->dilation, x = tap % w->size * w->dilation;
            int64_t phase = y % h->stride * w->stride + x % w->stride;
            int64_t channel = (group * phase_count + phase) * c->outputs + pair % c->outputs;
            int64_t row =
                (channel * c->inputs + input % c->inputs + 1) * p[0].taps - 1 - y / h->stride;
            result.data[(row + 1) * p[1].taps - 1 - x / w->stride] = *code++;
        }
    }
    result.scale = for_each_phase(l, c, codes->scale, phase_count);
    return result;
}

static tw_status lower_transposed(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_fx_builder *b = tw_lower_builder(l);
    convolution c = convolution_of(node);
    phases p[] = {phases_of(&c.window.axes[1]), phases_of(&c.window.axes[2])};
    int64_t channels = c.groups * c.outputs;
    tw_shape spread = {6, {channels, c.inputs, p[0].count, p[0].taps, p[1].count, p[1].taps}};
    TW_TRY(tw_check_size(&spread, err));
    tw_levels levels;
    tw_fx *x = tw_as_planes(l, tw_lower_bytes(l, node->in[0], &levels));
    tw_codes stored = tw_lower_codes(l, node->in[1], 1), codes = phase_codes(l, &c, &stored, p);
    tw_fx_window window = {{p[0].taps, p[1].taps}, {1, 1}, {1, 1}, {p[0].pad, p[1].pad}};
    tw_real sums = tw_lower_convolution(l, x, &levels, &codes, &window, c.groups,
                                        (int64_t[]){p[0].size, p[1].size});
    tw_fixed y =
        tw_lower_settle(l, with_bias(l, node, sums, p[0].count * p[1].count), node->out[0]);

    tw_shape split = {7,
                      {c.batch, c.groups, p[0].count, p[1].count, c.outputs, p[0].size, p[1].size}};
    tw_shape woven = {4, {c.batch, channels, p[0].size * p[0].count, p[1].size * p[1].count}};
    tw_shape kept = {4, {c.batch, channels, c.window.axes[1].in, c.window.axes[2].in}};
    tw_fx *value =
        tw_fx_transpose(b, tw_fx_reshape(b, y.value, &split), (int[]){0, 1, 4, 5, 2, 6, 3});
    value =
        tw_fx_slice(b, tw_fx_reshape(b, value, &woven),
                    (int64_t[]){0, 0, p[0].skipped, p[1].skipped}, (int64_t[]){1, 1, 1, 1}, &kept);
    tw_lower_result(l, node->out[0], y, tw_fx_reshape(b, value, &node->out[0]->shape));
    return TW_OK;
}

static int weight_axis(const tw_node *node)
{
    return tw_node_is(node, "ConvTranspose") ? 1 : 0;
}

const tw_op tw_ops_conv[] = {
    {"Conv", NULL, TW_ROLE_CONTRACTION, 2, 3, infer, eval_conv, lower_conv,
     .expand = tw_expand_conv, .macs = macs, .weight_axis = weight_axis, .traits = TW_OP_CONVOLVES},
    {"ConvTranspose", NULL, TW_ROLE_CONTRACTION, 2, 3, infer, eval_transposed, lower_transposed,
     .expand = tw_expand_conv, .macs = macs, .weight_axis = weight_axis, .traits = TW_OP_CONVOLVES},
    {0},
};
