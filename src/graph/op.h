/* The op table. An operator's shape rule, float evaluation and lowering sit together in ops/. */
#ifndef TW_GRAPH_OP_H
#define TW_GRAPH_OP_H

#include "graph/graph.h"

typedef struct tw_lowering tw_lowering;
typedef struct tw_steps tw_steps;

/* What the quantizer needs to know of an operator. */
typedef enum tw_op_role {
    TW_ROLE_SHAPE,         /* only ever folded away or rewritten: Shape, Range, LSTM */
    TW_ROLE_CONTRACTION,   /* inputs 0 and 1 must be 8-bit */
    TW_ROLE_SELECTION,     /* outputs are elements of the inputs: Reshape, Concat, MaxPool */
    TW_ROLE_CLAMP,         /* Relu, Clip */
    TW_ROLE_ACTIVATION,    /* any other function of one element: a table when its input is 8-bit */
    TW_ROLE_ARITHMETIC,    /* element-wise, of several tensors */
    TW_ROLE_AVERAGE,       /* linear mixes of elements: average pools, sums, Resize */
    TW_ROLE_NORMALIZATION, /* wants 32-bit inputs: Softmax, LayerNormalization */
    TW_ROLE_QUANTIZATION   /* QuantizeLinear, DequantizeLinear */
} tw_op_role;

/* What else passes, the quantizer and lowering ask of an operator. Its row has any number. */
typedef enum tw_op_trait {
    /* What it does to shapes and axes. */
    TW_OP_RESHAPES = 1 << 0,   /* gives its first input's elements in the same order */
    TW_OP_MAY_COPY = 1 << 1,   /* a result of its first input's type and shape is that input */
    TW_OP_ALONG_AXIS = 1 << 2, /* only the axis in its attribute `axis` is special to it */
    TW_OP_REDUCES = 1 << 3,    /* over `axes`, in a way that may be done in any layout */
    TW_OP_CONVOLVES = 1 << 4,  /* a contraction over a window, with channels on axis 1 */
    TW_OP_RESAMPLES = 1 << 5,  /* mixes or picks the pixels of each channel on its own */
    /* Its algebra. */
    TW_OP_SUMS = 1 << 6,            /* adds or subtracts its two inputs */
    TW_OP_COMMUTES = 1 << 7,        /* its two inputs may change places */
    TW_OP_ZERO_IS_NEUTRAL = 1 << 8, /* as its second input */
    TW_OP_ONE_IS_NEUTRAL = 1 << 9,  /* as its second input */
    TW_OP_PASSES_FACTORS = 1 << 10, /* f(c x) = c f(x) for each element and any c > 0 */
    TW_OP_NEVER_AFFINE = 1 << 11, /* arithmetic that no constant operand makes a scale and offset */
    /* What exporters do with it. */
    TW_OP_READS_NO_VALUES = 1 << 12,  /* its result follows from its input's shape */
    TW_OP_TRAINING_OUTPUTS = 1 << 13, /* outputs past the first are often named and never read */
    TW_OP_OFTEN_REPEATED = 1 << 14, /* worth a search for a twin; has no attribute or third input */
    /* Its result's type, where that is not its first input's. */
    TW_OP_GIVES_INT64 = 1 << 15,
    TW_OP_GIVES_BOOL = 1 << 16,
    TW_OP_GIVES_SECOND_TYPE = 1 << 17, /* that of its second input */
    /* What quantization does to it. */
    TW_OP_BEARS_NOISE = 1 << 18,   /* 8-bit inputs do it no harm, though its role does not say so */
    TW_OP_WORTH_A_TABLE = 1 << 19, /* computing it costs more than looking it up */
    /* What a rewrite does. */
    TW_OP_GIVES_OTHER_TYPE = 1 << 28, /* one that is not known until it is rewritten */
    TW_OP_SELECTS = 1 << 29,          /* the length of its result depends on the data */
} tw_op_trait;

struct tw_op {
    const char *name;
    const char *domain; /* NULL for standard operators */
    tw_op_role role;
    int min_inputs, max_inputs; /* checked, with the presence of the first min_inputs, by callers */

    /*
     * Checks inputs and attributes, and sets each output's dtype and shape. Every input has a
     * fixed shape. TW_ERROR_UNSUPPORTED means a valid node whose result cannot be known here.
     */
    tw_status (*infer)(tw_node *node, tw_error *err);

    /* After `infer`. Arrays are row-major, of their tensors' dtypes. Safe on several threads. */
    tw_status (*eval)(const tw_node *node, const void *const *in, void *const *out, tw_error *err);

    /* NULL when the operator cannot run on the device. */
    tw_status (*lower)(tw_lowering *lowering, const tw_node *node, tw_error *err);

    /* Optional: why this node will not lower, or NULL when it will. Needs no ranges. */
    const char *(*refusal)(const tw_node *node);

    /* Optional: multiply-accumulates. */
    int64_t (*macs)(const tw_node *node);

    /* Of a contraction: the axis of input 1 that runs over the result's channels. */
    int (*weight_axis)(const tw_node *node);

    /*
     * Optional: rewrites the node as other operators, by passes/steps.h. It comes after `infer`, if
     * there is one, unless the node is folded or invalid. A failure leaves the node unresolved.
     */
    tw_status (*expand)(tw_steps *steps, tw_error *err);

    unsigned traits;    /* of tw_op_trait */
    const void *detail; /* for functions that a family of operators shares */
};

/* `node` may be NULL, or of an unknown operator. */
static inline bool tw_has_role(const tw_node *node, tw_op_role role)
{
    return node && node->op && node->op->role == role;
}

/* Each result depends on the elements in the same place alone. */
static inline bool tw_is_elementwise(const tw_node *node)
{
    return tw_has_role(node, TW_ROLE_CLAMP) || tw_has_role(node, TW_ROLE_ACTIVATION) ||
           tw_has_role(node, TW_ROLE_ARITHMETIC);
}

/* Whether it has any of `traits`. */
static inline bool tw_has_trait(const tw_node *node, unsigned traits)
{
    return node && node->op && (node->op->traits & traits);
}

/* A file of ops/ exports one array of tw_op, ended by a row with no name. */
const tw_op *tw_op_find(const char *domain, const char *name);

/* Operator `index` of the table, or NULL past its end. */
const tw_op *tw_op_at(int index);

/* What `infer` and `expand` rely on: the number of inputs, and that each has a type and a shape. */
tw_status tw_node_check_inputs(const tw_node *node, tw_error *err);

/* The one small input of the model that a tensor follows from in a few nodes, or NULL. */
const tw_tensor *tw_deciding_input(const tw_tensor *tensor);

/* Whether it is a constant, or a few nodes from constants, as dequantized weights are. */
bool tw_comes_from_constants(const tw_tensor *tensor);

/*
 * Checks what `infer` relies on, calls it, and checks the sizes that it gives. On failure the
 * outputs are as they were. Messages do not name the node.
 */
tw_status tw_node_infer(tw_arena *scratch, tw_node *node, tw_error *err);

/* Puts the node's name and operator before the message, and returns its status. */
tw_status tw_node_blame(const tw_node *node, tw_error *err);

#endif
