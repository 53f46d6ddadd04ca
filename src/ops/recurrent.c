/*
 * LSTM, GRU and RNN, unrolled. The inputs of all rounds meet their weights in one product, so each
 * round has only that of its state.
 */
#include "ops/rewrites.h"

#include "onnx/inline.h"

#include <string.h>
#include <strings.h>

enum { INPUT, WEIGHTS, STATE_WEIGHTS, BIASES, LENGTHS, FIRST_STATE, FIRST_CELL, PEEPHOLES };
enum { MOST_ACTIVATIONS = 3 };

/* A parameter with no name is a step of its own: x * alpha + beta, or alpha * tanh(beta * x). */
static const struct activation_kind {
    const char *name;
    int parameter_count;
    float fallbacks[2];
} kinds[] = {
    {"Sigmoid", 0, {0}},       {"Tanh", 0, {0}},
    {"Relu", 0, {0}},          {"Softsign", 0, {0}},
    {"Softplus", 0, {0}},      {"LeakyRelu", 1, {0.01f}},
    {"Elu", 1, {1}},           {"ThresholdedRelu", 1, {1}},
    {"Affine", 2, {1, 0}},     {"HardSigmoid", 2, {0.2f, 0.5f}},
    {"ScaledTanh", 2, {1, 1}},
};

typedef struct activation {
    const struct activation_kind *kind;
    float parameters[2];
} activation;

/* One direction. Tensors of a round are [batch, width], and weights are [depth, gates * width]. */
typedef struct direction {
    tw_steps *s;
    int64_t width;
    const activation *activations;
    tw_tensor *weights, *peepholes;
    /* Of a GRU's candidate, which the reset gate comes between. */
    tw_tensor *candidate_weights, *candidate_bias;
    tw_tensor *state, *cell;
} direction;

typedef struct cell_kind {
    int gates, activation_count;
    const char *activations[MOST_ACTIVATIONS];
    /* Sets the state and the cell, given the input's share of the gates. */
    void (*advance)(direction *d, tw_tensor *driven);
} cell_kind;

/* Each list of parameters has entries only for the activations that take one. */
static tw_status read_activations(const tw_node *node, const cell_kind *cell, int directions,
                                  activation *out, tw_error *err)
{
    const tw_attr *lists[] = {tw_attr_find(node, "activation_alpha", TW_ATTR_FLOATS),
                              tw_attr_find(node, "activation_beta", TW_ATTR_FLOATS)};
    int used[2] = {0};
    for (int i = 0; i < directions * cell->activation_count; i++) {
        tw_listed_string given = tw_attr_listed_string(node, "activations", i);
        const char *name = given.text ? given.text : cell->activations[i % cell->activation_count];
        size_t length = given.text ? given.length : strlen(name);
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
            if (strlen(kinds[k].name) == length && !strncasecmp(kinds[k].name, name, length))
                out[i].kind = &kinds[k];
        TW_REQUIRE(out[i].kind, "its activation '%.*s' is not one that ONNX has", (int)length,
                   name);
        for (int k = 0; k < out[i].kind->parameter_count && k < 2; k++)
            out[i].parameters[k] = lists[k] && used[k] < lists[k]->count
                                       ? lists[k]->floats[used[k]++]
                                       : out[i].kind->fallbacks[k];
    }
    return TW_OK;
}

static tw_tensor *apply(tw_steps *s, const activation *a, tw_tensor *x)
{
    float alpha = a->parameters[0], beta = a->parameters[1];
    if (!strcmp(a->kind->name, "Affine"))
        return tw_step_number(s, "Add", tw_step_number(s, "Mul", x, alpha), beta);
    if (!strcmp(a->kind->name, "ScaledTanh"))
        return tw_step_number(s, "Mul", tw_step_unary(s, "Tanh", tw_step_number(s, "Mul", x, beta)),
                              alpha);
    tw_attr attrs[] = {TW_REAL("alpha", alpha), TW_REAL("beta", beta), {0}};
    attrs[a->kind->parameter_count].name = NULL;
    return tw_step(s, a->kind->name, TW_IN(x), attrs);
}

static tw_tensor *activate(const direction *d, int which, tw_tensor *x)
{
    const tw_attr *clip = tw_attr_find(d->s->node, "clip", TW_ATTR_FLOAT);
    if (clip)
        x = tw_step_clamp(d->s, x, -clip->floats[0], clip->floats[0]);
    return apply(d->s, &d->activations[which], x);
}

static tw_tensor *gates_of(const direction *d, tw_tensor *all, int first, int count)
{
    return tw_step_slice(d->s, all, -1, first * d->width, (first + count) * d->width);
}

