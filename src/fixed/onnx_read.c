/* Reads fixed.onnx. Every node goes through the builder, which checks it and proves its bounds. */
#include "base/text.h"
#include "fixed/custom.h"
#include "fixed/onnx_format.h"
#include "fixed/onnx_io.h"
#include "fixed/states.h"

#include <stdlib.h>
#include <string.h>

/* Wider than any lowering chooses, and narrow enough for 2^frac_bits to be a normal double. */
enum { MAX_FRAC_BITS = 512 };

typedef struct fx_reader {
    const Onnx__ModelProto *model;
    const Onnx__GraphProto *proto;
    Onnx__NodeProto *const *nodes; /* the graph's, or those of the body that is being read */
    json_t *inputs, *outputs, *origins;
    tw_fx_builder b;
} fx_reader;

static const char *metadata(const Onnx__ModelProto *model, const char *key)
{
    return tw_proto_entry(model->metadata_props, model->n_metadata_props, key);
}

static bool is_standard(const Onnx__NodeProto *node, const char *op_type, size_t input_count)
{
    return !*tw_proto_domain(node->domain) && tw_proto_same(node->op_type, op_type) &&
           node->n_input == input_count && node->n_output == 1;
}

static tw_status builder_status(const fx_reader *r, tw_error *err)
{
    if (r->b.error.status != TW_OK)
        *err = r->b.error;
    return r->b.error.status;
}

/* A value's name ends in its id. */
static tw_status find_value(const fx_reader *r, const char *name, tw_fx **out, tw_error *err)
{
    unsigned long id = strtoul(name + strspn(name, "%"), NULL, 10);
    if (id >= (unsigned long)r->b.graph->value_count ||
        !tw_proto_same(r->nodes[id]->output[0], name))
        return tw_fail(err, TW_ERROR_INPUT, "no earlier node gives '%s'", name);
    *out = r->b.graph->values[id];
    return TW_OK;
}

static tw_status read_port(const Onnx__ValueInfoProto *info, json_t *description, tw_fx_port *port,
                           tw_shape *shape, tw_error *err)
{
    const Onnx__TypeProto__Tensor *type = info->type ? info->type->tensor_type : NULL;
    *port = (tw_fx_port){.name = tw_proto_text(info->name)};
    port->cache_axis = (int)tw_json_integer(description, "cache_axis");
    port->is_position = json_is_true(json_object_get(description, "is_position"));
    tw_dtype dtype = tw_fx_dtype(tw_fx_declared_type(port));
    if (!type || type->elem_type != (int)dtype || !type->shape || type->shape->n_dim > TW_MAX_RANK)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not %s of a known shape", port->name,
                       tw_dtype_name(dtype));
    *shape = (tw_shape){.rank = (int)type->shape->n_dim};
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = type->shape->dim[i]->dim_value;
    json_int_t frac_bits = 0;
    int is_integer = 0;
    if (json_unpack(description, "{sI sb sF sF s?i}", "frac_bits", &frac_bits, "is_integer",
                    &is_integer, "min", &port->min, "max", &port->max, "state_bits",
                    &port->state_bits) != 0 ||
        frac_bits < -MAX_FRAC_BITS || frac_bits > MAX_FRAC_BITS)
        return tw_fail(err, TW_ERROR_INPUT, "the metadata of '%s' is missing or wrong", port->name);
    port->frac_bits = (int)frac_bits;
    port->is_integer = is_integer;
    return TW_OK;
}

static tw_status read_input(fx_reader *r, const Onnx__NodeProto *node, tw_error *err)
{
    size_t index = r->b.graph->input_count;
    if (index >= r->proto->n_input || !tw_proto_same(r->proto->input[index]->name, node->input[0]))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not the next input", node->input[0]);
    tw_fx_port port;
    tw_shape shape;
    TW_TRY(read_port(r->proto->input[index], json_array_get(r->inputs, index), &port, &shape, err));
    tw_fx_input(&r->b, &port, &shape);
    return TW_OK;
}

static tw_status read_constant(fx_reader *r, const Onnx__NodeProto *node, tw_error *err)
{
    const Onnx__TensorProto *proto = node->n_attribute == 1 ? node->attribute[0]->t : NULL;
    for (tw_fx_type type = TW_FX_I32; proto && type <= TW_FX_I8; type++)
        if (proto->data_type == (int32_t)tw_fx_dtype(type) && proto->data_location == 0) {
            tw_tensor tensor = {0};
            TW_TRY(tw_tensor_from_proto(&r->b.graph->arena, proto, &tensor, err));
            tw_fx_constant(&r->b, type, &tensor.shape, tensor.data);
            return TW_OK;
        }
    return tw_fail(err, TW_ERROR_INPUT, "not an int32, uint8 or int8 tensor within the file");
}

