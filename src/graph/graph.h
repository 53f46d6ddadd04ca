/* An ONNX graph in memory: tensors, and nodes in topological order. All of it is in one arena. */
#ifndef TW_GRAPH_GRAPH_H
#define TW_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/names.h"
#include "base/shape.h"

/* The most elements that a tensor may have. */
#define TW_MAX_ELEMENTS ((int64_t)1 << 31)

/* The values are those of ONNX's TensorProto.DataType. */
typedef enum tw_dtype {
    TW_DTYPE_UNKNOWN = 0,
    TW_FLOAT = 1,
    TW_UINT8 = 2,
    TW_INT8 = 3,
    TW_UINT16 = 4,
    TW_INT16 = 5,
    TW_INT32 = 6,
    TW_INT64 = 7,
    TW_STRING = 8,
    TW_BOOL = 9,
    TW_FLOAT16 = 10,
    TW_DOUBLE = 11,
    TW_UINT32 = 12,
    TW_UINT64 = 13,
    TW_BFLOAT16 = 16,
    TW_UINT4 = 21, /* a byte an element in memory */
    TW_INT4 = 22
} tw_dtype;

typedef struct tw_node tw_node;
typedef struct tw_op tw_op;

typedef struct tw_tensor {
    const char *name;
    int id; /* index in tw_graph.tensors, for side tables */
    tw_dtype dtype;
    bool has_shape;
    tw_shape shape;
    void *data;        /* row-major elements of a constant, else NULL */
    tw_node *producer; /* NULL for inputs and constants */
    bool is_output;
    /* As of the last tw_graph_link. A node appears once for each of its inputs that is this. */
    tw_node **users;
    int user_count;
    bool is_captured;       /* a subgraph reads it by name, so it must keep that name */
    bool is_kept;           /* asked for by name: passes leave it as they would an output */
    const char **dim_names; /* of the declared free dimensions; NULL where there are none */
    const void *source;     /* onnx/: how the file declared it */
    const void *opaque;     /* onnx/: a constant of a type that is only carried, such as strings */
} tw_tensor;

/* The values are those of ONNX's AttributeProto.AttributeType. */
typedef enum tw_attr_kind {
    TW_ATTR_OPAQUE = 0, /* any other kind: written back as it was read */
    TW_ATTR_FLOAT = 1,
    TW_ATTR_INT = 2,
    TW_ATTR_STRING = 3,
    TW_ATTR_TENSOR = 4,
    TW_ATTR_FLOATS = 6,
    TW_ATTR_INTS = 7
} tw_attr_kind;

typedef struct tw_attr {
    const char *name;
    tw_attr_kind kind;
    int count; /* of ints or floats, or of a string's bytes */
    const int64_t *ints;
    const float *floats;
    const char *string;
    const tw_tensor *tensor;
    void *source; /* onnx/: the attribute as it was read */
} tw_attr;

struct tw_node {
    const char *name; /* never empty */
    const char *op_type;
    const char *domain; /* "" for standard operators */
    int opset;          /* the version of that domain which the model imports */
    const tw_op *op;    /* NULL when the op table has no such operator */
    tw_tensor **in;     /* an omitted optional input or output is NULL */
    tw_tensor **out;
    int in_count, out_count;
    tw_attr *attrs;
    int attr_count;
    tw_node *prev, *next;
    tw_tensor **captured; /* what its subgraphs read from this graph; it is a user of those too */
    int captured_count;
    const char *unresolved; /* why shape inference passed over it, else NULL */
    const void *source;     /* onnx/: the node as it was read */
};

typedef struct tw_import {
    const char *domain;
    int version;
} tw_import;

typedef struct tw_graph {
    tw_arena arena;
    tw_node *first, *last;
    tw_tensor **tensors;
    int tensor_count;
    tw_tensor **inputs, **outputs; /* in the model's order; no constant is an input */
    int input_count, output_count;
    int opset;          /* of the standard domain */
    tw_import *imports; /* the other domains */
    int import_count;
    tw_names tensor_names, node_names;
    void *source; /* onnx/: the model as it was read, with its functions and metadata */
} tw_graph;

/* 0 for a type whose elements cannot be held. */
size_t tw_dtype_size(tw_dtype dtype);
const char *tw_dtype_name(tw_dtype dtype);

/* Element `index` of an array of any numeric type. */
double tw_element(tw_dtype dtype, const void *data, int64_t index);
int64_t tw_element_int(tw_dtype dtype, const void *data, int64_t index);
/* Convert as ONNX's Cast does. A real beyond an integer type's range saturates. */
void tw_set_element(tw_dtype dtype, void *data, int64_t index, double value);
void tw_set_element_int(tw_dtype dtype, void *data, int64_t index, int64_t value);
bool tw_dtype_is_real(tw_dtype dtype);

