/* An inspection as text for people, and as JSON. */
#include "base/table.h"
#include "passes/inspect.h"

#include "base/text.h"

#include <inttypes.h>

/* Names come from the model, so each line is made safe for a terminal. */
#define PRINT_LINE(arena, file, ...) \
    fprintf(file, "%s\n", tw_printable(arena, tw_arena_printf(arena, __VA_ARGS__)))

static tw_shape_text shape_text(const tw_tensor *tensor)
{
    return tensor && tensor->has_shape ? tw_shape_format(&tensor->shape)
                                       : (tw_shape_text){"unknown"};
}

static void print_ports(tw_arena *arena, FILE *file, const char *title, tw_tensor *const *ports,
                        int count)
{
    fprintf(file, "\n%s\n", title);
    for (int i = 0; i < count; i++)
        PRINT_LINE(arena, file, "  %-8s %-20s %s", tw_dtype_name(ports[i]->dtype),
                   shape_text(ports[i]).text, ports[i]->name);
}

static void print_nodes(tw_arena *arena, FILE *file, const tw_inspection *r)
{
    fprintf(file, "%-22s %-20s %14s  %s\n", "Operator", "Output", "MACs", "Node");
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        if (node->unresolved)
            continue;
        PRINT_LINE(arena, file, "%-22s %-20s %14" PRId64 "  %s", node->op_type,
                   shape_text(node->out_count ? node->out[0] : NULL).text, tw_node_macs(node),
                   node->name);
        for (int i = 1; i < node->out_count; i++)
            if (node->out[i])
                PRINT_LINE(arena, file, "%-22s %s", "", shape_text(node->out[i]).text);
    }
    fprintf(file, "\n%-22s %20s %14s\n", "Operator", "Nodes", "MACs");
    for (int i = 0; i < r->op_count; i++)
        PRINT_LINE(arena, file, "%-22s %20d %14" PRId64, r->ops[i].op_type, r->ops[i].count,
                   r->ops[i].macs);
}

/* The nodes of one operator that have one reason. */
typedef struct obstacle_group {
    const tw_obstacle *first;
    int count;
} obstacle_group;

static obstacle_group *group_obstacles(tw_arena *arena, const tw_inspection *r)
{
    obstacle_group *groups = TW_NEW(arena, obstacle_group, r->obstacle_count + 1), *next = groups;
    tw_names by_cause = {0};
    for (const tw_obstacle *o = r->obstacles; o < r->obstacles + r->obstacle_count; o++) {
        const char *cause =
            tw_arena_printf(arena, "%s %s", o->node ? o->node->op_type : "", o->reason);
        obstacle_group *group = tw_names_find(&by_cause, cause);
        if (!group) {
            group = next++;
            group->first = o;
            tw_names_put(arena, &by_cause, cause, group);
        }
        group->count++;
    }
    return groups;
}

static void print_obstacles(tw_arena *arena, FILE *file, const tw_inspection *r)
{
    fprintf(file, r->obstacle_count ? "\nWill not compile\n" : "\nEvery node will compile.\n");
    for (const obstacle_group *group = group_obstacles(arena, r); group->first; group++) {
        const tw_obstacle *o = group->first;
        const char *others = "", *cut = "";
        if (group->count > 1)
            others = tw_arena_printf(arena, " and %d more", group->count - 1);
        else if (o->cut >= 0 && r->command_count > 1)
            cut = tw_arena_printf(arena, " [see part%d.onnx]", o->cut + 1);
        if (o->node)
            PRINT_LINE(arena, file, "  node '%s' (%s)%s: %s%s", o->node->name, o->node->op_type,
                       others, o->reason, cut);
        else
            PRINT_LINE(arena, file, "  %s", o->reason);
    }
    if (r->waiting_count)
        fprintf(file, "Those hide the shapes of %d more node%s, which cannot be judged yet.%s\n",
                r->waiting_count, r->waiting_count == 1 ? "" : "s",
                r->command_count ? " A part that has them needs --input-shape." : "");
    if (r->command_count)
        fprintf(file, "\nTo cut around these (add --rest FILE for what the host runs after it):\n");
    for (int i = 0; i < r->command_count; i++)
        PRINT_LINE(arena, file, "  %s", r->commands[i]);
}

static void print_inspection(const void *subject, tw_arena *arena, FILE *file)
{
    const tw_inspection *r = subject;
    print_nodes(arena, file, r);
    print_ports(arena, file, "Inputs", r->graph->inputs, r->graph->input_count);
    print_ports(arena, file, "Outputs", r->graph->outputs, r->graph->output_count);
    fprintf(file, "\n%d nodes, %" PRId64 " parameters, %" PRId64 " MACs (%.3f G)\n", r->node_count,
            r->parameters, r->macs, (double)r->macs / 1e9);
    print_obstacles(arena, file, r);
}

tw_status tw_inspection_text(const tw_inspection *inspection, char **out, tw_error *err)
{
    return tw_print_to_text(print_inspection, inspection, out, err);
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
            shape = tw_json_appended(shape, tensor->shape.dims[k] < 0
                                                ? json_null()
                                                : json_integer(tensor->shape.dims[k]));
        list = tw_json_appended(list,
                                json_pack("{so ss so}", "name", tw_json_name(tensor->name), "dtype",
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
        nodes = tw_json_appended(nodes, json_pack("{so so so sI}", "name", tw_json_name(node->name),
                                                  "op", tw_json_name(node->op_type), "outputs",
                                                  tensors_json(node->out, node->out_count), "macs",
                                                  (json_int_t)tw_node_macs(node)));
    for (int i = 0; i < r->op_count; i++)
        ops = tw_json_appended(ops, json_pack("{so si sI}", "op", tw_json_name(r->ops[i].op_type),
                                              "count", r->ops[i].count, "macs",
                                              (json_int_t)r->ops[i].macs));
    for (int i = 0; i < r->obstacle_count; i++)
        obstacles = tw_json_appended(obstacles, obstacle_json(&r->obstacles[i]));
    for (int i = 0; i < r->command_count; i++)
        cuts = tw_json_appended(cuts, tw_json_name(r->commands[i]));
    json_t *json = json_pack(
        "{si sb sI sI so so so so si so so}", "version", 1, "compiles", r->obstacle_count == 0,
        "macs", (json_int_t)r->macs, "parameters", (json_int_t)r->parameters, "inputs",
        tensors_json(graph->inputs, graph->input_count), "outputs",
        tensors_json(graph->outputs, graph->output_count), "ops", ops, "obstacles", obstacles,
        "waiting", r->waiting_count, "cuts", cuts, "nodes", nodes);
    tw_status status = tw_json_format(json, out, err);
    json_decref(json);
    return status;
}
