/* Pad, in every mode. Pads below zero crop first; what is left is then padded. */
#include "lower/real.h"
#include "ops/moving.h"
#include "ops/rewrites.h"

#include <string.h>

typedef enum pad_mode { CONSTANT, EDGE, REFLECT, WRAP } pad_mode;

/* Along one axis: `kept` elements from `first` on, which follow `before` padded ones. */
typedef struct extent {
    int64_t first, kept, before;
} extent;

typedef struct padding {
    pad_mode mode;
    tw_shape shape;
    extent axes[TW_MAX_RANK];
} padding;

static tw_status pad_axis(padding *p, int axis, int64_t before, int64_t after, tw_error *err)
{
    int64_t dim = p->shape.dims[axis];
    TW_REQUIRE(tw_min(before, after) >= -TW_MAX_ELEMENTS &&
                   tw_max(before, after) <= TW_MAX_ELEMENTS,
               "pads %" PRId64 " and %" PRId64 " do not fit axis %d", before, after, axis);
    extent *e = &p->axes[axis];
    *e =
        (extent){tw_max(-before, 0), dim + tw_min(before, 0) + tw_min(after, 0), tw_max(before, 0)};
    p->shape.dims[axis] = dim + before + after;
    TW_REQUIRE(e->kept > 0 || p->mode == CONSTANT || p->shape.dims[axis] == 0,
               "axis %d has nothing to pad with", axis);
    return TW_OK;
}

static tw_status plan(const tw_node *node, padding *p, tw_error *err)
{
    *p = (padding){.shape = node->in[0]->shape};
    tw_int_list pads, axes;
    unsigned mask;
    int mode;
    TW_TRY(tw_read_choice(node, "mode", TW_CHOICES("constant", "edge", "reflect", "wrap"), &mode,
                          err));
    p->mode = mode;
    TW_TRY(tw_read_int_list(node, 1, "list of pads", &pads, err));
    TW_TRY(tw_read_int_list(node, 3, "list of axes", &axes, err));
    for (int i = 0; i < p->shape.rank; i++) {
        p->axes[i].kept = p->shape.dims[i];
        if (!tw_node_input(node, 3))
            axes.at[axes.count++] = i;
    }
    TW_TRY(tw_resolve_axes(&axes, p->shape.rank, &mask, err));
    TW_REQUIRE(pads.count == 2 * axes.count, "it has %d pads for %d axes", pads.count, axes.count);
    for (int i = 0; i < axes.count; i++)
        TW_TRY(pad_axis(p, (int)axes.at[i], pads.at[i], pads.at[axes.count + i], err));
    return TW_OK;
}

static const tw_tensor *fill_of(const tw_node *node)
{
    const tw_tensor *fill = tw_node_input(node, 2);
    return fill && tw_shape_count(&fill->shape) ? fill : NULL;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    padding p;
    TW_TRY(plan(node, &p, err));
    TW_REQUIRE(!fill_of(node) || fill_of(node)->dtype == node->in[0]->dtype,
               "its value and its input differ in type");
    return tw_give(node, node->in[0]->dtype, &p.shape);
}

/* The input's position for position `at` of the result, or -1 for the constant. */
static int64_t source_of(pad_mode mode, const extent *e, int64_t at)
{
    at -= e->before;
    if (at >= 0 && at < e->kept)
        return e->first + at;
    if (mode == CONSTANT)
        return -1;
    if (mode == EDGE || e->kept == 1)
        return e->first + (at < 0 ? 0 : e->kept - 1);
    int64_t period = mode == WRAP ? e->kept : 2 * (e->kept - 1);
    at = (at % period + period) % period;
    return e->first + (at < e->kept ? at : period - at);
}

typedef struct pad_copier {
    padding padding;
    int64_t strides[TW_MAX_RANK];
    size_t size;
    const void *fill;
    char *to;
} pad_copier;

