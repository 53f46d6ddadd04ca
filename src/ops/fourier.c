/* DFT and STFT, as products with a table of waves; and the windows and mel weights beside them. */
#include "ops/rewrites.h"

#include <math.h>

/* The table grows with the square of this. */
enum { LONGEST_TRANSFORM = 4096 };

/* A number has one part if it is real, and two if it is complex. */
typedef struct transform {
    int64_t length, inputs, input_parts, outputs, output_parts;
    bool is_inverse;
    const tw_tensor *window; /* may be NULL */
} transform;

static tw_status check_transform(const transform *t, tw_error *err)
{
    TW_REQUIRE(t->input_parts == 1 || t->input_parts == 2,
               "its last axis must have one part, or two for complex numbers");
    TW_REQUIRE(t->length > 0 && t->inputs > 0, "its length must be above 0");
    TW_SUPPORT(t->length <= LONGEST_TRANSFORM, "it is longer than the limit of %d samples",
               LONGEST_TRANSFORM);
    return TW_OK;
}

static double gain_of(const transform *t, int64_t input)
{
    double gain = t->window ? tw_element(t->window->dtype, t->window->data, input) : 1;
    /* Of a real signal's spectrum, each bin but the ends stands for its mirror image too. */
    if (t->output_parts == 1 && input > 0 && 2 * input < t->length)
        gain *= 2;
    return t->is_inverse ? gain / (double)t->length : gain;
}

/* [outputs * their parts, inputs, their parts] */
static tw_status make_waves(tw_steps *s, const transform *t, tw_tensor **out, tw_error *err)
{
    tw_shape shape = TW_DIMS(t->outputs * t->output_parts, t->inputs, t->input_parts);
    TW_TRY(tw_step_table(s, TW_FLOAT, shape, out, err));
    float *next = (*out)->data;
    double turn = (t->is_inverse ? 2 : -2) * M_PI / (double)t->length;
    for (int64_t row = 0; row < shape.dims[0]; row++) {
        int64_t output = row / t->output_parts, part = row % t->output_parts;
        for (int64_t input = 0; input < t->inputs; input++) {
            double angle = turn * (double)(output * input % t->length), gain = gain_of(t, input);
            *next++ = (float)(gain * (part ? sin(angle) : cos(angle)));
            if (t->input_parts == 2)
                *next++ = (float)(gain * (part ? cos(angle) : -sin(angle)));
        }
    }
    return TW_OK;
}

static tw_status expand_dft(tw_steps *s, tw_error *err)
{
    enum { AXIS_AS_INPUT_OPSET = 20 };
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *waves;
    double named = (double)tw_attr_int(node, "axis", 1), length;
    int rank = x->shape.rank, axis;
    if (node->opset >= AXIS_AS_INPUT_OPSET)
        TW_TRY(tw_read_number(node, 2, "axis", -2, &named, err));
    TW_TRY(tw_resolve_axis((int64_t)named, rank, &axis, err));
    TW_REQUIRE(axis < rank - 1, "its axis is that of the numbers' parts");
    bool is_inverse = tw_attr_int(node, "inverse", 0), is_halved = tw_attr_int(node, "onesided", 0);
    bool gives_reals = is_inverse && is_halved;
    int64_t given = x->shape.dims[axis];
    TW_TRY(tw_read_number(node, 1, "length", (double)(gives_reals ? 2 * given - 2 : given), &length,
                          err));
    int64_t count = (int64_t)length, half = count / 2 + 1;
    transform t = {count,
                   tw_min(given, gives_reals ? half : count),
                   x->shape.dims[rank - 1],
                   is_halved && !is_inverse ? half : count,
                   gives_reals ? 1 : 2,
                   is_inverse,
                   NULL};
    TW_TRY(check_transform(&t, err));
    TW_TRY(make_waves(s, &t, &waves, err));

    x = tw_step_move_axis(s, tw_step_slice(s, x, axis, 0, t.inputs), axis, -2);
    tw_shape shape = x->shape;
    shape.dims[rank - 2] = t.outputs;
    shape.dims[rank - 1] = t.output_parts;
    int64_t depth = t.inputs * t.input_parts;
    waves = tw_step_move_axis(s, tw_step_reshape(s, waves, TW_DIMS(-1, depth)), 0, 1);
    tw_tensor *y = tw_step_binary(s, "MatMul", tw_step_reshape(s, x, TW_DIMS(-1, depth)), waves);
    return tw_steps_give(s, 0, tw_step_move_axis(s, tw_step_reshape(s, y, shape), -2, axis));
}

