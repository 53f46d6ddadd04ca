/*
 * Counts what a graph holds, and finds what will not compile. The nodes that will are sorted into
 * stages, by the most obstacles on any path to them. No path leaves a stage and comes back, so each
 * stage can be extracted as one piece.
 */
#include "passes/inspect.h"

#include "graph/op.h"
#include "passes/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t tw_node_macs(const tw_node *node)
{
    return node->op && node->op->macs && !node->unresolved ? node->op->macs(node) : 0;
}

static int64_t saturating_sum(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

int64_t tw_graph_macs(const tw_graph *graph)
{
    int64_t macs = 0;
    for (const tw_node *node = graph->first; node; node = node->next)
        macs = saturating_sum(macs, tw_node_macs(node));
    return macs;
}

static tw_status check_weights(const tw_node *node, tw_error *err)
{
    for (int i = 0; tw_has_role(node, TW_ROLE_CONTRACTION) && i < node->in_count; i++) {
        const tw_tensor *operand = node->in[i];
        int64_t count = tw_is_float_constant(operand) ? tw_shape_count(&operand->shape) : 0;
        for (int64_t at = 0; at < count; at++)
            if (!isfinite(((const float *)operand->data)[at]))
                return tw_fail(err, TW_ERROR_INPUT, "'%s' holds NaN or infinity", operand->name);
    }
    return TW_OK;
}

/* Both `inspect` and a job decide by this. */
static tw_status check_node(const tw_node *node, tw_error *err)
{
    const char *reason = node->unresolved;
    if (!reason && (!node->op || !node->op->lower))
        reason = "the operator does not run on the device, only on constants";
    if (!reason && node->op->refusal)
        reason = node->op->refusal(node);
    return reason ? tw_fail(err, TW_ERROR_UNSUPPORTED, "%s", reason) : check_weights(node, err);
}

static tw_status check_input(const tw_tensor *input, tw_error *err)
{
    if (!tw_dtype_size(input->dtype))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "input '%s' is not a tensor of numbers",
                       input->name);
    if (!tw_tensor_is_fixed(input))
        return tw_fail(
            err, TW_ERROR_INPUT,
            "input '%s' has free dimensions (%s); pin them with --input-shape %s=DIMS", input->name,
            input->has_shape ? tw_shape_format(&input->shape).text : "of any rank", input->name);
    return TW_OK;
}

static tw_status check_output(const tw_tensor *output, tw_error *err)
{
    if (output->opaque || (tw_tensor_is_fixed(output) && tw_shape_count(&output->shape) == 0))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "output '%s' holds no numbers", output->name);
    return TW_OK;
}

tw_status tw_graph_require_compilable(const tw_graph *graph, tw_error *err)
{
    for (int i = 0; i < graph->input_count; i++)
        TW_TRY(check_input(graph->inputs[i], err));
    for (const tw_node *node = graph->first; node; node = node->next)
        if (check_node(node, err) != TW_OK)
            return tw_node_blame(node, err);
    for (int i = 0; i < graph->output_count; i++)
        TW_TRY(check_output(graph->outputs[i], err));
    return TW_OK;
}

const char *tw_shell_word(tw_arena *arena, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@";
    if (*text && !text[strspn(text, plain)])
        return tw_arena_printf(arena, "%s", text);
    char *word = TW_NEW(arena, char, 4 * strlen(text) + 3), *end = word;
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    *end = '\'';
    return word;
}

typedef struct stage {
    const char **words; /* of its command, after the model */
    int word_count;
    int cut;
    bool gives; /* whether anything outside reads from it */
} stage;

typedef struct tensor_place {
    int stage;
    bool is_blocked; /* the tensor comes from an obstacle */
    bool is_waiting; /* or from a node that cannot be judged until an earlier obstacle is gone */
    bool is_weights; /* from constants alone, so every piece can have its own copy */
} tensor_place;

typedef struct inspector {
    tw_inspection *result;
    const tw_graph *model;
    const char *model_words;
    tensor_place *places; /* by tensor id */
    stage *stages;
    tw_names seen;
} inspector;

static void tally(inspector *in, const tw_node *node, tw_names *by_type)
{
    tw_inspection *r = in->result;
    const char *type = node->domain[0]
                           ? tw_arena_printf(&r->arena, "%s.%s", node->domain, node->op_type)
                           : node->op_type;
    tw_op_tally *row = tw_names_find(by_type, type);
    if (!row) {
        row = &r->ops[r->op_count++];
        row->op_type = type;
        tw_names_put(&r->arena, by_type, type, row);
    }
    row->count++;
    row->macs = saturating_sum(row->macs, tw_node_macs(node));
}

static bool is_waiting(const inspector *in, const tw_node *node)
{
    if (!node->unresolved || !node->op)
        return false;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *input = node->in[i];
        if (input && !tw_is_constant(input) &&
            (!tw_tensor_is_fixed(input) || !input->dtype || in->places[input->id].is_waiting))
            return true;
    }
    return false;
}

static tensor_place place_of_node(const inspector *in, const tw_node *node, tw_error *obstacle)
{
    tensor_place own = {.is_waiting = is_waiting(in, node)};
    own.is_blocked = !own.is_waiting && check_node(node, obstacle) != TW_OK;
    own.is_weights = !own.is_blocked && !own.is_waiting;
    for (int i = 0; i < tw_node_read_count(node); i++) {
        const tw_tensor *read = tw_node_read(node, i);
        if (!read || read->data)
            continue;
        const tensor_place *p = &in->places[read->id];
        own.stage = (int)tw_max(own.stage, p->stage + p->is_blocked);
        own.is_weights &= p->is_weights;
    }
    return own;
}

