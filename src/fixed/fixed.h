/*
 * The fixed-point graph: integer primitives with one exact meaning, which the reference evaluation,
 * the ONNX export and the compiler all share. It knows nothing of scales, except at its ports.
 */
#ifndef TW_FIXED_FIXED_H
#define TW_FIXED_FIXED_H

#include "base/arena.h"
#include "base/shape.h"

typedef enum tw_fx_type { TW_FX_I32, TW_FX_U8, TW_FX_I8 } tw_fx_type;

typedef enum tw_fx_op {
    TW_FX_INPUT,
    TW_FX_CONSTANT,

    /* Contractions: 8-bit operands, and plain wrapping sums of products in 32 bits. */
    TW_FX_CONV,   /* x [N,C,H,W] with a constant w [M,C/groups,kh,kw] */
    TW_FX_MATMUL, /* [...,M,K] with [...,K,N], of equal rank; leading dimensions of 1 broadcast */

    /*
     * Element-wise. An operand is of any type, and either a constant of rank 0 or of the result's
     * rank, with dimensions of 1 broadcast. Results are 32-bit, but for NARROW.
     */
    TW_FX_ADD, /* ADD, SUB, MUL and SLL wrap */
    TW_FX_SUB,
    TW_FX_MUL,
    TW_FX_SADD, /* saturating, as vsadd */
    TW_FX_SSUB,
    TW_FX_SMUL, /* (a * b + 2^30) >> 31, saturating: vsmul, rounding to nearest up */
    TW_FX_SSRA, /* (a + (2^b >> 1)) >> b without overflow: vssra. All shifts use b & 31 */
    TW_FX_SRA,
    TW_FX_SLL,
    TW_FX_DIV, /* toward zero; the builder demands bounds that keep the divisor above 0 */
    TW_FX_AND, /* with a constant 2^n - 1 */
    TW_FX_MIN,
    TW_FX_MAX,
    TW_FX_LESS, /* 1 or 0 */
    TW_FX_EQUAL,
    TW_FX_SELECT, /* in[0] ? in[1] : in[2] */
    TW_FX_TABLE,  /* in[1][in[0]], where in[1] has rank 1 and the index is clamped into it */
    TW_FX_NARROW, /* saturates to the result's 8-bit type */

    /* Over `axes`, which stay as dimensions of 1. Sums are 32-bit; the others keep the type. */
    TW_FX_REDUCE_SUM,
    TW_FX_REDUCE_MAX,
    TW_FX_REDUCE_MIN,

    /* Over `window`, on [N,C,H,W]. Types as for reductions. */
    TW_FX_WINDOW_SUM,
    TW_FX_WINDOW_MAX,

    /* Data movement, which keeps the type. */
    TW_FX_RESHAPE,
    TW_FX_TRANSPOSE, /* result axis i is operand axis perm[i] */
    TW_FX_SLICE,     /* result index j on axis i is operand index start[i] + j * step[i] */
    TW_FX_EXPAND,    /* dimensions of 1 repeat; the rank stays */
    TW_FX_CONCAT,
    TW_FX_PAD,    /* start[i] elements of `fill` lead axis i, and the rest trail it */
    TW_FX_GATHER, /* in[0] along `axis` at the rank-1 indices in[1], which are clamped into it */

    TW_FX_CUSTOM /* a user's function of 32-bit operands: see custom.h */
} tw_fx_op;

enum { TW_FX_OP_COUNT = TW_FX_CUSTOM + 1 };

/* Height, then width. The result's shape gives the trailing padding, which may be any amount. */
typedef struct tw_fx_window {
    int64_t size[2], stride[2], dilation[2], pad[2];
} tw_fx_window;

typedef struct tw_fx_bounds {
    int32_t min, max;
} tw_fx_bounds;

