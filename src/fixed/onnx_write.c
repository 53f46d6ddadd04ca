/* Writes fixed.onnx: a node for each value, a function for each distinct body, and the metadata. */
#include "base/text.h"
#include "fixed/custom.h"
#include "fixed/onnx_format.h"
#include "fixed/onnx_io.h"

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

static json_t *describe_ports(const tw_fx_port *ports, int count)
{
    json_t *array = json_array();
    for (const tw_fx_port *p = ports; p && p < ports + count; p++) {
        json_t *port =
            json_pack("{so si sb sf sf}", "name", tw_json_name(p->name), "frac_bits", p->frac_bits,
                      "is_integer", p->is_integer, "min", p->min, "max", p->max);
        if (p->state_bits)
            port = tw_json_merged(port, json_pack("{si}", "state_bits", p->state_bits));
        if (p->cache_axis)
            port = tw_json_merged(port, json_pack("{si}", "cache_axis", p->cache_axis));
        if (p->is_position)
            port = tw_json_merged(port, json_pack("{sb}", "is_position", true));
        array = tw_json_appended(array, port);
    }
    return array;
}

/* From malloc. NULL if a range is not finite, or memory runs out. */
static char *describe(const tw_fx_graph *graph)
{
    json_t *origins = json_array();
    for (int i = 0; i < graph->origin_count; i++) {
        const tw_fx_origin *o = &graph->origins[i];
        origins = tw_json_appended(origins, json_pack("{so so sI}", "name", tw_json_name(o->name),
                                                      "op_type", tw_json_name(o->op_type), "macs",
                                                      (json_int_t)o->macs));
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
    Onnx__StringStringEntryProto *entry = TW_MESSAGE(&w->arena, string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = value;
    TW_APPEND(&w->arena, w->model, metadata_props) = entry;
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

static Onnx__NodeProto *value_node(fx_writer *w, const tw_fx *value);

static Onnx__FunctionProto *custom_function(fx_writer *w, const tw_fx_graph *body)
{
    Onnx__FunctionProto *function = TW_MESSAGE(&w->arena, function_proto);
    for (int i = 0; i < body->value_count; i++) {
        const tw_fx *value = body->values[i];
        Onnx__NodeProto *node;
        if (value->op == TW_FX_INPUT) {
            char *name = tw_arena_printf(&w->arena, "x%zu", function->n_input);
            TW_APPEND(&w->arena, function, input) = name;
            node = tw_proto_node(&w->arena, "Identity", (const char *[]){name}, 1,
                                 value_name(w, value));
        } else {
            node = value_node(w, value);
        }
        TW_APPEND(&w->arena, function, node) = node;
    }
    TW_APPEND(&w->arena, function, output) = value_name(w, body->outputs[0].value);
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
        tw_proto_add_ints(arena, node, tw_arena_printf(arena, "%s%d", kind, i), numbers,
                          TW_FX_DIMS_AT + a->shape.rank);
    }
}

static void add_custom_attributes(tw_arena *arena, Onnx__NodeProto *node,
                                  const tw_fx_custom *custom)
{
    const tw_call *call = &custom->call;
    tw_proto_add_string(arena, node, "function", call->function);
    if (call->constant_count > 0)
        tw_proto_add_ints(arena, node, "constants", call->constants, call->constant_count);
    tw_proto_add_int(arena, node, "scratch_bytes", call->scratch_bytes);
    add_arguments(arena, node, "operand", custom->operands, custom->operand_count);
    add_arguments(arena, node, "result", custom->results, custom->result_count);
}

/* Finds or adds the function that `call` needs, and gives its name: Conv, Conv_2 and so on. */
static char *function_for(fx_writer *w, const tw_fx *value, const Onnx__NodeProto *call)
{
    Onnx__FunctionProto *function = value->custom ? custom_function(w, value->custom->body)
                                                  : tw_fx_function_body(&w->arena, value);
    for (size_t i = 0; i < call->n_attribute; i++)
        TW_APPEND(&w->arena, function, attribute) = call->attribute[i]->name;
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
    TW_APPEND(&w->arena, w->model, functions) = function;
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
        tw_proto_node(&w->arena, NULL, inputs, value->in_count, value_name(w, value));
    tw_fx copy = *value;
    tw_fx_field fields[TW_FX_MAX_FIELDS];
    for (int i = 0, count = tw_fx_fields(&copy, fields); i < count; i++) {
        const tw_fx_field *f = &fields[i];
        int64_t numbers[TW_MAX_RANK];
        for (int k = 0; k < f->count; k++)
            numbers[k] = f->size == 8 ? ((int64_t *)f->member)[k] : ((int32_t *)f->member)[k];
        tw_proto_add_ints(&w->arena, node, f->name, numbers, f->count);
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
    if (value->op == TW_FX_CONSTANT) {
        tw_tensor constant = {
            .dtype = tw_fx_dtype(value->type), .shape = value->shape, .data = (void *)value->data};
        return tw_proto_constant(&w->arena, &constant, value_name(w, value));
    }
    if (value->op != TW_FX_INPUT)
        return call_node(w, value);
    const tw_fx_port *port = w->graph->inputs;
    while (port->value != value)
        port++;
    return tw_proto_node(&w->arena, "Identity", &port->name, 1, value_name(w, value));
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
    tw_tensor declared = {port->name, .dtype = tw_fx_dtype(port->value->type), .has_shape = true,
                          .shape = port->value->shape};
    if (is_input)
        TW_APPEND(&w->arena, proto, input) = tw_proto_info(&w->arena, &declared);
    else
        TW_APPEND(&w->arena, proto, output) = tw_proto_info(&w->arena, &declared);
    if (!is_input && !namesake) {
        const char *source = value_name(w, port->value);
        Onnx__NodeProto *node = tw_proto_node(&w->arena, "Identity", &source, 1, port->name);
        TW_APPEND(&w->arena, proto, node) = node;
    }
    return TW_OK;
}

static tw_status write_model(fx_writer *w, tw_error *err)
{
    TW_GUARD(&w->arena, err);
    Onnx__ModelProto *model = w->model = TW_MESSAGE(&w->arena, model_proto);
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->producer_name = "tilewright";
    model->producer_version = TW_VERSION;
    model->graph = TW_MESSAGE(&w->arena, graph_proto);
    model->graph->name = "fixed";
    tw_proto_add_opset(&w->arena, model, "", OPSET);
    tw_proto_add_opset(&w->arena, model, TW_FX_DOMAIN, 1);
    add_metadata(w, TW_FX_VERSION_KEY, tw_arena_printf(&w->arena, "%d", TW_FX_FORMAT_VERSION));
    add_metadata(w, TW_FX_METADATA_KEY, w->metadata);

    w->prefix = unused_prefix(w);
    for (int i = 0; i < w->graph->value_count; i++) {
        Onnx__NodeProto *node = value_node(w, w->graph->values[i]);
        TW_APPEND(&w->arena, model->graph, node) = node;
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