static tw_tensor *recurrence(const direction *d, tw_tensor *state, tw_tensor *weights)
{
    return tw_step_binary(d->s, "MatMul", state, weights);
}

static void advance_plain(direction *d, tw_tensor *driven)
{
    d->state = activate(d, 0, tw_step_add(d->s, recurrence(d, d->state, d->weights), driven));
}

static void advance_gated(direction *d, tw_tensor *driven)
{
    enum { UPDATE, RESET, CANDIDATE };
    tw_steps *s = d->s;
    tw_tensor *fed = recurrence(d, d->state, d->weights);
    tw_tensor *gates = activate(d, 0, tw_step_add(s, fed, gates_of(d, driven, UPDATE, 2)));
    tw_tensor *reset = gates_of(d, gates, RESET, 1);
    bool resets_last = tw_attr_int(s->node, "linear_before_reset", 0);
    fed = resets_last ? d->state : tw_step_multiply(s, reset, d->state);
    fed = tw_step_add(s, recurrence(d, fed, d->candidate_weights), d->candidate_bias);
    fed = resets_last ? tw_step_multiply(s, reset, fed) : fed;
    tw_tensor *candidate = activate(d, 1, tw_step_add(s, fed, gates_of(d, driven, CANDIDATE, 1)));
    tw_tensor *change = tw_step_binary(s, "Sub", d->state, candidate);
    change = tw_step_multiply(s, gates_of(d, gates, UPDATE, 1), change);
    d->state = tw_step_add(s, candidate, change);
}

static tw_tensor *peeping_gate(const direction *d, tw_tensor *sums, int gate)
{
    tw_tensor *sum = gates_of(d, sums, gate, 1);
    if (d->peepholes)
        sum = tw_step_add(d->s, sum,
                          tw_step_multiply(d->s, d->cell, gates_of(d, d->peepholes, gate, 1)));
    return activate(d, 0, sum);
}

static void advance_long(direction *d, tw_tensor *driven)
{
    enum { IN, OUT, FORGET, CANDIDATE };
    tw_steps *s = d->s;
    tw_tensor *sums = tw_step_add(s, recurrence(d, d->state, d->weights), driven);
    tw_tensor *in = peeping_gate(d, sums, IN);
    tw_tensor *forget = tw_attr_int(s->node, "input_forget", 0)
                            ? tw_step_binary(s, "Sub", tw_step_scalar(s, TW_FLOAT, 1), in)
                            : peeping_gate(d, sums, FORGET);
    tw_tensor *added = tw_step_multiply(s, in, activate(d, 1, gates_of(d, sums, CANDIDATE, 1)));
    d->cell = tw_step_add(s, tw_step_multiply(s, forget, d->cell), added);
    tw_tensor *out = peeping_gate(d, sums, OUT);
    d->state = tw_step_multiply(s, out, apply(s, &d->activations[2], d->cell));
}

typedef struct layer {
    const cell_kind *cell;
    tw_tensor *input; /* [rounds, batch, depth] */
    int64_t rounds, batch, width;
    int direction_axis; /* of the first and the last states */
    activation activations[2 * MOST_ACTIVATIONS];
} layer;

/* One direction's part of an input, or NULL. */
static tw_tensor *part_of(tw_steps *s, int input, int axis, int index)
{
    tw_tensor *all = tw_node_input(s->node, input);
    return all ? tw_step_at(s, all, axis, index) : NULL;
}

static tw_tensor *first_value(tw_steps *s, const layer *l, int input, int index)
{
    tw_tensor *given = part_of(s, input, l->direction_axis, index);
    return given ? given : tw_step_filled(s, TW_FLOAT, TW_DIMS(l->batch, l->width), 0);
}

/* Sets the direction's weights, and gives the input's share of every round's gates. */
static tw_tensor *prepare(direction *d, const layer *l, int index)
{
    tw_steps *s = d->s;
    int gates = l->cell->gates;
    tw_tensor *biases = part_of(s, BIASES, 0, index), *bias = NULL, *state_bias = NULL;
    if (biases) {
        bias = gates_of(d, biases, 0, gates);
        state_bias = gates_of(d, biases, gates, gates);
    }
    d->weights = tw_step_move_axis(s, part_of(s, STATE_WEIGHTS, 0, index), 1, 0);
    if (l->cell->advance == advance_gated) {
        d->candidate_weights = gates_of(d, d->weights, 2, 1);
        d->weights = gates_of(d, d->weights, 0, 2);
        if (biases) {
            d->candidate_bias = gates_of(d, state_bias, 2, 1);
            state_bias = tw_step_pad(s, gates_of(d, state_bias, 0, 2), 0, 0, l->width, 0);
        }
    }
    d->peepholes = part_of(s, PEEPHOLES, 0, index);
    tw_tensor *weights = tw_step_move_axis(s, part_of(s, WEIGHTS, 0, index), 1, 0);
    tw_tensor *rows = tw_step_reshape(s, l->input, TW_DIMS(l->rounds * l->batch, -1));
    bias = tw_step_add(s, bias, state_bias);
    return tw_step_add(s, tw_step_binary(s, "MatMul", rows, weights), bias);
}

