#include "onnx/suppression.h"

#include "onnx/messages.h"

#include <string.h>

enum { IR_VERSION_WITH_FUNCTIONS = 8, MOST_INPUTS = 5 };

static const char *const inputs[] = {"boxes",       "scores",     "most", "overlap",
                                     "least_score", "candidates", "shape"};

static const struct {
    const char *name;
    tw_shape shape;
    int64_t values[2];
} constants[] = {
    {"zero", {1, {1}}, {0}},      {"one", {1, {1}}, {1}},      {"two", {1, {1}}, {2}},
    {"origin", {1, {2}}, {0, 0}}, {"nothing", {1, {1}}, {-1}},
};

static const struct {
    const char *output, *op_type, *inputs[MOST_INPUTS + 1];
} steps[] = {
    {"own_boxes", "Slice", {"boxes", "zero", "candidates", "one"}},
    {"own_scores", "Slice", {"scores", "zero", "candidates", "two"}},
    {"kept", "NonMaxSuppression", {"own_boxes", "own_scores", "most", "overlap", "least_score"}},
    {"spare", "Expand", {"nothing", "shape"}},
    {"all", "Concat", {"kept", "spare"}},
    {"rows", "Slice", {"all", "origin", "shape"}},
};

static Onnx__FunctionProto *make_function(tw_arena *arena, int opset)
{
    Onnx__FunctionProto *function = TW_MESSAGE(arena, function_proto);
    function->domain = TW_PADDED_DOMAIN;
    function->name = TW_PADDED_SUPPRESSION;
    Onnx__ModelProto imports = {0};
    tw_proto_add_opset(arena, &imports, "", opset);
    function->opset_import = imports.opset_import;
    function->n_opset_import = imports.n_opset_import;
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        TW_APPEND(arena, function, input) = (char *)inputs[i];
    TW_APPEND(arena, function, output) = "rows";
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        tw_tensor *value = TW_NEW(arena, tw_tensor, 1);
        *value = (tw_tensor){"", .dtype = TW_INT64, .shape = constants[i].shape,
                             .data = (void *)constants[i].values};
        TW_APPEND(arena, function, node) = tw_proto_constant(arena, value, constants[i].name);
    }
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        int count = 0;
        while (steps[i].inputs[count])
            count++;
        Onnx__NodeProto *node =
            tw_proto_node(arena, steps[i].op_type, steps[i].inputs, count, steps[i].output);
        if (strcmp(steps[i].op_type, "Concat") == 0)
            tw_proto_add_int(arena, node, "axis", 0);
        TW_APPEND(arena, function, node) = node;
    }
    return function;
}

void tw_define_suppression(tw_arena *arena, const tw_graph *graph, void *message)
{
    const tw_node *node = graph->first;
    while (node && !tw_node_is_from(node, TW_PADDED_DOMAIN, TW_PADDED_SUPPRESSION))
        node = node->next;
    if (!node)
        return;
    Onnx__ModelProto *model = message;
    Onnx__FunctionProto **others = model->functions; /* the graph's own list, which must stay */
    size_t other_count = model->n_functions;
    model->functions = NULL;
    model->n_functions = 0;
    for (size_t i = 0; i < other_count; i++)
        if (strcmp(tw_proto_text(others[i]->domain), TW_PADDED_DOMAIN) != 0)
            TW_APPEND(arena, model, functions) = others[i];
    TW_APPEND(arena, model, functions) = make_function(arena, graph->opset);
    model->ir_version = tw_max(model->ir_version, IR_VERSION_WITH_FUNCTIONS);
}
