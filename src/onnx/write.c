/* From a graph to a file. Each message starts as a copy of the one that was read, if any. */
#include "onnx/convert.h"
#include "onnx/custom.h"
#include "onnx/onnx.h"

#include <stdlib.h>
#include <string.h>

static void *message(tw_arena *arena, const ProtobufCMessageDescriptor *type, const void *original)
{
    if (original)
        return tw_arena_copy(arena, original, type->sizeof_message);
    void *fresh = tw_arena_alloc(arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, fresh);
    return fresh;
}

static Onnx__TensorShapeProto *export_shape(tw_arena *arena, const tw_tensor *tensor)
{
    Onnx__TensorShapeProto *shape = message(arena, &onnx__tensor_shape_proto__descriptor, NULL);
    for (int i = 0; i < tensor->shape.rank; i++) {
        Onnx__TensorShapeProto__Dimension *dim =
            message(arena, &onnx__tensor_shape_proto__dimension__descriptor, NULL);
        dim->dim_value = tensor->shape.dims[i];
        dim->has_dim_value = dim->dim_value >= 0;
        if (!dim->has_dim_value && tensor->dim_names)
            dim->dim_param = (char *)tensor->dim_names[i];
        *TW_PUSH(arena, shape->dim, shape->n_dim) = dim;
    }
    return shape;
}

static Onnx__ValueInfoProto *export_info(tw_arena *arena, const tw_tensor *tensor)
{
    Onnx__ValueInfoProto *info =
        message(arena, &onnx__value_info_proto__descriptor, tensor->source);
    info->name = (char *)tensor->name;
    if (tensor->dtype == TW_DTYPE_UNKNOWN)
        return info;
    Onnx__TypeProto__Tensor *type = message(arena, &onnx__type_proto__tensor__descriptor, NULL);
    type->has_elem_type = true;
    type->elem_type = tensor->dtype;
    type->shape = tensor->has_shape ? export_shape(arena, tensor) : NULL;
    info->type = message(arena, &onnx__type_proto__descriptor, info->type);
    info->type->tensor_type = type;
    return info;
}

Onnx__AttributeProto *tw_export_attr(tw_arena *arena, const tw_attr *attr)
{
    Onnx__AttributeProto *proto = message(arena, &onnx__attribute_proto__descriptor, attr->source);
    proto->name = (char *)attr->name;
    switch (attr->kind) {
    case TW_ATTR_OPAQUE:
        return proto;
    case TW_ATTR_FLOAT:
        proto->has_f = true;
        proto->f = attr->floats[0];
        break;
    case TW_ATTR_INT:
        proto->has_i = true;
        proto->i = attr->ints[0];
        break;
    case TW_ATTR_STRING:
        proto->has_s = true;
        proto->s = (ProtobufCBinaryData){attr->count, (uint8_t *)attr->string};
        break;
    case TW_ATTR_TENSOR:
        proto->t = tw_tensor_to_proto(arena, attr->tensor);
        break;
    case TW_ATTR_FLOATS:
        proto->n_floats = attr->count;
        proto->floats = (float *)attr->floats;
        break;
    case TW_ATTR_INTS:
        proto->n_ints = attr->count;
        proto->ints = (int64_t *)attr->ints;
        break;
    }
    proto->has_type = true;
    proto->type = attr->kind;
    return proto;
}

static char **export_names(tw_arena *arena, tw_tensor *const *tensors, int count)
{
    char **names = TW_NEW(arena, char *, count);
    for (int i = 0; i < count; i++)
        names[i] = (char *)(tensors[i] ? tensors[i]->name : "");
    return names;
}

static Onnx__NodeProto *export_node(tw_arena *arena, const tw_node *node)
{
    Onnx__NodeProto *proto = message(arena, &onnx__node_proto__descriptor, node->source);
    proto->name = (char *)node->name;
    proto->op_type = (char *)node->op_type;
    proto->domain = node->domain[0] ? (char *)node->domain : NULL;
    proto->n_input = node->in_count;
    proto->input = export_names(arena, node->in, node->in_count);
    proto->n_output = node->out_count;
    proto->output = export_names(arena, node->out, node->out_count);
    proto->n_attribute = 0;
    for (int i = 0; i < node->attr_count; i++)
        *TW_PUSH(arena, proto->attribute, proto->n_attribute) =
            tw_export_attr(arena, &node->attrs[i]);
    return proto;
}

typedef struct exporter {
    tw_arena *arena;
    Onnx__GraphProto *proto;
    bool *written; /* by tensor id */
} exporter;

static void export_if_constant(exporter *e, const tw_tensor *tensor)
{
    if (!tensor || e->written[tensor->id] || !(tensor->data || tensor->opaque))
        return;
    e->written[tensor->id] = true;
    *TW_PUSH(e->arena, e->proto->initializer, e->proto->n_initializer) =
        tw_tensor_to_proto(e->arena, tensor);
}

Onnx__GraphProto *tw_export_graph(tw_arena *arena, const tw_graph *graph,
                                  const Onnx__GraphProto *original)
{
    Onnx__GraphProto *proto = message(arena, &onnx__graph_proto__descriptor, original);
    exporter e = {arena, proto, TW_NEW(arena, bool, graph->tensor_count)};
    if (!*tw_proto_text(proto->name))
        proto->name = "graph";
    proto->n_node = proto->n_initializer = proto->n_sparse_initializer = 0;
    proto->n_input = proto->n_output = proto->n_value_info = 0;
    for (int i = 0; i < graph->input_count; i++) {
        *TW_PUSH(arena, proto->input, proto->n_input) = export_info(arena, graph->inputs[i]);
        e.written[graph->inputs[i]->id] = true;
    }
    for (int i = 0; i < graph->output_count; i++) {
        *TW_PUSH(arena, proto->output, proto->n_output) = export_info(arena, graph->outputs[i]);
        export_if_constant(&e, graph->outputs[i]);
        e.written[graph->outputs[i]->id] = true;
    }
    for (const tw_node *node = graph->first; node; node = node->next) {
        *TW_PUSH(arena, proto->node, proto->n_node) = export_node(arena, node);
        for (int i = 0; i < tw_node_read_count(node); i++)
            export_if_constant(&e, tw_node_read(node, i));
        for (int i = 0; i < node->out_count; i++) {
            const tw_tensor *out = node->out[i];
            if (out && !e.written[out->id] && (out->dtype || out->source))
                *TW_PUSH(arena, proto->value_info, proto->n_value_info) = export_info(arena, out);
        }
    }
    return proto;
}

static void add_opset(tw_arena *arena, Onnx__ModelProto *model, const char *domain, int version)
{
    Onnx__OperatorSetIdProto *id = message(arena, &onnx__operator_set_id_proto__descriptor, NULL);
    id->domain = (char *)domain;
    id->has_version = true;
    id->version = version;
    *TW_PUSH(arena, model->opset_import, model->n_opset_import) = id;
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
    Onnx__ModelProto *model = message(arena, &onnx__model_proto__descriptor, graph->source);
    if (!graph->source) {
        model->producer_name = "tilewright";
        model->producer_version = TW_VERSION;
    }
    model->has_ir_version = true;
    model->ir_version = tw_max(model->ir_version, ir_version_for(graph->opset));
    model->graph = tw_export_graph(arena, graph, model->graph);
    model->n_opset_import = 0;
    add_opset(arena, model, "", graph->opset);
    for (int i = 0; i < graph->import_count; i++)
        add_opset(arena, model, graph->imports[i].domain, graph->imports[i].version);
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
