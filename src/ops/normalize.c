/* The norms: batch, layer, instance, group, RMS, and local response. */
#include "ops/numeric.h"
#include "ops/rewrites.h"

/* Every norm that measures its input does so over rows: runs of `length` elements. */
typedef struct norm {
    int axis; /* where a row starts */
    int64_t length;
    bool centers;
    bool is_per_channel; /* its scale and bias lie along axis 1, and do not broadcast as they are */
} norm;

static tw_status read_norm(const tw_node *node, norm *n, tw_error *err)
{
    const tw_shape *x = &node->in[0]->shape;
    bool is_rms = tw_node_is(node, "RMSNormalization"),
         is_group = tw_node_is(node, "GroupNormalization");
    *n = (norm){is_group ? 1 : 2, 1, !is_rms, !is_rms && !tw_node_is(node, "LayerNormalization")};
    if (n->is_per_channel)
        TW_REQUIRE(x->rank >= 2, "its input has no channels");
    else
        TW_TRY(tw_read_axis(node, -1, &n->axis, err));
    int64_t groups = is_group ? tw_attr_int(node, "num_groups", 0) : 1;
    TW_REQUIRE(groups > 0 && (!is_group || x->dims[1] % groups == 0),
               "%" PRId64 " groups do not divide its channels", groups);
    n->length = tw_dims_product(x, n->axis, x->rank) / groups;
    for (int i = 1; i < node->in_count; i++) {
        const tw_shape *own = node->in[i] ? &node->in[i]->shape : NULL;
        /* Before opset 21, GroupNormalization has a scale and a bias for each group. */
        tw_shape vector = {1, {is_group && node->opset < 21 ? groups : x->dims[1]}};
        TW_REQUIRE(!own ||
                       (n->is_per_channel ? tw_shape_equal(own, &vector) : tw_fits_into(own, x)),
                   "its input '%s' is %s, which does not suit %s", node->in[i]->name,
                   tw_shape_format(own).text, tw_shape_format(x).text);
    }
    return TW_OK;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    norm n;
    TW_TRY(tw_require_floats(node, err));
    TW_TRY(read_norm(node, &n, err));
    if (tw_attr_int(node, "training_mode", 0))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it is in training mode");
    tw_shape statistics = node->in[0]->shape;
    for (int i = n.axis; i < statistics.rank; i++)
        statistics.dims[i] = 1;
    for (int i = 1; i < tw_min(node->out_count, 3); i++) {
        if (node->out[i] && tw_node_is(node, "LayerNormalization")) {
            node->out[i]->dtype = TW_FLOAT;
            node->out[i]->shape = statistics;
        }
    }
    return tw_give(node, TW_FLOAT, &node->in[0]->shape);
}

static float epsilon_of(const tw_node *node)
{
    return tw_attr_float(node, "epsilon", 1e-5f);
}

/* Also gives the row's mean, and the inverse of its deviation. */
TW_HOT static void standardize(const float *x, int64_t length, bool centers, float epsilon,
                               float *y, float *statistics)
{
    double sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t i = 0; i < length; i++)
        sum += x[i];
    float mean = centers ? (float)(sum / (double)length) : 0;
#pragma omp simd reduction(+ : squares) simdlen(8)
    for (int64_t i = 0; i < length; i++)
        squares += (double)(x[i] - mean) * (x[i] - mean);
    float inverse = (float)(1 / sqrt(squares / (double)length + epsilon));
#pragma omp simd
    for (int64_t i = 0; i < length; i++)
        y[i] = (x[i] - mean) * inverse;
    statistics[0] = mean;
    statistics[1] = inverse;
}

TW_HOT static void scale_run(const float *x, const float *scale, int scale_step, const float *bias,
                             int bias_step, int64_t count, float *y)
{
    if (scale_step && bias_step) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            y[i] = x[i] * scale[i] + bias[i];
    } else if (!scale_step && !bias_step) {
        float factor = *scale, addend = *bias;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            y[i] = x[i] * factor + addend;
    } else {
        for (int64_t i = 0; i < count; i++)
            y[i] = x[i] * scale[i * scale_step] + bias[i * bias_step];
    }
}

