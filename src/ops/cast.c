/* Identity, Dropout, Cast and CastLike: the same elements, perhaps in another type. */
#include "ops/moving.h"
#include "ops/rewrites.h"

#include <string.h>

static tw_status infer_identity(tw_node *node, tw_error *err)
{
    (void)err;
    return tw_give(node, node->in[0]->dtype, &node->in[0]->shape);
}

static tw_tensor *mask_of(const tw_node *dropout)
{
    return dropout->out_count > 1 ? dropout->out[1] : NULL;
}

static tw_status infer_dropout(tw_node *node, tw_error *err)
{
    const tw_tensor *ratio = tw_node_input(node, 1), *training = tw_node_input(node, 2);
    TW_TRY(tw_require_constant(node, 2, "training mode", err));
    bool drops_none = ratio && ratio->data && tw_shape_count(&ratio->shape) == 1 &&
                      tw_element(ratio->dtype, ratio->data, 0) == 0;
    if (training && tw_optional_int(node, 2, training->data, 0) && !drops_none)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "it is in training mode; export the model for inference");
    if (mask_of(node)) {
        mask_of(node)->dtype = TW_BOOL;
        mask_of(node)->shape = node->in[0]->shape;
    }
    return infer_identity(node, err);
}

static tw_status eval_dropout(const tw_node *node, const void *const *in, void *const *out,
                              tw_error *err)
{
    if (mask_of(node))
        memset(out[1], 1, tw_tensor_bytes(mask_of(node)));
    return tw_eval_copy(node, in, out, err);
}

static tw_status expand_dropout(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    TW_TRY(infer_dropout(s->node, err));
    if (!mask_of(s->node))
        return TW_OK;
    tw_steps_give(s, 1, tw_step_filled(s, TW_BOOL, x->shape, 1));
    return tw_steps_give(s, 0, x);
}

static tw_status infer_cast(tw_node *node, tw_error *err)
{
    tw_dtype to;
    TW_TRY(tw_read_dtype(node, "to", TW_DTYPE_UNKNOWN, &to, err));
    return tw_give(node, to, &node->in[0]->shape);
}

static tw_status infer_cast_like(tw_node *node, tw_error *err)
{
    (void)err;
    return tw_give(node, node->in[1]->dtype, &node->in[0]->shape);
}

static tw_status eval_cast(const tw_node *node, const void *const *in, void *const *out,
                           tw_error *err)
{
    tw_dtype from = node->in[0]->dtype, to = node->out[0]->dtype;
    if (from == to)
        return tw_eval_copy(node, in, out, err);
    bool through_reals = tw_dtype_is_real(from) || tw_dtype_is_real(to);
    for (int64_t i = tw_shape_count(&node->out[0]->shape); i-- > 0;) {
        if (through_reals)
            tw_set_element(to, out[0], i, tw_element(from, in[0], i));
        else
            tw_set_element_int(to, out[0], i, tw_element_int(from, in[0], i));
    }
    return TW_OK;
}

const tw_op tw_ops_cast[] = {
    {"Identity", .role = TW_ROLE_SELECTION, 1, 1, infer_identity, tw_eval_copy, tw_lower_identity,
     .traits = TW_OP_MAY_COPY},
    {"Dropout", .role = TW_ROLE_SELECTION, 1, 3, infer_dropout, eval_dropout, tw_lower_identity,
     .expand = expand_dropout, .traits = TW_OP_MAY_COPY | TW_OP_TRAINING_OUTPUTS},
    {"Cast", .role = TW_ROLE_ARITHMETIC, 1, 1, infer_cast, eval_cast, tw_lower_cast,
     .traits = TW_OP_MAY_COPY | TW_OP_BEARS_NOISE},
    {"CastLike", .role = TW_ROLE_ARITHMETIC, 2, 2, infer_cast_like, eval_cast, tw_lower_cast,
     .traits = TW_OP_GIVES_SECOND_TYPE},
    {0},
};