static const Onnx__AttributeProto *find_attribute(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (tw_proto_same(node->attribute[i]->name, name))
            return node->attribute[i];
    return NULL;
}

static bool read_field(const Onnx__NodeProto *node, const tw_fx_field *field)
{
    const Onnx__AttributeProto *attribute = find_attribute(node, field->name);
    if (!attribute || attribute->n_ints != (size_t)field->count)
        return false;
    for (int k = 0; k < field->count; k++) {
        int64_t number = attribute->ints[k];
        if (number < INT32_MIN || number > INT32_MAX)
            return false;
        if (field->size == 8)
            ((int64_t *)field->member)[k] = number;
        else
            ((int32_t *)field->member)[k] = (int32_t)number;
    }
    return true;
}

static tw_status read_fields(const fx_reader *r, const Onnx__NodeProto *node, tw_fx *like,
                             tw_error *err)
{
    const Onnx__AttributeProto *shape = find_attribute(node, "shape");
    like->shape.rank = like->op == TW_FX_RESHAPE && shape
                           ? (int)tw_min((int64_t)shape->n_ints, TW_MAX_RANK)
                           : like->in[0]->shape.rank;
    tw_fx_field fields[TW_FX_MAX_FIELDS];
    for (int i = 0, count = tw_fx_fields(like, fields); i < count; i++)
        if (!read_field(node, &fields[i]))
            return tw_fail(err, TW_ERROR_INPUT, "attribute '%s' is missing or wrong",
                           fields[i].name);
    if (like->origin < -1 || like->origin >= r->b.graph->origin_count || like->type > TW_FX_I8)
        return tw_fail(err, TW_ERROR_INPUT, "its origin or type is out of range");
    return TW_OK;
}

/* A function's name is its primitive's, with or without a suffix such as _2. */
static bool find_op(const char *name, tw_fx_op *op)
{
    size_t length = strcspn(name, "_");
    for (*op = TW_FX_CONV; *op <= TW_FX_CUSTOM; ++*op)
        if (strlen(tw_fx_op_name(*op)) == length && strncmp(tw_fx_op_name(*op), name, length) == 0)
            return true;
    return false;
}

static tw_status read_arguments(tw_arena *arena, const Onnx__NodeProto *node, const char *kind,
                                const tw_fx_argument **out, int *count, tw_error *err)
{
    tw_fx_argument *arguments = NULL;
    const Onnx__AttributeProto *found;
    while ((found = find_attribute(node, tw_arena_printf(arena, "%s%d", kind, *count)))) {
        int32_t numbers[TW_FX_DIMS_AT + TW_MAX_RANK] = {0};
        int rank = (int)found->n_ints - TW_FX_DIMS_AT;
        if (rank < 0 || rank > TW_MAX_RANK ||
            !read_field(node, &(tw_fx_field){found->name, numbers, 4, (int)found->n_ints}))
            return tw_fail(err, TW_ERROR_INPUT, "attribute '%s' is wrong", found->name);
        tw_fx_argument *a = TW_PUSH(arena, arguments, *count);
        *a = (tw_fx_argument){.shape.rank = rank,
                              .frac_bits = numbers[TW_FX_FRAC_BITS_AT],
                              .min = numbers[TW_FX_MIN_AT],
                              .max = numbers[TW_FX_MAX_AT]};
        for (int i = 0; i < rank; i++)
            a->shape.dims[i] = numbers[TW_FX_DIMS_AT + i];
    }
    *out = arguments;
    return TW_OK;
}

static tw_status read_value(fx_reader *r, int id, tw_error *err);

static tw_status read_body(fx_reader *r, const Onnx__FunctionProto *function,
                           const tw_fx_custom *custom, tw_error *err)
{
    for (int id = 0; id < (int)function->n_node; id++) {
        if (id >= custom->operand_count)
            TW_TRY(read_value(r, id, err));
        else if (is_standard(function->node[id], "Identity", 1))
            tw_fx_input(&r->b, &(tw_fx_port){0}, &custom->operands[id].shape);
        else
            return tw_fail(err, TW_ERROR_INPUT, "its body does not start with its operands");
    }
    tw_fx *result;
    TW_TRY(builder_status(r, err));
    TW_TRY(find_value(r, function->output[0], &result, err));
    tw_fx_output(&r->b, &(tw_fx_port){.value = result});
    return TW_OK;
}

static bool is_in_body(const fx_reader *r)
{
    return r->nodes != r->proto->node;
}

