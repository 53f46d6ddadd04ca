/* Convolutions and pools with depth, as those of planes, which are all that the device has. */
#include "ops/rewrites.h"
#include "ops/window.h"

/* Two axes of a window, as the attributes of a step. */
typedef struct plane {
    int64_t sizes[2], strides[2], dilations[2], pads[4], extra[2];
    tw_attr attrs[8];
} plane;

static const tw_attr *attrs_of(plane *p, const tw_node *node, const tw_window_axis *rows,
                               const tw_window_axis *columns)
{
    bool is_dilated = false;
    for (int i = 0; i < 2; i++) {
        const tw_window_axis *a = i ? columns : rows;
        p->sizes[i] = a->size;
        p->strides[i] = a->stride;
        p->dilations[i] = a->dilation;
        p->pads[i] = a->before;
        p->pads[2 + i] = a->after;
        p->extra[i] = a->in + a->before + a->after - tw_window_reach(a);
        is_dilated |= a->dilation > 1;
    }
    tw_attr *next = p->attrs;
    *next++ = (tw_attr)TW_LIST("kernel_shape", p->sizes, 2);
    *next++ = (tw_attr)TW_LIST("strides", p->strides, 2);
    *next++ = (tw_attr)TW_LIST("pads", p->pads, 4);
    /* AveragePool has had them only since opset 19. */
    if (is_dilated)
        *next++ = (tw_attr)TW_LIST("dilations", p->dilations, 2);
    if (tw_node_is(node, "ConvTranspose"))
        *next++ = (tw_attr)TW_LIST("output_padding", p->extra, 2);
    static const char *const kept[] = {"group", "ceil_mode", "count_include_pad"};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        if (tw_attr_find(node, kept[i], TW_ATTR_INT) && next < p->attrs + 7)
            *next++ = *tw_attr_find(node, kept[i], TW_ATTR_INT);
    *next = (tw_attr){0};
    return p->attrs;
}

/*
 * Each depth of the result is a sample of a batch, and the planes that its taps read are further
 * channels. `depths` has those by result and tap, with one past the last for padding.
 */
tw_tensor *tw_step_conv_3d(tw_steps *s, tw_tensor *depths)
{
    const tw_node *node = s->node;
    tw_window window = tw_window_of(node);
    const int64_t *in = node->in[0]->shape.dims, *w = node->in[1]->shape.dims;
    const int64_t *out = node->out[0]->shape.dims;
    tw_tensor *x = tw_step_gather(s, tw_step_pad(s, node->in[0], 2, 0, 1, 0), depths, 2);
    x = tw_step_reshape(s, tw_step_move_axis(s, x, 2, 1), TW_DIMS(-1, in[1] * w[2], in[3], in[4]));
    tw_tensor *weights =
        tw_node_is(node, "Conv")
            ? tw_step_reshape(s, node->in[1], TW_DIMS(w[0], w[1] * w[2], w[3], w[4]))
            : tw_step_reshape(s, tw_step_move_axis(s, node->in[1], 2, 1),
                              TW_DIMS(w[0] * w[2], w[1], w[3], w[4]));
    plane p;
    tw_tensor *y = tw_step(s, node->op_type, TW_IN(x, weights, tw_node_input(node, 2)),
                           attrs_of(&p, node, &window.axes[1], &window.axes[2]));
    y = tw_step_reshape(s, y, TW_DIMS(out[0], out[2], out[1], out[3], out[4]));
    return tw_step_move_axis(s, y, 1, 2);
}

/* Over each plane, and then along the depth. */
tw_tensor *tw_step_pool_3d(tw_steps *s)
{
    const tw_node *node = s->node;
    tw_window window = tw_window_of(node);
    const int64_t *in = node->in[0]->shape.dims;
    const tw_window_axis *depth = &window.axes[0], single = {1, 1, 1, 1, 1, 0, 0};
    plane p;
    tw_tensor *y = tw_step_reshape(s, node->in[0], TW_DIMS(in[0], in[1] * in[2], in[3], in[4]));
    y = tw_step(s, node->op_type, TW_IN(y), attrs_of(&p, node, &window.axes[1], &window.axes[2]));
    if (depth->size > 1 || depth->stride > 1 || depth->in != depth->out) {
        y = tw_step_reshape(s, y, TW_DIMS(in[0], in[1], in[2], -1));
        y = tw_step(s, node->op_type, TW_IN(y), attrs_of(&p, node, depth, &single));
    }
    return tw_step_reshape(s, y, tw_window_result(node, &window, in[1]));
}