/* Whether it has a shape with no free dimension. */
bool tw_tensor_is_fixed(const tw_tensor *tensor);
size_t tw_tensor_bytes(const tw_tensor *tensor);
/* Fails when a dimension is negative, or they multiply to more than TW_MAX_ELEMENTS. */
tw_status tw_check_size(const tw_shape *shape, tw_error *err);
/* The same, with each free dimension taken as 1. */
tw_status tw_check_least_size(tw_shape shape, tw_error *err);
tw_status tw_check_rank(int64_t rank, tw_error *err);

/* Whether `node`, which may be NULL, is that standard operator. */
bool tw_node_is(const tw_node *node, const char *op_type);
bool tw_node_is_from(const tw_node *node, const char *domain, const char *op_type);
/* The same for any of several, as in "Mul Div", to match a pattern. Properties are in graph/op.h.
 */
bool tw_is_op(const tw_node *node, const char *op_types);

/* Of any type, even one that is only carried. */
static inline bool tw_is_constant(const tw_tensor *tensor)
{
    return tensor->data || tensor->opaque;
}

/* `tensor` may be NULL. */
bool tw_is_float_constant(const tw_tensor *tensor);

/* Whether something reads it by name, so that a pass must keep both its name and its value. */
static inline bool tw_is_pinned(const tw_tensor *tensor)
{
    return tensor->is_output || tensor->is_kept || tensor->is_captured;
}

/* The one node that reads a tensor which is not pinned, or NULL. */
tw_node *tw_only_user(const tw_tensor *tensor);

/* Input `index`, or NULL when the node leaves it out. */
tw_tensor *tw_node_input(const tw_node *node, int index);

/* Everything that a node reads: its inputs, some of them NULL, and then what it captures. */
static inline int tw_node_read_count(const tw_node *node)
{
    return node->in_count + node->captured_count;
}

static inline tw_tensor *tw_node_read(const tw_node *node, int index)
{
    return index < node->in_count ? node->in[index] : node->captured[index - node->in_count];
}

/* A set of tensors is a flag for each id. */
bool tw_gives_any(const tw_node *node, const bool *set);
bool tw_reads_any(const tw_node *node, const bool *set);
void tw_mark_outputs(const tw_node *node, bool *set, bool is_in);
void tw_mark_reads(const tw_node *node, bool *set);

/* NULL when the node has no attribute of that name and kind. */
const tw_attr *tw_attr_find(const tw_node *node, const char *name, tw_attr_kind kind);
int64_t tw_attr_int(const tw_node *node, const char *name, int64_t fallback);
float tw_attr_float(const tw_node *node, const char *name, float fallback);
const char *tw_attr_string(const tw_node *node, const char *name, const char *fallback);

/* An attribute of numbers as a constant, which has no data when it is of another kind. */
tw_tensor tw_attr_tensor(const tw_attr *attr);

tw_graph *tw_graph_new(int opset);
void tw_graph_free(tw_graph *graph);
tw_tensor *tw_graph_find(const tw_graph *graph, const char *name);

/* Editing. These allocate, so call them under TW_GUARD(&graph->arena). */

/* A name that is taken gets a suffix. `shape` may be NULL. */
tw_tensor *tw_graph_add_tensor(tw_graph *graph, const char *name, tw_dtype dtype,
                               const tw_shape *shape);
/* Copies `data`, or leaves zeros to fill in when it is NULL. */
tw_tensor *tw_graph_add_constant(tw_graph *graph, const char *name, tw_dtype dtype,
                                 const tw_shape *shape, const void *data);
/* A standard operator, placed before `before`, or last when that is NULL. */
tw_node *tw_graph_add_node(tw_graph *graph, tw_node *before, const char *op_type, const char *name,
                           tw_tensor *const *in, int in_count, tw_tensor *const *out,
                           int out_count);
/* Copies the attribute and what it points to, in place of any of the same name. */
void tw_node_set_attr(tw_graph *graph, tw_node *node, const tw_attr *attr);
void tw_graph_remove_node(tw_graph *graph, tw_node *node);
/* Rebuilds every tensor's list of users. */
void tw_graph_link(tw_graph *graph);

/* Makes the node another standard operator, with the same attributes and outputs. */
void tw_node_set_op(tw_graph *graph, tw_node *node, const char *op_type);
/* Adds omitted inputs as needed to reach `index`. */
void tw_node_set_input(tw_graph *graph, tw_node *node, int index, tw_tensor *tensor);
void tw_node_set_int(tw_graph *graph, tw_node *node, const char *name, int64_t value);
void tw_node_set_string(tw_graph *graph, tw_node *node, const char *name, const char *value);
void tw_node_remove_attr(tw_node *node, const char *name);
/* Puts a node that is not in the graph's list into it. */
void tw_graph_insert_node(tw_graph *graph, tw_node *before, tw_node *node);
/* The version of a domain, which is imported at `version` if the graph lacks it. */
int tw_graph_import(tw_graph *graph, const char *domain, int version);
/* Puts each node after those that it reads from, moving as few as it can. Fails on a cycle. */
tw_status tw_graph_sort(tw_graph *graph, tw_error *err);
/* Drops the nodes and tensors that no output needs, but no input. Renumbers tensors, and links. */
void tw_graph_prune(tw_graph *graph);

#endif