/* A primitive, and the tensor that it gives. No tensor is empty. */
typedef struct tw_fx {
    int id; /* index in tw_fx_graph.values */
    tw_fx_op op;
    tw_fx_type type;
    tw_shape shape;
    tw_fx_bounds bounds; /* proven for every input, not calibrated */
    bool may_wrap;       /* nothing proves that it does not; a lowering has to ask for that */
    struct tw_fx **in;
    int in_count;
    int origin; /* index in tw_fx_graph.origins, or -1 for inputs and constants */

    const void *data; /* CONSTANT: row-major, of `type` */
    tw_fx_window window;
    int64_t groups;
    int32_t fill;  /* what padding holds, in CONV, windows and PAD */
    unsigned axes; /* a bit for each axis */
    int axis;
    int perm[TW_MAX_RANK];
    int64_t start[TW_MAX_RANK], step[TW_MAX_RANK];
    const struct tw_fx_custom *custom;
} tw_fx;

/* The node of the source model that primitives were lowered from. */
typedef struct tw_fx_origin {
    const char *name;
    const char *op_type;
    int64_t macs;
} tw_fx_origin;

/* A model input or output, which stands for value / 2^frac_bits. All but caches are TW_FX_I32. */
typedef struct tw_fx_port {
    const char *name;
    tw_fx *value;
    int frac_bits;
    bool is_integer; /* an integer or boolean tensor in the source model */
    double min, max; /* its calibrated range, or else all that it can hold */
    int state_bits;  /* 0 unless it is one end of a state: see states.h */
    int cache_axis;  /* 0 unless that state is a cache: see caches.h */
    bool is_position;
} tw_fx_port;

typedef struct tw_fx_graph {
    tw_arena arena;
    tw_fx **values; /* operands before their users */
    int value_count;
    tw_fx_origin *origins;
    int origin_count;
    tw_fx_port *inputs, *outputs;
    int input_count, output_count;
} tw_fx_graph;

static inline tw_fx_type tw_fx_declared_type(const tw_fx_port *port)
{
    return port->cache_axis ? TW_FX_I8 : TW_FX_I32;
}

tw_fx_graph *tw_fx_graph_new(void);
void tw_fx_graph_free(tw_fx_graph *graph);

static inline bool tw_fx_is_elementwise(tw_fx_op op)
{
    return op >= TW_FX_ADD && op <= TW_FX_NARROW;
}

static inline bool tw_fx_is_movement(tw_fx_op op)
{
    return op >= TW_FX_RESHAPE && op <= TW_FX_GATHER;
}

static inline int32_t tw_fx_element(const tw_fx *constant, int64_t index)
{
    if (constant->type == TW_FX_U8)
        return ((const uint8_t *)constant->data)[index];
    if (constant->type == TW_FX_I8)
        return ((const int8_t *)constant->data)[index];
    return ((const int32_t *)constant->data)[index];
}

static inline size_t tw_fx_type_size(tw_fx_type type)
{
    return type == TW_FX_I32 ? 4 : 1;
}

/* As in "ReduceSum" and "uint8". fixed.onnx stores these names, so they never change. */
const char *tw_fx_op_name(tw_fx_op op);
const char *tw_fx_type_name(tw_fx_type type);

tw_fx_bounds tw_fx_type_bounds(tw_fx_type type);

/* The padding after axis 0 (height) or 1 (width) of a CONV or window. Below 0 if input is left. */
int64_t tw_fx_trailing_pad(const tw_fx *value, int axis);

/* Whether a CONV or window ever reads its `fill`. */
bool tw_fx_is_padded(const tw_fx *value);

/* Bounds of an element-wise value, given bounds of its operands. */
tw_fx_bounds tw_fx_elementwise_bounds(const tw_fx *value, const tw_fx_bounds *operands);

/* The reference evaluation. Arrays are the caller's, in the order of the ports. */
tw_status tw_fx_eval(const tw_fx_graph *graph, const int32_t *const *inputs,
                     int32_t *const *outputs, const tw_observer *observer, tw_error *err);

#endif