static void add_port(inspector *in, int number, const char *flag, const tw_tensor *tensor)
{
    tw_arena *arena = &in->result->arena;
    stage *s = &in->stages[number];
    const char *key = tw_arena_printf(arena, "%d%s%d", number, flag, tensor->id);
    if (tw_names_find(&in->seen, key) || !tw_graph_find(in->model, tensor->name))
        return;
    tw_names_put(arena, &in->seen, key, in);
    *TW_PUSH(arena, s->words, s->word_count) =
        tw_arena_printf(arena, " %s %s", flag, tw_shell_word(arena, tensor->name));
}

/* Notes that a node at `reader`, or the model's user when that is NULL, reads `tensor`. */
static void cross(inspector *in, const tw_tensor *tensor, const tensor_place *reader)
{
    const tensor_place *p = &in->places[tensor->id];
    bool is_inside = reader && !reader->is_blocked;
    if (!tensor->producer || p->is_weights ||
        (is_inside && !p->is_blocked && p->stage == reader->stage))
        return;
    if (is_inside)
        add_port(in, reader->stage, "--from", tensor);
    if (!p->is_blocked) {
        add_port(in, p->stage, "--to", tensor);
        in->stages[p->stage].gives |= tw_graph_find(in->model, tensor->name) != NULL;
    }
}

static void write_command(inspector *in, stage *s)
{
    tw_inspection *r = in->result;
    const char *head = tw_arena_printf(&r->arena, "tilewright extract %s", in->model_words);
    const char *tail = tw_arena_printf(&r->arena, " -o part%d.onnx", r->command_count + 1);
    size_t size = strlen(head) + strlen(tail) + 1;
    for (int i = 0; i < s->word_count; i++)
        size += strlen(s->words[i]);
    char *command = TW_NEW(&r->arena, char, size), *end = stpcpy(command, head);
    for (int i = 0; i < s->word_count; i++)
        end = stpcpy(end, s->words[i]);
    stpcpy(end, tail);
    s->cut = r->command_count;
    *TW_PUSH(&r->arena, r->commands, r->command_count) = command;
}

static void assign_cuts(inspector *in)
{
    tw_inspection *r = in->result;
    int cut = -1;
    for (int i = 0; i <= r->node_count; i++) {
        if (in->stages[i].gives) {
            write_command(in, &in->stages[i]);
            cut = in->stages[i].cut;
        }
        in->stages[i].cut = cut;
    }
    for (int i = 0; i < r->obstacle_count && r->command_count; i++)
        if (r->obstacles[i].node)
            r->obstacles[i].cut = (int)tw_max(
                in->stages[place_of_node(in, r->obstacles[i].node, &(tw_error){0}).stage].cut, 0);
}

static void add_obstacle(tw_inspection *r, const tw_node *node, const char *reason)
{
    *TW_PUSH(&r->arena, r->obstacles, r->obstacle_count) =
        (tw_obstacle){node, tw_arena_printf(&r->arena, "%s", reason), -1};
}

static void survey_nodes(inspector *in)
{
    tw_inspection *r = in->result;
    tw_names by_type = {0};
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        tally(in, node, &by_type);
        tw_error obstacle;
        tensor_place own = place_of_node(in, node, &obstacle);
        r->waiting_count += own.is_waiting;
        if (own.is_blocked)
            add_obstacle(r, node, obstacle.message);
        for (int i = 0; i < tw_node_read_count(node); i++)
            if (tw_node_read(node, i))
                cross(in, tw_node_read(node, i), &own);
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i])
                in->places[node->out[i]->id] = own;
    }
}

static tw_status inspect(inspector *in, tw_error *err)
{
    TW_GUARD(&in->result->arena, err);
    tw_inspection *r = in->result;
    const tw_graph *graph = r->graph;
    for (const tw_node *node = graph->first; node; node = node->next)
        r->node_count++;
    for (int i = 0; i < graph->tensor_count; i++)
        r->parameters += graph->tensors[i]->data ? tw_shape_count(&graph->tensors[i]->shape) : 0;
    r->macs = tw_graph_macs(graph);
    r->ops = TW_NEW(&r->arena, tw_op_tally, r->node_count);
    in->places = TW_NEW(&r->arena, tensor_place, graph->tensor_count);
    in->stages = TW_NEW(&r->arena, stage, r->node_count + 1);

    for (int i = 0; i < graph->input_count; i++)
        if (check_input(graph->inputs[i], err) != TW_OK)
            add_obstacle(r, NULL, err->message);
    int input_obstacles = r->obstacle_count;
    survey_nodes(in);
    for (int i = 0; i < graph->output_count; i++) {
        cross(in, graph->outputs[i], NULL);
        if (check_output(graph->outputs[i], err) != TW_OK)
            add_obstacle(r, NULL, err->message);
    }
    if (r->obstacle_count > input_obstacles)
        assign_cuts(in);
    return TW_OK;
}

tw_status tw_graph_inspect(const tw_graph *graph, const tw_graph *model, const char *model_words,
                           tw_inspection **out, tw_error *err)
{
    inspector in = {.result = calloc(1, sizeof *in.result), model, model_words};
    if (!in.result)
        return tw_out_of_memory(err);
    in.result->graph = graph;
    tw_status status = inspect(&in, err);
    if (status != TW_OK)
        tw_inspection_free(in.result);
    *out = status == TW_OK ? in.result : NULL;
    return status;
}

void tw_inspection_free(tw_inspection *inspection)
{
    if (inspection)
        tw_arena_free(&inspection->arena);
    free(inspection);
}