/* The input's shape as it meets the scale and the bias. */
static tw_shape weighted_shape(const tw_node *node, const norm *n)
{
    const tw_shape *x = &node->in[0]->shape;
    if (!n->is_per_channel)
        return *x;
    int64_t channels = node->in[1]->shape.dims[0];
    return (tw_shape){3, {x->dims[0], channels, tw_dims_product(x, 1, x->rank) / channels}};
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    norm n;
    TW_TRY(read_norm(node, &n, err));
    if (n.length == 0)
        return tw_fail(err, TW_ERROR_INPUT, "its rows are empty");
    float *y = out[0], epsilon = epsilon_of(node);
    int64_t rows = tw_shape_count(&node->in[0]->shape) / n.length;
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        float statistics[2];
        standardize((const float *)in[0] + row * n.length, n.length, n.centers, epsilon,
                    y + row * n.length, statistics);
        for (int i = 1; i < tw_min(node->out_count, 3); i++)
            if (node->out[i])
                ((float *)out[i])[row] = statistics[i - 1];
    }
    const tw_tensor *bias = tw_node_input(node, 2);
    const float *biases = bias ? in[2] : &(const float){0};
    tw_shape shape = weighted_shape(node, &n);
    tw_shape shapes[] = {node->in[1]->shape, bias ? bias->shape : (tw_shape){0}};
    if (n.is_per_channel)
        shapes[0] = shapes[1] = (tw_shape){2, {shape.dims[1], 1}};
    tw_runs runs = tw_runs_plan(&shape, (const tw_shape *[]){&shapes[0], &shapes[1]}, 2);
    for (int64_t run = 0; run < runs.count; run++, y += runs.length)
        scale_run(y, (const float *)in[1] + tw_runs_start(&runs, 0, run), runs.step[0],
                  biases + tw_runs_start(&runs, 1, run), runs.step[1], runs.length, y);
    return TW_OK;
}

static tw_status eval_batch(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    (void)err;
    const tw_shape *shape = &node->in[0]->shape;
    const float *scale = in[1], *bias = in[2], *mean = in[3], *variance = in[4];
    int64_t length = tw_dims_product(shape, 2, shape->rank);
    float epsilon = epsilon_of(node);
    for (int64_t plane = 0; plane < tw_dims_product(shape, 0, 2); plane++) {
        int64_t c = plane % shape->dims[1];
        float factor = scale[c] / sqrtf(variance[c] + epsilon), addend = bias[c] - mean[c] * factor;
        scale_run((const float *)in[0] + plane * length, &factor, 0, &addend, 0, length,
                  (float *)out[0] + plane * length);
    }
    return TW_OK;
}

/* A constant for each channel, or for each group of them, in a shape that broadcasts. */
static const tw_numbers *per_channel(tw_lowering *l, const tw_node *node, int index)
{
    const tw_shape *x = &node->in[0]->shape;
    const tw_numbers *stored = tw_numbers_of(l, node->in[index]);
    double *values = tw_lower_alloc(l, x->dims[1], sizeof *values);
    for (int64_t i = 0; i < x->dims[1]; i++)
        values[i] = stored->data[i / (x->dims[1] / stored->count)];
    return tw_numbers_along(l, tw_numbers_new(l, &(tw_shape){1, {x->dims[1]}}, values), 1, x->rank);
}

static const char *refuse_batch(const tw_node *node)
{
    const tw_tensor *variances = node->in[4];
    for (int64_t i = 0; variances->data && i < tw_shape_count(&variances->shape); i++)
        if (!(((const float *)variances->data)[i] + epsilon_of(node) > 0))
            return "a variance is not above 0";
    return NULL;
}

static tw_status lower_batch(tw_lowering *l, const tw_node *node, tw_error *err)
{
    const tw_numbers *variance =
        tw_numbers_add(l, per_channel(l, node, 4), tw_number(l, epsilon_of(node)));
    TW_REQUIRE(variance->min > 0, "a variance is not above 0");
    const tw_numbers *factor =
        tw_numbers_divide(l, per_channel(l, node, 1), tw_numbers_map(l, sqrt, variance));
    const tw_numbers *addend = tw_numbers_subtract(
        l, per_channel(l, node, 2), tw_numbers_multiply(l, per_channel(l, node, 3), factor));
    return tw_lower_finish(
        l, node, tw_real_shift(l, tw_real_scale(l, tw_lower_real(l, node->in[0]), factor), addend));
}

static tw_real weight(tw_lowering *l, const tw_node *node, const norm *n, int index)
{
    return n->is_per_channel ? tw_real_constant(per_channel(l, node, index))
                             : tw_lower_real(l, node->in[index]);
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_shape *shape = &node->in[0]->shape;
    norm n;
    TW_TRY(read_norm(node, &n, err));
    tw_real input = tw_lower_real(l, node->in[0]);
    tw_fixed x = n.centers ? tw_real_flatten(l, input) : tw_real_center(l, input);
    unsigned axes = ((1u << shape->rank) - 1) >> n.axis << n.axis;
    bool is_grouped = tw_node_is(node, "GroupNormalization");
    if (is_grouped) {
        int64_t groups = tw_attr_int(node, "num_groups", 1), channels = shape->dims[1] / groups;
        tw_shape split = {4, {shape->dims[0], groups, channels, n.length / channels}};
        x.value = tw_lower_checked(l, tw_fx_reshape(b, x.value, &split));
        axes = 1u << 2 | 1u << 3;
    }
    tw_real y = tw_real_standardize(l, n.centers ? tw_fixed_deviations(l, x, axes) : x, axes,
                                    epsilon_of(node));
    if (is_grouped) {
        x = tw_real_flatten(l, y);
        x.value = tw_fx_reshape(b, x.value, shape);
        y = tw_real_from(l, x);
    }
    y = tw_real_multiply(l, y, weight(l, node, &n, 1));
    return tw_lower_finish(l, node,
                           tw_node_input(node, 2) ? tw_real_add(l, y, weight(l, node, &n, 2)) : y);
}