/* Each bin is a filter, which a convolution steps over the signal. */
static tw_status expand_stft(tw_steps *s, tw_error *err)
{
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    const tw_node *node = s->node;
    tw_tensor *x = node->in[SIGNAL], *window = tw_node_input(node, WINDOW), *waves;
    if (x->shape.rank == 2)
        x = tw_step_unsqueeze(s, x, -1);
    TW_REQUIRE(x->shape.rank == 3, "its signal must have rank 3");
    double step, length;
    TW_TRY(tw_read_number(node, STEP, "step", 1, &step, err));
    TW_TRY(tw_require_constant(node, WINDOW, "window", err));
    int64_t count = window ? tw_shape_count(&window->shape) : x->shape.dims[1];
    TW_TRY(tw_read_number(node, LENGTH, "length", (double)count, &length, err));
    TW_REQUIRE(!window || length == (double)count, "its window is not of its frames' length");
    count = (int64_t)length;
    int64_t bins = tw_attr_int(node, "onesided", 1) ? count / 2 + 1 : count;
    transform t = {count, count, x->shape.dims[2], bins, 2, false, window};
    TW_TRY(check_transform(&t, err));
    TW_TRY(make_waves(s, &t, &waves, err));
    tw_tensor *channels = tw_step_move_axis(s, x, 2, 1);
    tw_tensor *y = tw_step(s, "Conv", TW_IN(channels, tw_step_move_axis(s, waves, 2, 1)),
                           TW_ATTRS(TW_INTS("strides", (int64_t)step)));
    y = tw_step_move_axis(s, y, 2, 1);
    return tw_steps_give(s, 0, tw_step_reshape(s, y, TW_DIMS(x->shape.dims[0], -1, bins, 2)));
}

static tw_status give_in_own_type(tw_steps *s, tw_tensor *table, tw_error *err)
{
    tw_dtype dtype;
    TW_TRY(tw_read_dtype(s->node, "output_datatype", TW_FLOAT, &dtype, err));
    return tw_steps_give(s, 0, tw_dtype_is_real(dtype) ? table : tw_step_cast(s, table, dtype));
}

/* A sum of cosines. The row's `detail` has the weights of none, one and two turns. */
static tw_status expand_window(tw_steps *s, tw_error *err)
{
    enum { HAMMING_WEIGHTS_OPSET = 29 };
    const tw_node *node = s->node;
    const double *weights = node->op->detail;
    double size, level = weights[0], swing = weights[1];
    if (tw_node_is(node, "HammingWindow") && node->opset >= HAMMING_WEIGHTS_OPSET) {
        level = tw_attr_float(node, "alpha", 0.54f);
        swing = tw_attr_float(node, "beta", 0.46f);
    }
    tw_tensor *table;
    TW_TRY(tw_read_number(node, 0, "size", 0, &size, err));
    TW_TRY(tw_step_table(s, TW_FLOAT, TW_DIMS((int64_t)size), &table, err));
    double turn = 2 * M_PI / fmax(tw_attr_int(node, "periodic", 1) ? size : size - 1, 1);
    for (int64_t i = 0; i < table->shape.dims[0]; i++)
        ((float *)table->data)[i] =
            (float)(level - swing * cos(turn * (double)i) + weights[2] * cos(2 * turn * (double)i));
    return give_in_own_type(s, table, err);
}

static double mel_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double hertz_of(double mel)
{
    return 700 * (pow(10, mel / 2595) - 1);
}

/* A triangle for each band, from the bin of the band before to that of the band after. */
static tw_status expand_mel_weights(tw_steps *s, tw_error *err)
{
    enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, COUNT };
    static const char *const names[COUNT] = {"number of bands", "length", "sample rate",
                                             "lower edge", "upper edge"};
    double given[COUNT];
    for (int i = 0; i < COUNT; i++)
        TW_TRY(tw_read_number(s->node, i, names[i], 0, &given[i], err));
    int64_t bands = (int64_t)given[BANDS], bins = (int64_t)given[LENGTH] / 2 + 1;
    tw_tensor *table;
    TW_TRY(tw_step_table(s, TW_FLOAT, TW_DIMS(bins, bands), &table, err));
    double lowest = mel_of(given[LOWEST]),
           step = (mel_of(given[HIGHEST]) - lowest) / (given[BANDS] + 2);
    for (int64_t band = 0; band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++)
            corners[i] = floor((given[LENGTH] + 1) * hertz_of(lowest + step * (double)(band + i)) /
                               given[RATE]);
        for (int64_t bin = 0; bin < bins; bin++) {
            double from_peak = (double)bin - corners[1];
            double foot = corners[from_peak < 0 ? 0 : 2] - corners[1];
            double height = from_peak == 0 ? 1 : foot == 0 ? 0 : 1 - from_peak / foot;
            ((float *)table->data)[bin * bands + band] = (float)fmax(height, 0);
        }
    }
    return give_in_own_type(s, table, err);
}

#define WINDOW(name, ...)                                                          \
    {                                                                              \
        name, TW_REWRITTEN(1, 1, expand_window), .traits = TW_OP_GIVES_OTHER_TYPE, \
            .detail = (const double[])                                             \
        {                                                                          \
            __VA_ARGS__                                                            \
        }                                                                          \
    }

const tw_op tw_ops_fourier[] = {
    {"DFT", TW_REWRITTEN(1, 3, expand_dft)},
    {"STFT", TW_REWRITTEN(2, 4, expand_stft)},
    WINDOW("HannWindow", 0.5, 0.5, 0),
    WINDOW("HammingWindow", 25.0 / 46, 21.0 / 46, 0),
    WINDOW("BlackmanWindow", 0.42, 0.5, 0.08),
    {"MelWeightMatrix", TW_REWRITTEN(5, 5, expand_mel_weights), .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};
