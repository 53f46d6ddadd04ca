/* Writes fixed.onnx: a node for each value, a function for each distinct body, and the metadata. */
#include "fixed/custom.h"
#include "fixed/onnx_format.h"
#include "fixed/onnx_io.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { IR_VERSION = 8, OPSET = 18 };

typedef struct known_function {
    tw_fx_op op;
    tw_bytes body; /* packed, in the arena */
    char *name;
} known_function;

typedef struct fx_writer {
    tw_arena arena;
    const tw_fx_graph *graph;
    char *metadata;
    tw_bytes *out;
    Onnx__ModelProto *model;
    const char *prefix; /* of the values' names, and of no port's */
    known_function *functions;
    int function_count;
} fx_writer;

/* JSON is UTF-8; a model's names need not be. */
static json_t *json_name(const char *name)
{
    json_t *valid = json_string(name);
    char *ascii = valid ? NULL : strdup(name);
    if (!ascii)
        return valid;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 127)
            *c = '?';
    valid = json_string(ascii);
    free(ascii);
    return valid;
}

static json_t *appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *describe_ports(const tw_fx_port *ports, int count)
{
    json_t *array = json_array();
    for (const tw_fx_port *p = ports; p && p < ports + count; p++)
        array = appended(array, json_pack("{so si sb sf sf}", "name", json_name(p->name),
                                          "frac_bits", p->frac_bits, "is_integer", p->is_integer,
                                          "min", p->min, "max", p->max));
    return array;
}

/* From malloc. NULL if a range is not finite, or memory runs out. */
static char *describe(const tw_fx_graph *graph)
{
    json_t *origins = json_array();
    for (int i = 0; i < graph->origin_count; i++) {
        const tw_fx_origin *o = &graph->origins[i];
        origins = appended(origins, json_pack("{so so sI}", "name", json_name(o->name), "op_type",
                                              json_name(o->op_type), "macs", (json_int_t)o->macs));
    }
    json_t *all = json_pack(
        "{so so so}", "inputs", describe_ports(graph->inputs, graph->input_count), "outputs",
        describe_ports(graph->outputs, graph->output_count), "origins", origins);
    char *text = all ? json_dumps(all, JSON_COMPACT) : NULL;
    json_decref(all);
    return text;
}

