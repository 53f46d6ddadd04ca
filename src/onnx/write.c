/* From a graph to a file. Each message starts as a copy of the one that was read, if any. */
#include "onnx/convert.h"
#include "onnx/custom.h"
#include "onnx/messages.h"
#include "onnx/onnx.h"
#include "onnx/suppression.h"

#include <stdlib.h>

static char **export_names(tw_arena *arena, tw_tensor *const *tensors, int count)
{
    char **names = TW_NEW(arena, char *, count);
    for (int i = 0; i < count; i++)
        names[i] = (char *)(tensors[i] ? tensors[i]->name : "");
    return names;
}

static Onnx__NodeProto *export_node(tw_arena *arena, const tw_node *node)
{
    Onnx__NodeProto *proto = TW_MESSAGE_LIKE(arena, node_proto, node->source);
    proto->name = (char *)node->name;
    proto->op_type = (char *)node->op_type;
    proto->domain = node->domain[0] ? (char *)node->domain : NULL;
    proto->n_input = node->in_count;
    proto->input = export_names(arena, node->in, node->in_count);
    proto->n_output = node->out_count;
    proto->output = export_names(arena, node->out, node->out_count);
    proto->n_attribute = 0;
    for (int i = 0; i < node->attr_count; i++)
        TW_APPEND(arena, proto, attribute) = tw_proto_attr(arena, &node->attrs[i]);
    return proto;
}

typedef struct exporter {
    tw_arena *arena;
    Onnx__GraphProto *proto;
    bool *written; /* by tensor id */
} exporter;

static void export_if_constant(exporter *e, const tw_tensor *tensor)
{
    if (!tensor || e->written[tensor->id] || !tw_is_constant(tensor))
        return;
    e->written[tensor->id] = true;
    TW_APPEND(e->arena, e->proto, initializer) = tw_tensor_to_proto(e->arena, tensor);
}

Onnx__GraphProto *tw_export_graph(tw_arena *arena, const tw_graph *graph,
                                  const Onnx__GraphProto *original)
{
    Onnx__GraphProto *proto = TW_MESSAGE_LIKE(arena, graph_proto, original);
    exporter e = {arena, proto, TW_NEW(arena, bool, graph->tensor_count)};
    if (!*tw_proto_text(proto->name))
        proto->name = "graph";
    proto->n_node = proto->n_initializer = proto->n_sparse_initializer = 0;
    proto->n_input = proto->n_output = proto->n_value_info = 0;
    for (int i = 0; i < graph->input_count; i++) {
        TW_APPEND(arena, proto, input) = tw_proto_info(arena, graph->inputs[i]);
        e.written[graph->inputs[i]->id] = true;
    }
    for (int i = 0; i < graph->output_count; i++) {
        TW_APPEND(arena, proto, output) = tw_proto_info(arena, graph->outputs[i]);
        export_if_constant(&e, graph->outputs[i]);
        e.written[graph->outputs[i]->id] = true;
    }
    for (const tw_node *node = graph->first; node; node = node->next) {
        TW_APPEND(arena, proto, node) = export_node(arena, node);
        for (int i = 0; i < tw_node_read_count(node); i++)
            export_if_constant(&e, tw_node_read(node, i));
        for (int i = 0; i < node->out_count; i++) {
            const tw_tensor *out = node->out[i];
            if (out && !e.written[out->id] && (out->dtype || out->source))
                TW_APPEND(arena, proto, value_info) = tw_proto_info(arena, out);
        }
    }
    return proto;
}

/* The file format that came out with an opset. From 4 on, initializers need not be inputs. */
static int ir_version_for(int opset)
{
    return opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : opset >= 12 ? 7 : 6;
}

/* The markers of custom ops are kept only in a copy that stays in memory. */
static tw_status pack_model(tw_arena *arena, const tw_graph *graph, bool keeps_markers,
                            tw_bytes *out, tw_error *err)
{
    TW_GUARD(arena, err);
    Onnx__ModelProto *model = TW_MESSAGE_LIKE(arena, model_proto, graph->source);
    if (!graph->source) {
        model->producer_name = "tilewright";
        model->producer_version = TW_VERSION;
    }
    model->has_ir_version = true;
    model->ir_version = tw_max(model->ir_version, ir_version_for(graph->opset));
    model->graph = tw_export_graph(arena, graph, model->graph);
    model->n_opset_import = 0;
    tw_proto_add_opset(arena, model, "", graph->opset);
    for (int i = 0; i < graph->import_count; i++)
        tw_proto_add_opset(arena, model, graph->imports[i].domain, graph->imports[i].version);
    tw_define_suppression(arena, graph, model);
    if (!keeps_markers)
        TW_TRY(tw_close_custom_ops(arena, graph, model, err));
    return tw_onnx_pack(model, out, err);
}

static tw_status serialize(const tw_graph *graph, bool keeps_markers, tw_bytes *out, tw_error *err)
{
    tw_arena arena = {0};
    tw_status status = pack_model(&arena, graph, keeps_markers, out, err);
    tw_arena_free(&arena);
    return status;
}

tw_status tw_onnx_serialize(const tw_graph *graph, tw_bytes *out, tw_error *err)
{
    return serialize(graph, false, out, err);
}

tw_status tw_onnx_write(const tw_graph *graph, const char *path, tw_error *err)
{
    tw_bytes bytes;
    if (tw_onnx_serialize(graph, &bytes, err) != TW_OK)
        return tw_error_wrap(err, "%s", path);
    tw_status status = tw_write_file(path, bytes.data, bytes.size, err);
    free(bytes.data);
    return status;
}

tw_status tw_graph_copy(const tw_graph *graph, tw_graph **out, tw_error *err)
{
    tw_bytes bytes;
    TW_TRY(serialize(graph, true, &bytes, err));
    tw_status status = tw_onnx_parse(bytes.data, bytes.size, NULL, out, err);
    free(bytes.data);
    return status;
}