/* A NULL `from` is padding. */
static void copy_padded(pad_copier *c, int axis, const char *from)
{
    if (axis == c->padding.shape.rank) {
        memcpy(c->to, from ? from : c->fill, c->size);
        c->to += c->size;
        return;
    }
    const extent *e = &c->padding.axes[axis];
    for (int64_t at = 0; at < c->padding.shape.dims[axis]; at++) {
        int64_t source = from ? source_of(c->padding.mode, e, at) : -1;
        const char *next = source < 0 ? NULL : from + source * c->strides[axis] * c->size;
        if (next && at == e->before && axis + 1 == c->padding.shape.rank) {
            memcpy(c->to, next, e->kept * c->size);
            c->to += e->kept * c->size;
            at += e->kept - 1;
        } else {
            copy_padded(c, axis + 1, next);
        }
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    static const int64_t zero = 0;
    pad_copier c = {.size = tw_dtype_size(node->in[0]->dtype), .to = out[0]};
    c.fill = fill_of(node) ? in[2] : &zero;
    TW_TRY(plan(node, &c.padding, err));
    tw_shape_strides(&node->in[0]->shape, c.strides);
    copy_padded(&c, 0, in[0]);
    return TW_OK;
}

/* The part of the input that negative pads leave. */
static tw_fx *cropped(tw_fx_builder *b, tw_fx *value, const padding *p)
{
    for (int i = 0; i < p->shape.rank; i++)
        value = tw_fx_run(b, value, i, p->axes[i].first, 1, p->axes[i].kept);
    return value;
}

static tw_status lower_constant(tw_lowering *l, const tw_node *node, const padding *p)
{
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_tensor *fill = fill_of(node);
    int64_t before[TW_MAX_RANK];
    for (int i = 0; i < p->shape.rank; i++)
        before[i] = p->axes[i].before;
    if (!fill || tw_lower_is_constant(l, fill)) {
        int32_t code;
        double real = fill ? tw_element(fill->dtype, tw_lower_data(l, fill), 0) : 0;
        tw_fixed x = tw_lower_padded(l, node->in[0], real, node->out[0], &code);
        return tw_lower_moved(l, node, x,
                              tw_fx_pad(b, cropped(b, x.value, p), before, &p->shape, code));
    }
    tw_fx *values[2];
    tw_fixed x =
        tw_lower_common(l, (tw_tensor *[]){node->in[0], node->in[2]}, 2, node->out[0], values);
    tw_fx *kept = tw_lower_checked(l, cropped(b, values[0], p));
    tw_fx *inside =
        tw_fx_pad(b, tw_fx_expand(b, tw_lower_word(l, 1), &kept->shape), before, &p->shape, 0);
    tw_fx *value = tw_lower_select(l, inside, tw_fx_pad(b, kept, before, &p->shape, 0),
                                   tw_fx_reshape(b, values[1], &(tw_shape){0}));
    return tw_lower_moved(l, node, x, tw_lower_retype(l, value, x.value->type));
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    padding p;
    TW_TRY(plan(node, &p, err));
    if (p.mode == CONSTANT)
        return lower_constant(l, node, &p);
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *value = x.value;
    for (int i = 0; i < p.shape.rank; i++) {
        int32_t *positions = tw_lower_alloc(l, p.shape.dims[i], sizeof *positions);
        for (int64_t at = 0; at < p.shape.dims[i]; at++)
            positions[at] = (int32_t)source_of(p.mode, &p.axes[i], at);
        value = tw_fx_pick(tw_lower_builder(l), value, i, positions, p.shape.dims[i]);
    }
    return tw_lower_moved(l, node, x, value);
}

/* Negative pads may leave nothing but padding. */
static tw_status expand(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    padding p;
    TW_TRY(plan(node, &p, err));
    for (int i = 0; i < p.shape.rank; i++) {
        if (p.axes[i].kept > 0)
            continue;
        TW_SUPPORT(p.mode == CONSTANT, "it keeps nothing of its input");
        tw_tensor *fill = fill_of(node) ? tw_step_reshape(s, node->in[2], (tw_shape){0})
                                        : tw_step_scalar(s, node->in[0]->dtype, 0);
        return tw_steps_give(s, 0, tw_step_expand(s, fill, p.shape));
    }
    return TW_OK;
}

const tw_op tw_ops_pad[] = {
    {"Pad", .role = TW_ROLE_SELECTION, 2, 4, infer, eval, lower, .expand = expand,
     .traits = TW_OP_ZERO_IS_NEUTRAL},
    {0},
};