static void add_metadata(fx_writer *w, const char *key, char *value)
{
    Onnx__StringStringEntryProto *entry = TW_FX_MESSAGE(&w->arena, string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = value;
    *TW_PUSH(&w->arena, w->model->metadata_props, w->model->n_metadata_props) = entry;
}

static void import_opset(fx_writer *w, const char *domain, int version)
{
    Onnx__OperatorSetIdProto *opset = TW_FX_MESSAGE(&w->arena, operator_set_id_proto);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    *TW_PUSH(&w->arena, w->model->opset_import, w->model->n_opset_import) = opset;
}

/* Inputs, then outputs. */
static const tw_fx_port *port_at(const tw_fx_graph *graph, int i)
{
    return i < graph->input_count ? &graph->inputs[i] : &graph->outputs[i - graph->input_count];
}

static const char *unused_prefix(fx_writer *w)
{
    int64_t length = 0;
    for (int i = 0; i < w->graph->input_count + w->graph->output_count; i++)
        length = tw_max(length, (int64_t)strspn(port_at(w->graph, i)->name, "%"));
    return memset(TW_NEW(&w->arena, char, length + 2), '%', length + 1);
}

static char *value_name(fx_writer *w, const tw_fx *value)
{
    return tw_arena_printf(&w->arena, "%s%d", w->prefix, value->id);
}

static Onnx__ValueInfoProto *declare_port(tw_arena *arena, const tw_fx_port *port)
{
    Onnx__TensorShapeProto *shape = TW_FX_MESSAGE(arena, tensor_shape_proto);
    for (int i = 0; i < port->value->shape.rank; i++) {
        Onnx__TensorShapeProto__Dimension *dim =
            TW_FX_MESSAGE(arena, tensor_shape_proto__dimension);
        dim->has_dim_value = true;
        dim->dim_value = port->value->shape.dims[i];
        *TW_PUSH(arena, shape->dim, shape->n_dim) = dim;
    }
    Onnx__ValueInfoProto *info = TW_FX_MESSAGE(arena, value_info_proto);
    info->name = (char *)port->name;
    info->type = TW_FX_MESSAGE(arena, type_proto);
    info->type->tensor_type = TW_FX_MESSAGE(arena, type_proto__tensor);
    info->type->tensor_type->has_elem_type = true;
    info->type->tensor_type->elem_type = TW_INT32;
    info->type->tensor_type->shape = shape;
    return info;
}

static Onnx__NodeProto *value_node(fx_writer *w, const tw_fx *value);

static Onnx__FunctionProto *custom_function(fx_writer *w, const tw_fx_graph *body)
{
    Onnx__FunctionProto *function = TW_FX_MESSAGE(&w->arena, function_proto);
    for (int i = 0; i < body->value_count; i++) {
        const tw_fx *value = body->values[i];
        Onnx__NodeProto *node;
        if (value->op == TW_FX_INPUT) {
            char *name = tw_arena_printf(&w->arena, "x%zu", function->n_input);
            *TW_PUSH(&w->arena, function->input, function->n_input) = name;
            node = tw_fx_new_node(&w->arena, "Identity", (const char *[]){name}, 1,
                                  value_name(w, value));
        } else {
            node = value_node(w, value);
        }
        *TW_PUSH(&w->arena, function->node, function->n_node) = node;
    }
    *TW_PUSH(&w->arena, function->output, function->n_output) =
        value_name(w, body->outputs[0].value);
    return function;
}

static void add_arguments(tw_arena *arena, Onnx__NodeProto *node, const char *kind,
                          const tw_fx_argument *arguments, int count)
{
    for (int i = 0; i < count; i++) {
        const tw_fx_argument *a = &arguments[i];
        int64_t numbers[TW_FX_DIMS_AT + TW_MAX_RANK] = {
            [TW_FX_FRAC_BITS_AT] = a->frac_bits, [TW_FX_MIN_AT] = a->min, [TW_FX_MAX_AT] = a->max};
        memcpy(numbers + TW_FX_DIMS_AT, a->shape.dims, sizeof a->shape.dims);
        tw_fx_add_ints(arena, node, tw_arena_printf(arena, "%s%d", kind, i), numbers,
                       TW_FX_DIMS_AT + a->shape.rank);
    }
}

static void add_custom_attributes(tw_arena *arena, Onnx__NodeProto *node,
                                  const tw_fx_custom *custom)
{
    const tw_call *call = &custom->call;
    tw_fx_add_attribute(arena, node, "function", TW_ATTR_STRING)->s =
        (ProtobufCBinaryData){strlen(call->function), (uint8_t *)call->function};
    if (call->constant_count > 0)
        tw_fx_add_ints(arena, node, "constants", call->constants, call->constant_count);
    tw_fx_add_attribute(arena, node, "scratch_bytes", TW_ATTR_INT)->i = call->scratch_bytes;
    add_arguments(arena, node, "operand", custom->operands, custom->operand_count);
    add_arguments(arena, node, "result", custom->results, custom->result_count);
}

/* Finds or adds the function that `call` needs, and gives its name: Conv, Conv_2 and so on. */
static char *function_for(fx_writer *w, const tw_fx *value, const Onnx__NodeProto *call)
{
    Onnx__FunctionProto *function = value->custom ? custom_function(w, value->custom->body)
                                                  : tw_fx_function_body(&w->arena, value);
    for (size_t i = 0; i < call->n_attribute; i++)
        *TW_PUSH(&w->arena, function->attribute, function->n_attribute) = call->attribute[i]->name;
    tw_bytes body = {TW_NEW(&w->arena, uint8_t, onnx__function_proto__get_packed_size(function)),
                     0};
    body.size = onnx__function_proto__pack(function, body.data);
    int variant = 1;
    for (int i = 0; i < w->function_count; i++) {
        const known_function *known = &w->functions[i];
        if (known->op != value->op)
            continue;
        if (known->body.size == body.size && memcmp(known->body.data, body.data, body.size) == 0)
            return known->name;
        variant++;
    }
    function->name = (char *)tw_fx_op_name(value->op);
    if (variant > 1)
        function->name = tw_arena_printf(&w->arena, "%s_%d", function->name, variant);
    function->domain = TW_FX_DOMAIN;
    function->opset_import = w->model->opset_import;
    function->n_opset_import = value->custom ? 2 : 1;
    *TW_PUSH(&w->arena, w->model->functions, w->model->n_functions) = function;
    *TW_PUSH(&w->arena, w->functions, w->function_count) =
        (known_function){value->op, body, function->name};
    return function->name;
}

static Onnx__NodeProto *call_node(fx_writer *w, const tw_fx *value)
{
    const char **inputs = TW_NEW(&w->arena, const char *, value->in_count);
    for (int k = 0; k < value->in_count; k++)
        inputs[k] = value_name(w, value->in[k]);
    Onnx__NodeProto *node =
        tw_fx_new_node(&w->arena, NULL, inputs, value->in_count, value_name(w, value));
    tw_fx copy = *value;
    tw_fx_field fields[TW_FX_MAX_FIELDS];
    for (int i = 0, count = tw_fx_fields(&copy, fields); i < count; i++) {
        const tw_fx_field *f = &fields[i];
        int64_t numbers[TW_MAX_RANK];
        for (int k = 0; k < f->count; k++)
            numbers[k] = f->size == 8 ? ((int64_t *)f->member)[k] : ((int32_t *)f->member)[k];
        tw_fx_add_ints(&w->arena, node, f->name, numbers, f->count);
    }
    if (value->custom)
        add_custom_attributes(&w->arena, node, value->custom);
    const char *origin = value->origin < 0 ? "" : w->graph->origins[value->origin].name;
    node->name = tw_arena_printf(&w->arena, "%s#%d", origin, value->id);
    node->domain = TW_FX_DOMAIN;
    node->op_type = function_for(w, value, node);
    return node;
}

static Onnx__NodeProto *value_node(fx_writer *w, const tw_fx *value)
{
    if (value->op == TW_FX_CONSTANT)
        return tw_fx_new_constant(&w->arena, tw_fx_dtype(value->type), &value->shape, value->data,
                                  value_name(w, value));
    if (value->op != TW_FX_INPUT)
        return call_node(w, value);
    const tw_fx_port *port = w->graph->inputs;
    while (port->value != value)
        port++;
    return tw_fx_new_node(&w->arena, "Identity", &port->name, 1, value_name(w, value));
}

static tw_status add_port(fx_writer *w, int index, tw_error *err)
{
    Onnx__GraphProto *proto = w->model->graph;
    const tw_fx_port *port = port_at(w->graph, index), *namesake = NULL;
    bool is_input = index < w->graph->input_count;
    for (int i = 0; i < index && !namesake; i++)
        if (strcmp(port_at(w->graph, i)->name, port->name) == 0)
            namesake = port_at(w->graph, i);
    if (!port->name[0])
        return tw_fail(err, TW_ERROR_INPUT, "an input or output has no name");
    if (namesake && namesake->value != port->value)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "two different inputs or outputs are named '%s'",
                       port->name);
    if (is_input)
        *TW_PUSH(&w->arena, proto->input, proto->n_input) = declare_port(&w->arena, port);
    else
        *TW_PUSH(&w->arena, proto->output, proto->n_output) = declare_port(&w->arena, port);
    if (!is_input && !namesake) {
        const char *source = value_name(w, port->value);
        Onnx__NodeProto *node = tw_fx_new_node(&w->arena, "Identity", &source, 1, port->name);
        *TW_PUSH(&w->arena, proto->node, proto->n_node) = node;
    }
    return TW_OK;
}