/* Local response: x * (bias + alpha * the mean square of `size` channels around x)^-beta. */
typedef struct response {
    int64_t size, before;
    double alpha, beta, bias;
    tw_shape planes; /* [N,1,C,the rest] */
} response;

static response response_of(const tw_node *node)
{
    const tw_shape *x = &node->in[0]->shape;
    int64_t size = tw_attr_int(node, "size", 0);
    return (response){size,
                      (size - 1) / 2,
                      tw_attr_float(node, "alpha", 1e-4f),
                      tw_attr_float(node, "beta", 0.75f),
                      tw_attr_float(node, "bias", 1),
                      {4, {x->dims[0], 1, x->dims[1], tw_dims_product(x, 2, x->rank)}}};
}

static tw_status infer_response(tw_node *node, tw_error *err)
{
    int64_t size = tw_attr_int(node, "size", 0);
    TW_TRY(tw_require_floats(node, err));
    TW_REQUIRE(node->in[0]->shape.rank >= 2, "its input has no channels");
    TW_REQUIRE(size > 0 && size <= INT16_MAX, "its size is missing or out of range");
    return tw_give(node, TW_FLOAT, &node->in[0]->shape);
}

static tw_status eval_response(const tw_node *node, const void *const *in, void *const *out,
                               tw_error *err)
{
    (void)err;
    response r = response_of(node);
    int64_t channels = r.planes.dims[2], length = r.planes.dims[3];
#pragma omp parallel for
    for (int64_t plane = 0; plane < r.planes.dims[0] * channels; plane++) {
        const float *x = (const float *)in[0] + plane * length;
        int64_t c = plane % channels;
        for (int64_t i = 0; i < length; i++) {
            float squares = 0;
            for (int64_t k = -tw_min(r.before, c); k < tw_min(r.size - r.before, channels - c); k++)
                squares += x[k * length + i] * x[k * length + i];
            ((float *)out[0])[plane * length + i] =
                x[i] * powf((float)(r.bias + r.alpha / (double)r.size * squares), (float)-r.beta);
        }
    }
    return TW_OK;
}

static tw_status lower_response(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx_builder *b = tw_lower_builder(l);
    response r = response_of(node);
    tw_real x = tw_real_from(l, tw_real_center(l, tw_lower_real(l, node->in[0])));
    tw_fixed sums =
        tw_fixed_limit(l, tw_real_center(l, tw_real_multiply(l, x, x)), INT32_MAX / (double)r.size);
    tw_fx_window window = {{r.size, 1}, {1, 1}, {1, 1}, {r.before, 0}};
    sums.value = tw_fx_pool(b, TW_FX_WINDOW_SUM, tw_fx_reshape(b, sums.value, &r.planes), &window,
                            0, r.planes.dims[2], r.planes.dims[3]);
    sums.value = tw_fx_reshape(b, sums.value, &node->in[0]->shape);
    sums.range = (tw_range){0, sums.range.max * (double)r.size};
    tw_real base = tw_real_affine(l, tw_real_from(l, sums), r.alpha / (double)r.size, r.bias);
    if (pow(base.range.max / base.range.min, r.beta) > 1 << TW_WIDE_BITS / 2)
        return tw_lower_finish(
            l, node, tw_real_divide(l, x, tw_real_power(l, base, r.beta, NULL), node->out[0]));
    tw_real exponent = tw_real_affine(l, tw_real_log2(l, tw_real_center(l, base)), -r.beta, 0);
    tw_real factor = tw_real_exp2_up_to(l, exponent, exp2(exponent.range.max));
    return tw_lower_finish(l, node, tw_real_multiply(l, x, factor));
}

const tw_op tw_ops_normalize[] = {
    {"BatchNormalization", NULL, TW_ROLE_ARITHMETIC, 5, 5, infer, eval_batch, lower_batch,
     refuse_batch, .expand = tw_expand_batch_norm},
    {"LayerNormalization", NULL, TW_ROLE_NORMALIZATION, 2, 3, infer, eval, lower,
     .expand = tw_expand_layer_norm, .traits = TW_OP_TRAINING_OUTPUTS},
    {"RMSNormalization", NULL, TW_ROLE_NORMALIZATION, 2, 2, infer, eval, .lower = lower},
    {"InstanceNormalization", NULL, TW_ROLE_NORMALIZATION, 3, 3, infer, eval, lower,
     .expand = tw_expand_channel_norm},
    {"GroupNormalization", NULL, TW_ROLE_NORMALIZATION, 3, 3, infer, eval, lower,
     .expand = tw_expand_channel_norm},
    {"LRN", NULL, TW_ROLE_NORMALIZATION, 1, 1, infer_response, eval_response,
     .lower = lower_response},
    {0},
};