static tw_status read_custom(fx_reader *r, const Onnx__NodeProto *node, tw_fx *like, tw_error *err)
{
    const Onnx__FunctionProto *function = NULL;
    for (size_t i = 0; i < r->model->n_functions; i++)
        if (tw_proto_same(r->model->functions[i]->name, node->op_type))
            function = r->model->functions[i];
    const Onnx__AttributeProto *name = find_attribute(node, "function");
    const Onnx__AttributeProto *constants = find_attribute(node, "constants");
    const Onnx__AttributeProto *scratch = find_attribute(node, "scratch_bytes");
    if (!function || function->n_output != 1 || !name || !name->s.len || !scratch || is_in_body(r))
        return tw_fail(err, TW_ERROR_INPUT, "not a whole custom op");

    tw_arena *arena = &r->b.graph->arena;
    tw_fx_custom *custom = TW_NEW(arena, tw_fx_custom, 1);
    custom->call.function = tw_arena_printf(arena, "%.*s", (int)name->s.len, name->s.data);
    custom->call.scratch_bytes = scratch->i;
    if (constants && constants->n_ints > 0) {
        custom->call.constant_count = (int)constants->n_ints;
        custom->call.constants =
            tw_arena_copy(arena, constants->ints, constants->n_ints * sizeof *constants->ints);
    }
    TW_TRY(read_arguments(arena, node, "operand", &custom->operands, &custom->operand_count, err));
    TW_TRY(read_arguments(arena, node, "result", &custom->results, &custom->result_count, err));

    tw_fx_graph *outer = tw_fx_begin_body(&r->b);
    r->nodes = function->node;
    tw_status status = read_body(r, function, custom, err);
    r->nodes = r->proto->node;
    custom->body = tw_fx_end_body(&r->b, outer);
    like->custom = custom;
    return status;
}

static tw_status read_call(fx_reader *r, const Onnx__NodeProto *node, tw_error *err)
{
    tw_fx like = {.in_count = (int)node->n_input};
    if (!tw_proto_same(node->domain, TW_FX_DOMAIN) ||
        !find_op(tw_proto_text(node->op_type), &like.op) || node->n_output != 1 ||
        like.in_count < 1)
        return tw_fail(err, TW_ERROR_INPUT, "not a primitive");
    like.in = TW_NEW(&r->b.graph->arena, tw_fx *, like.in_count);
    bool all_constant = true;
    for (int k = 0; k < like.in_count; k++) {
        TW_TRY(find_value(r, node->input[k], &like.in[k], err));
        all_constant &= like.in[k]->op == TW_FX_CONSTANT;
    }
    /* No writer leaves such a node, and folding it could take any amount of memory. */
    static const char needless[] = "all of its operands are constant";
    if (all_constant && like.op != TW_FX_EXPAND && like.op != TW_FX_CUSTOM && like.op != TW_FX_SLL)
        return tw_fail(err, TW_ERROR_INPUT, needless);
    TW_TRY(read_fields(r, node, &like, err));
    if (like.op == TW_FX_CUSTOM)
        TW_TRY(read_custom(r, node, &like, err));
    r->b.origin = like.origin;
    const tw_fx *value = tw_fx_rebuild(&r->b, &like, like.in);
    bool was_folded = value && like.op == TW_FX_SLL && value->op == TW_FX_CONSTANT;
    return was_folded ? tw_fail(err, TW_ERROR_INPUT, needless) : TW_OK;
}

static tw_status read_value(fx_reader *r, int id, tw_error *err)
{
    const Onnx__NodeProto *node = r->nodes[id];
    if (is_standard(node, "Identity", 1) && !is_in_body(r))
        TW_TRY(read_input(r, node, err));
    else if (is_standard(node, "Constant", 0))
        TW_TRY(read_constant(r, node, err));
    else
        TW_TRY(read_call(r, node, err));
    TW_TRY(builder_status(r, err));
    if (r->b.graph->value_count != id + 1)
        return tw_fail(err, TW_ERROR_INPUT, "its operands differ in rank");
    return TW_OK;
}

static tw_status read_output(fx_reader *r, size_t index, size_t first_output_node, tw_error *err)
{
    const tw_fx_graph *graph = r->b.graph;
    tw_fx_port port;
    tw_shape shape;
    TW_TRY(
        read_port(r->proto->output[index], json_array_get(r->outputs, index), &port, &shape, err));
    for (int i = 0; i < graph->input_count; i++)
        if (tw_proto_same(graph->inputs[i].name, port.name))
            port.value = graph->inputs[i].value;
    for (size_t i = first_output_node; i < r->proto->n_node && !port.value; i++)
        if (tw_proto_same(r->proto->node[i]->output[0], port.name))
            TW_TRY(find_value(r, r->proto->node[i]->input[0], &port.value, err));
    if (!port.value || port.value->type != tw_fx_declared_type(&port) ||
        !tw_shape_equal(&port.value->shape, &shape))
        return tw_fail(err, TW_ERROR_INPUT, "no node gives output '%s' as it is declared",
                       port.name);
    tw_fx_output(&r->b, &port);
    return TW_OK;
}

