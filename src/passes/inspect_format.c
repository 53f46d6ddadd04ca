/* An inspection as text for people, and as JSON. */
#include "passes/inspect.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Names come from the model, so each line is made safe for a terminal. */
static TW_PRINTF(2) void print_line(FILE *file, const char *format, ...)
{
    char *line;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&line, format, args);
    va_end(args);
    if (length < 0)
        return;
    tw_text_make_printable(line, false);
    fprintf(file, "%s\n", line);
    free(line);
}

static tw_shape_text shape_text(const tw_tensor *tensor)
{
    return tensor && tensor->has_shape ? tw_shape_format(&tensor->shape)
                                       : (tw_shape_text){"unknown"};
}

static void print_ports(FILE *file, const char *title, tw_tensor *const *ports, int count)
{
    fprintf(file, "\n%s\n", title);
    for (int i = 0; i < count; i++)
        print_line(file, "  %-8s %-20s %s", tw_dtype_name(ports[i]->dtype),
                   shape_text(ports[i]).text, ports[i]->name);
}

static void print_nodes(FILE *file, const tw_inspection *r)
{
    fprintf(file, "%-22s %-20s %14s  %s\n", "Operator", "Output", "MACs", "Node");
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        print_line(file, "%-22s %-20s %14" PRId64 "  %s", node->op_type,
                   shape_text(node->out_count ? node->out[0] : NULL).text, tw_node_macs(node),
                   node->name);
        for (int i = 1; i < node->out_count; i++)
            if (node->out[i])
                print_line(file, "%-22s %s", "", shape_text(node->out[i]).text);
    }
    fprintf(file, "\n%-22s %20s %14s\n", "Operator", "Nodes", "MACs");
    for (int i = 0; i < r->op_count; i++)
        print_line(file, "%-22s %20d %14" PRId64, r->ops[i].op_type, r->ops[i].count,
                   r->ops[i].macs);
}

static void print_obstacles(FILE *file, const tw_inspection *r)
{
    fprintf(file, r->obstacle_count ? "\nWill not compile\n" : "\nEvery node will compile.\n");
    for (int i = 0; i < r->obstacle_count; i++) {
        const tw_obstacle *o = &r->obstacles[i];
        char cut[32] = "";
        if (o->cut >= 0 && r->command_count > 1)
            snprintf(cut, sizeof cut, " [see part%d.onnx]", o->cut + 1);
        if (o->node)
            print_line(file, "  node '%s' (%s): %s%s", o->node->name, o->node->op_type, o->reason,
                       cut);
        else
            print_line(file, "  %s", o->reason);
    }
    if (r->command_count)
        fprintf(file, "\nTo cut around these (add --rest FILE for what the host runs after it):\n");
    for (int i = 0; i < r->command_count; i++)
        print_line(file, "  %s", r->commands[i]);
}

tw_status tw_inspection_text(const tw_inspection *inspection, char **out, tw_error *err)
{
    const tw_graph *graph = inspection->graph;
    size_t size;
    FILE *file = open_memstream(out, &size);
    if (!file)
        return tw_out_of_memory(err);
    print_nodes(file, inspection);
    print_ports(file, "Inputs", graph->inputs, graph->input_count);
    print_ports(file, "Outputs", graph->outputs, graph->output_count);
    fprintf(file, "\n%d nodes, %" PRId64 " parameters, %" PRId64 " MACs (%.3f G)\n",
            inspection->node_count, inspection->parameters, inspection->macs,
            (double)inspection->macs / 1e9);
    print_obstacles(file, inspection);
    bool failed = ferror(file);
    if (fclose(file) == 0 && !failed)
        return TW_OK;
    free(*out);
    *out = NULL;
    return tw_out_of_memory(err);
}

/* Gives NULL, from then on, once memory has run out. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *tensors_json(tw_tensor *const *tensors, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        const tw_tensor *tensor = tensors[i];
        if (!tensor)
            continue;
        json_t *shape = tensor->has_shape ? json_array() : json_null();
        for (int k = 0; tensor->has_shape && k < tensor->shape.rank; k++)
            shape = append(shape, tensor->shape.dims[k] < 0 ? json_null()
                                                            : json_integer(tensor->shape.dims[k]));
        list = append(list, json_pack("{so ss so}", "name", tw_json_name(tensor->name), "dtype",
                                      tw_dtype_name(tensor->dtype), "shape", shape));
    }
    return list;
}

static json_t *obstacle_json(const tw_obstacle *o)
{
    return json_pack("{so so so so}", "node", o->node ? tw_json_name(o->node->name) : json_null(),
                     "op", o->node ? tw_json_name(o->node->op_type) : json_null(), "reason",
                     tw_json_name(o->reason), "cut",
                     o->cut < 0 ? json_null() : json_integer(o->cut));
}

tw_status tw_inspection_json(const tw_inspection *inspection, char **out, tw_error *err)
{
    const tw_inspection *r = inspection;
    const tw_graph *graph = r->graph;
    json_t *nodes = json_array(), *ops = json_array();
    json_t *obstacles = json_array(), *cuts = json_array();
    for (const tw_node *node = graph->first; node; node = node->next)
        nodes = append(nodes, json_pack("{so so so sI}", "name", tw_json_name(node->name), "op",
                                        tw_json_name(node->op_type), "outputs",
                                        tensors_json(node->out, node->out_count), "macs",
                                        (json_int_t)tw_node_macs(node)));
    for (int i = 0; i < r->op_count; i++)
        ops = append(ops, json_pack("{so si sI}", "op", tw_json_name(r->ops[i].op_type), "count",
                                    r->ops[i].count, "macs", (json_int_t)r->ops[i].macs));
    for (int i = 0; i < r->obstacle_count; i++)
        obstacles = append(obstacles, obstacle_json(&r->obstacles[i]));
    for (int i = 0; i < r->command_count; i++)
        cuts = append(cuts, tw_json_name(r->commands[i]));
    json_t *json = json_pack("{si sb sI sI so so so so so so}", "version", 1, "compiles",
                             r->obstacle_count == 0, "macs", (json_int_t)r->macs, "parameters",
                             (json_int_t)r->parameters, "inputs",
                             tensors_json(graph->inputs, graph->input_count), "outputs",
                             tensors_json(graph->outputs, graph->output_count), "ops", ops,
                             "obstacles", obstacles, "cuts", cuts, "nodes", nodes);
    tw_status status = tw_json_format(json, out, err);
    json_decref(json);
    return status;
}