static tw_status write_model(fx_writer *w, tw_error *err)
{
    TW_GUARD(&w->arena, err);
    Onnx__ModelProto *model = w->model = TW_FX_MESSAGE(&w->arena, model_proto);
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->producer_name = "tilewright";
    model->producer_version = TW_VERSION;
    model->graph = TW_FX_MESSAGE(&w->arena, graph_proto);
    model->graph->name = "fixed";
    import_opset(w, "", OPSET);
    import_opset(w, TW_FX_DOMAIN, 1);
    add_metadata(w, TW_FX_VERSION_KEY, tw_arena_printf(&w->arena, "%d", TW_FX_FORMAT_VERSION));
    add_metadata(w, TW_FX_METADATA_KEY, w->metadata);

    w->prefix = unused_prefix(w);
    for (int i = 0; i < w->graph->value_count; i++) {
        Onnx__NodeProto *node = value_node(w, w->graph->values[i]);
        *TW_PUSH(&w->arena, model->graph->node, model->graph->n_node) = node;
    }
    for (int i = 0; i < w->graph->input_count + w->graph->output_count; i++)
        TW_TRY(add_port(w, i, err));
    return tw_onnx_pack(model, w->out, err);
}

tw_status tw_fx_onnx_serialize(const tw_fx_graph *graph, tw_bytes *out, tw_error *err)
{
    fx_writer w = {.graph = graph, .metadata = describe(graph), .out = out};
    if (!w.metadata)
        return tw_fail(err, TW_ERROR_INPUT, "the range of an input or output is not finite");
    tw_status status = write_model(&w, err);
    tw_arena_free(&w.arena);
    free(w.metadata);
    return status;
}

tw_status tw_fx_onnx_write(const tw_fx_graph *graph, const char *path, tw_error *err)
{
    tw_bytes bytes;
    TW_TRY(tw_fx_onnx_serialize(graph, &bytes, err));
    tw_status status = tw_write_file(path, bytes.data, bytes.size, err);
    free(bytes.data);
    return status;
}