static tw_status read_origins(fx_reader *r, tw_error *err)
{
    for (size_t i = 0; i < json_array_size(r->origins); i++) {
        tw_fx_origin origin = {0};
        json_int_t macs = 0;
        if (json_unpack(json_array_get(r->origins, i), "{ss ss sI}", "name", &origin.name,
                        "op_type", &origin.op_type, "macs", &macs) != 0 ||
            macs < 0 || macs > INT64_MAX / (int64_t)json_array_size(r->origins))
            return tw_fail(err, TW_ERROR_INPUT, "the metadata of origin %zu is wrong", i);
        origin.macs = macs;
        tw_fx_begin_origin(&r->b, &origin);
    }
    return TW_OK;
}

static tw_status read_graph(fx_reader *r, tw_error *err)
{
    TW_GUARD(&r->b.graph->arena, err);
    TW_TRY(read_origins(r, err));
    size_t id = 0;
    for (; id < r->proto->n_node; id++) {
        const Onnx__NodeProto *node = r->proto->node[id];
        if (is_standard(node, "Identity", 1) &&
            (size_t)r->b.graph->input_count == r->proto->n_input)
            break;
        if (read_value(r, (int)id, err) != TW_OK)
            return tw_error_wrap(err, "node %zu (%s)", id, tw_proto_text(node->op_type));
    }
    for (size_t i = id; i < r->proto->n_node; i++)
        if (!is_standard(r->proto->node[i], "Identity", 1))
            return tw_fail(err, TW_ERROR_INPUT, "node %zu follows the outputs", i);
    if ((size_t)r->b.graph->input_count != r->proto->n_input || r->proto->n_output == 0)
        return tw_fail(err, TW_ERROR_INPUT, "an input has no node, or there is no output");
    for (size_t i = 0; i < r->proto->n_output; i++)
        TW_TRY(read_output(r, i, id, err));
    TW_TRY(tw_fx_finish(&r->b, err));
    return tw_fx_check_states(r->b.graph, err);
}

static tw_status check_version(const char *version, tw_error *err)
{
    if (!version)
        return tw_fail(err, TW_ERROR_INPUT, "not a fixed-point model");
    char *end;
    long number = strtol(version, &end, 10);
    if (*end || number < 1)
        return tw_fail(err, TW_ERROR_INPUT, "corrupt fixed-point model: its version is not valid");
    if (number > TW_FX_FORMAT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the fixed-point model has format version %ld, and this tilewright reads up "
                       "to %d; upgrade tilewright",
                       number, TW_FX_FORMAT_VERSION);
    return TW_OK;
}

static tw_status read_model(const Onnx__ModelProto *model, tw_fx_graph *graph, tw_error *err)
{
    TW_TRY(check_version(metadata(model, TW_FX_VERSION_KEY), err));
    fx_reader r = {model, model->graph, model->graph->node, .b.graph = graph};
    const char *text = tw_proto_text(metadata(model, TW_FX_METADATA_KEY));
    json_t *json;
    bool is_described = tw_json_parse(text, strlen(text), &json, err) == TW_OK &&
                        json_unpack(json, "{so so so}", "inputs", &r.inputs, "outputs", &r.outputs,
                                    "origins", &r.origins) == 0;
    tw_status status = is_described
                           ? read_graph(&r, err)
                           : tw_fail(err, TW_ERROR_INPUT, "its metadata is missing or wrong");
    json_decref(json);
    return status == TW_ERROR_INPUT ? tw_error_wrap(err, "corrupt fixed-point model") : status;
}

bool tw_fx_onnx_recognize(const void *data, size_t size)
{
    if (!memmem(data, size, TW_FX_VERSION_KEY, strlen(TW_FX_VERSION_KEY)))
        return false;
    tw_arena arena = {0};
    Onnx__ModelProto *model;
    tw_error ignored;
    bool claims = tw_onnx_unpack(&arena, data, size, &model, &ignored) == TW_OK &&
                  metadata(model, TW_FX_VERSION_KEY);
    tw_arena_free(&arena);
    return claims;
}

tw_status tw_fx_onnx_parse(const void *data, size_t size, tw_fx_graph **out, tw_error *err)
{
    tw_fx_graph *graph = tw_fx_graph_new();
    if (!graph)
        return tw_out_of_memory(err);
    tw_arena arena = {0};
    Onnx__ModelProto *model;
    tw_status status = tw_onnx_unpack(&arena, data, size, &model, err);
    if (status == TW_OK)
        status = read_model(model, graph, err);
    tw_arena_free(&arena);
    if (status == TW_OK)
        *out = graph;
    else
        tw_fx_graph_free(graph);
    return status;
}