/* Gives every round's state, and leaves the last in `d`. Past its length a sequence stands still.
 */
static tw_tensor *run_direction(direction *d, const layer *l, int index, bool is_reversed)
{
    tw_steps *s = d->s;
    tw_tensor *driven = prepare(d, l, index), *lengths = tw_node_input(s->node, LENGTHS);
    tw_tensor **states = TW_NEW(&s->graph->arena, tw_tensor *, l->rounds);
    d->state = first_value(s, l, FIRST_STATE, index);
    d->cell = first_value(s, l, FIRST_CELL, index);
    for (int64_t i = 0; i < l->rounds; i++) {
        int64_t round = is_reversed ? l->rounds - 1 - i : i;
        direction before = *d;
        l->cell->advance(d, tw_step_slice(s, driven, 0, round * l->batch, (round + 1) * l->batch));
        states[round] = d->state;
        if (!lengths)
            continue;
        tw_tensor *goes_on =
            tw_step_number(s, "Greater", tw_step_column(s, lengths, 1), (double)round);
        states[round] = tw_step_mask(s, goes_on, d->state, 0);
        d->state = tw_step_where(s, goes_on, d->state, before.state);
        d->cell = tw_step_where(s, goes_on, d->cell, before.cell);
    }
    tw_tensor *all = tw_step_concat(s, (tw_step_inputs){states, (int)l->rounds}, 0);
    return tw_step_reshape(s, all, TW_DIMS(l->rounds, l->batch, l->width));
}

static tw_status expand(tw_steps *s, tw_error *err)
{
    enum { FORWARD, REVERSE, BOTH };
    const tw_node *node = s->node;
    int way;
    TW_TRY(tw_read_choice(node, "direction", TW_CHOICES("forward", "reverse", "bidirectional"),
                          &way, err));
    int count = way == BOTH ? 2 : 1;
    bool is_batch_first = tw_attr_int(node, "layout", 0);
    const tw_shape *x = &node->in[INPUT]->shape, *own = &node->in[STATE_WEIGHTS]->shape;
    layer l = {node->op->detail, .rounds = x->dims[is_batch_first],
               .batch = x->dims[!is_batch_first], .width = own->dims[2],
               .direction_axis = is_batch_first};
    TW_REQUIRE(
        x->rank == 3 && tw_shape_count(x) && l.width > 0 &&
            tw_shape_equal(own, &TW_DIMS(count, l.cell->gates * l.width, l.width)) &&
            tw_shape_equal(&node->in[WEIGHTS]->shape, &TW_DIMS(count, own->dims[1], x->dims[2])),
        "its weights do not suit an input of %s", tw_shape_format(x).text);
    TW_TRY(tw_steps_require_rounds(l.rounds, err));
    TW_TRY(read_activations(node, l.cell, count, l.activations, err));
    l.input = tw_step_move_axis(s, node->in[INPUT], is_batch_first, 0);

    tw_tensor *all[2], *states[2], *cells[2];
    for (int i = 0; i < count; i++) {
        direction d = {s, l.width, .activations = &l.activations[i * l.cell->activation_count]};
        all[i] = run_direction(&d, &l, i, way == REVERSE || i == 1);
        states[i] = d.state;
        cells[i] = d.cell;
    }
    tw_tensor *y = tw_step_stack(s, (tw_step_inputs){all, count}, 1);
    tw_steps_give(s, 0, is_batch_first ? tw_step_move_axis(s, y, 2, 0) : y);
    tw_steps_give(s, 1, tw_step_stack(s, (tw_step_inputs){states, count}, l.direction_axis));
    return tw_steps_give(s, 2, tw_step_stack(s, (tw_step_inputs){cells, count}, l.direction_axis));
}

static const cell_kind plain = {1, 1, {"Tanh"}, advance_plain};
static const cell_kind gated = {3, 2, {"Sigmoid", "Tanh"}, advance_gated};
static const cell_kind long_short = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, advance_long};

const tw_op tw_ops_recurrent[] = {
    {"RNN", TW_REWRITTEN(3, 6, expand), .detail = &plain},
    {"GRU", TW_REWRITTEN(3, 6, expand), .detail = &gated},
    {"LSTM", TW_REWRITTEN(3, 8, expand), .detail = &long_short},
    {0},
};
