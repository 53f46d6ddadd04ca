#include "compile/select.h"

#include "machine/banks.h"
#include "machine/pipeline.h"

/* Tables may fill this much of an LRM, and each entry takes about so long to copy to every PE. */
enum { TABLES_PERCENT_OF_LRM = 60, SPREAD_CYCLES_AN_ENTRY = 1 };

/* The mover's own part of a look-up in L2. */
enum { MOVER_CYCLES = 10 };

static const struct operation_traits {
    const char *function;
    int cycles;
    bool commutes, is_late;
} traits[TW_OPERATION_COUNT] = {
    [TW_FX_ADD] = {"tw_add", 1, .commutes = true},
    [TW_FX_SUB] = {"tw_sub", 1, .commutes = false},
    [TW_FX_MUL] = {"tw_mul", 1, .commutes = true, .is_late = true},
    [TW_FX_SADD] = {"tw_sadd", 1, .commutes = true},
    [TW_FX_SSUB] = {"tw_ssub", 1, .commutes = false},
    [TW_FX_SMUL] = {"tw_smul", 1, .commutes = true, .is_late = true},
    [TW_FX_SSRA] = {"tw_ssra", 1, .commutes = false},
    [TW_FX_SRA] = {"tw_sra", 1, .commutes = false},
    [TW_FX_SLL] = {"tw_sll", 1, .commutes = false},
    [TW_FX_DIV] = {"tw_div", TW_DIVIDE_CYCLES, .commutes = false},
    [TW_FX_AND] = {"tw_and", 1, .commutes = true},
    [TW_FX_MIN] = {"tw_min", 1, .commutes = true},
    [TW_FX_MAX] = {"tw_max", 1, .commutes = true},
    [TW_FX_LESS] = {"tw_less", 2, .commutes = false},
    [TW_FX_EQUAL] = {"tw_equal", 3, .commutes = true},
    [TW_FX_SELECT] = {"tw_select", 3, .commutes = false},
    [TW_FX_TABLE] = {"tw_table", 1, .is_late = true},
    [TW_ADD_PRODUCT] = {"tw_add_product", 1, .is_late = true},
    [TW_SPLAT] = {"tw_splat", 1, .commutes = false},
};

const char *tw_operation_function(const tw_operation *operation)
{
    return operation->table && !operation->table->spread ? "tw_lookup"
                                                         : traits[operation->op].function;
}

typedef struct selector {
    tw_arena *arena;
    const tw_planned_kernel *kernel;
    tw_lane_program *out;
    tw_values work;      /* the prologue, and then the epilogue */
    tw_lane_term *terms; /* for each of those */
} selector;

static tw_lane_term literal(int32_t number)
{
    return (tw_lane_term){TW_TERM_LITERAL, .number = number};
}

static tw_lane_term add(selector *s, tw_operation operation)
{
    *TW_PUSH(s->arena, s->out->operations, s->out->count) = operation;
    return (tw_lane_term){TW_TERM_RESULT, .index = s->out->count - 1};
}

static tw_lane_term as_vector(selector *s, tw_lane_term x)
{
    return tw_term_is_vector(x) ? x : add(s, (tw_operation){TW_SPLAT, {x}, .in_count = 1});
}

/* Instructions take a number as their second operand, and a subtraction as either. */
static tw_lane_term binary(selector *s, tw_fx_op op, tw_lane_term x, tw_lane_term y)
{
    if (!tw_term_is_vector(x) && tw_term_is_vector(y) && traits[op].commutes)
        return binary(s, op, y, x);
    if (op != TW_FX_SUB || !tw_term_is_vector(y))
        x = as_vector(s, x);
    if (op == TW_FX_ADD && !tw_term_is_vector(y) && y.number == 0)
        return x;
    return add(s, (tw_operation){op, {x, y}, .in_count = 2});
}

static tw_lane_term term_of(const selector *s, const tw_fx *value)
{
    const tw_planned_kernel *kernel = s->kernel;
    if (tw_is_number(value))
        return (tw_lane_term){TW_TERM_NUMBER, .number = tw_fx_element(value, 0)};
    if (value == kernel->source || value == kernel->biased)
        return (tw_lane_term){.kind = TW_TERM_SUM};
    int place = tw_values_find(&s->work, value);
    if (place >= 0)
        return s->terms[place];
    return (tw_lane_term){TW_TERM_LEAF,
                          .index = (int)(tw_kernel_leaf(kernel, value, false) - kernel->leaves)};
}

static const tw_operation *maker_of(const selector *s, tw_lane_term term)
{
    return term.kind == TW_TERM_RESULT ? &s->out->operations[term.index] : NULL;
}

/* Clamps on the sides where `known` does not already keep within the limits. */
static tw_lane_term clamp(selector *s, tw_lane_term x, tw_fx_bounds known, tw_fx_bounds limits)
{
    if (known.min < limits.min)
        x = binary(s, TW_FX_MAX, x, literal(limits.min));
    return known.max > limits.max ? binary(s, TW_FX_MIN, x, literal(limits.max)) : x;
}

/* For a reader that itself clamps to `limits`: the term before the clamps that change nothing. */
static tw_lane_term unclamped(selector *s, tw_lane_term x, tw_fx_bounds limits)
{
    for (const tw_operation *last; (last = maker_of(s, x)); x = last->in[0]) {
        int32_t limit = last->in[1].number;
        bool is_idle = (last->op == TW_FX_MAX && limit <= limits.min) ||
                       (last->op == TW_FX_MIN && limit >= limits.max);
        if (!is_idle || tw_term_is_vector(last->in[1]))
            break;
    }
    return as_vector(s, x);
}

static tw_lane_term look_up(selector *s, const tw_fx *value)
{
    const tw_planned_kernel *kernel = s->kernel;
    const tw_operand *table =
        &kernel->operands[tw_kernel_leaf(kernel, value->in[1], true)->operand];
    tw_fx_bounds entries = {0, (int32_t)table->dims[0].extent - 1};
    tw_lane_term index = unclamped(s, term_of(s, value->in[0]), entries);
    /* PEs outside the tile compute too, on whatever their LRM holds, so no bounds hold there. */
    if (!table->spread)
        index = clamp(s, index, tw_fx_type_bounds(TW_FX_I32), entries);
    return add(s, (tw_operation){TW_FX_TABLE, {index}, 1, table});
}

static tw_lane_term narrow(selector *s, const tw_fx *value)
{
    const tw_leaf *leaf = tw_kernel_leaf(s->kernel, value->in[0], false);
    tw_lane_term x = term_of(s, value->in[0]);
    if (!leaf || !s->kernel->operands[leaf->operand].buffer->in_bytes)
        return clamp(s, x, value->in[0]->bounds, tw_fx_type_bounds(value->type));
    /* Of a port of bytes, DMA fills only the low byte of each word. */
    if (value->type == TW_FX_U8)
        return binary(s, TW_FX_AND, x, literal(UINT8_MAX));
    return binary(s, TW_FX_SRA, binary(s, TW_FX_SLL, x, literal(24)), literal(24));
}

static int reader_count(const tw_values *work, const tw_fx *value)
{
    int count = 0;
    for (int i = 0; i < work->count; i++)
        for (int k = 0; k < work->items[i]->in_count; k++)
            count += work->items[i]->in[k] == value;
    return count;
}

/* An addition takes in a product that nothing else reads. */
static tw_lane_term sum(selector *s, const tw_fx *value)
{
    tw_lane_term in[2] = {term_of(s, value->in[0]), term_of(s, value->in[1])};
    for (int k = 1; k >= 0; k--) {
        const tw_operation *product = maker_of(s, in[k]);
        if (product && product->op == TW_FX_MUL && tw_term_is_vector(in[!k]) &&
            reader_count(&s->work, value->in[k]) == 1)
            return add(s, (tw_operation){TW_ADD_PRODUCT,
                                         {in[!k], product->in[0], product->in[1]},
                                         .in_count = 3});
    }
    return binary(s, TW_FX_ADD, in[0], in[1]);
}

static tw_lane_term select_for(selector *s, const tw_fx *value)
{
    switch (value->op) {
    case TW_FX_TABLE:
        return look_up(s, value);
    case TW_FX_NARROW:
        return narrow(s, value);
    case TW_FX_ADD:
        return sum(s, value);
    case TW_FX_SELECT: {
        tw_operation choice = {TW_FX_SELECT, .in_count = 3};
        for (int k = 0; k < 3; k++)
            choice.in[k] = as_vector(s, term_of(s, value->in[k]));
        return add(s, choice);
    }
    default:
        return binary(s, value->op, term_of(s, value->in[0]), term_of(s, value->in[1]));
    }
}

static void mark_as_read(bool *is_read, tw_lane_term term)
{
    if (term.kind == TW_TERM_RESULT)
        is_read[term.index] = true;
}

static void renumber(tw_lane_term *term, const int *places)
{
    if (term->kind == TW_TERM_RESULT)
        term->index = places[term->index];
}

static void drop_unread_operations(tw_arena *arena, tw_lane_program *s)
{
    bool *is_read = TW_NEW(arena, bool, s->count);
    int *places = TW_NEW(arena, int, s->count + 1);
    mark_as_read(is_read, s->term);
    mark_as_read(is_read, s->result);
    for (int i = s->count - 1; i >= 0; i--)
        for (int k = 0; is_read[i] && k < s->operations[i].in_count; k++)
            mark_as_read(is_read, s->operations[i].in[k]);
    for (int i = 0; i < s->count; i++) {
        for (int k = 0; k < s->operations[i].in_count; k++)
            renumber(&s->operations[i].in[k], places);
        s->operations[places[i]] = s->operations[i];
        places[i + 1] = places[i] + is_read[i];
    }
    renumber(&s->term, places);
    renumber(&s->result, places);
    s->prologue_count = places[s->prologue_count];
    s->count = places[s->count];
}

/* The first and the last operation that read a term. The result is read after them all. */
typedef struct reads {
    int first, last; /* -1 if there are none */
} reads;

static reads reads_of(const tw_lane_program *s, tw_term_kind kind, int index)
{
    reads r = {-1, -1};
    for (int i = 0; i <= s->count; i++) {
        if (i == s->prologue_count && s->term.kind == kind && s->term.index == index)
            r = (reads){r.first < 0 ? i : r.first, i};
        const tw_lane_term *terms = i < s->count ? s->operations[i].in : &s->result;
        for (int k = 0; k < (i < s->count ? s->operations[i].in_count : 1); k++)
            if (terms[k].kind == kind && terms[k].index == index)
                r = (reads){r.first < 0 ? i : r.first, i};
    }
    return r;
}

/* A leaf of a contraction that varies with the channel at most comes straight from L2. */
static bool is_streamed(const tw_planned_kernel *kernel, const tw_leaf *leaf)
{
    const tw_operand *operand = &kernel->operands[leaf->operand];
    for (int axis = TW_FIRST_AXIS; operand->role != TW_OPERAND_WEIGHTS && axis < kernel->axis_count;
         axis++)
        if (axis != kernel->serial && tw_axis_is_free(kernel, axis) &&
            tw_operand_varies(operand, axis))
            return false;
    return true;
}

static int most_values_alive(tw_arena *arena, const tw_planned_kernel *kernel, bool prefetched)
{
    const tw_lane_program *s = kernel->selection;
    int *changes = TW_NEW(arena, int, s->count + 2), alive = 0, most = 1;
    changes[0]++;
    changes[reads_of(s, TW_TERM_SUM, 0).last + 1]--;
    for (int i = 0; i < kernel->leaf_count; i++) {
        reads r = reads_of(s, TW_TERM_LEAF, i);
        changes[prefetched && is_streamed(kernel, &kernel->leaves[i]) ? 0 : tw_max(r.first, 0)]++;
        changes[r.last + 1]--;
    }
    for (int i = 0; i < s->count; i++) {
        changes[i + 1]++;
        changes[reads_of(s, TW_TERM_RESULT, i).last + 1]--;
    }
    for (int i = 0; i <= s->count; i++) {
        alive += changes[i];
        most = (int)tw_max(most, alive + (i < s->count && s->operations[i].op == TW_FX_SELECT));
    }
    return most;
}

static void measure(const tw_plan *plan, const tw_planned_kernel *kernel, tw_lane_program *s)
{
    const tw_hardware *hw = plan->hw;
    for (const tw_operation *o = s->operations; o < s->operations + s->count; o++) {
        double cycles = traits[o->op].cycles;
        if (o->table && !o->table->spread)
            cycles += MOVER_CYCLES + tw_l2_latency(hw) + tw_lookup_rounds(hw, tw_hardware_pes(hw));
        if (o < s->operations + s->prologue_count) {
            s->term_cycles += cycles;
            continue;
        }
        s->cycles += cycles;
        s->late_results += traits[o->op].is_late;
        s->table_reads += o->table && o->table->spread;
    }
    s->reads_leaf = TW_NEW(plan->arena, bool, kernel->leaf_count);
    for (int i = 0; i < kernel->leaf_count; i++) {
        s->reads_leaf[i] = reads_of(s, TW_TERM_LEAF, i).last >= 0;
        s->streamed_leaves += s->reads_leaf[i] && is_streamed(kernel, &kernel->leaves[i]);
    }
    s->values = most_values_alive(plan->arena, kernel, false);
    s->values_when_prefetched = most_values_alive(plan->arena, kernel, true);
}

/* A copy in every PE pays once a kernel looks up more than a few planes. */
static void choose_table_places(tw_planned_kernel *kernel, const tw_hardware *hw)
{
    const tw_fx *largest = kernel->prologue.count ? kernel->source->in[0] : kernel->root;
    double lookups = (double)tw_shape_count(&largest->shape) / hw->cores;
    double from_l2 = tw_lookup_rounds(hw, lookups);
    int64_t planes = hw->lrm_bytes / 4 * TABLES_PERCENT_OF_LRM / 100;
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        int64_t entries = o->dims[0].extent;
        o->spread = o->role == TW_OPERAND_TABLE && entries <= planes &&
                    SPREAD_CYCLES_AN_ENTRY * (double)entries < from_l2;
        planes -= o->spread ? entries : 0;
    }
}

static void select_all(selector *s, const tw_values *work)
{
    for (int i = 0; i < work->count; i++) {
        const tw_fx *value = work->items[i];
        if (value != s->kernel->biased)
            s->terms[tw_values_find(&s->work, value)] = select_for(s, value);
    }
}

void tw_select_operations(const tw_plan *plan, tw_planned_kernel *kernel)
{
    tw_lane_program *out = TW_NEW(plan->arena, tw_lane_program, 1);
    selector s = {plan->arena, kernel, .out = out};
    for (int i = 0; i < kernel->prologue.count; i++)
        tw_values_add(plan->arena, &s.work, kernel->prologue.items[i]);
    for (int i = 0; i < kernel->epilogue.count; i++)
        tw_values_add(plan->arena, &s.work, kernel->epilogue.items[i]);
    s.terms = TW_NEW(plan->arena, tw_lane_term, s.work.count);
    kernel->selection = out;
    choose_table_places(kernel, plan->hw);

    select_all(&s, &kernel->prologue);
    out->term = literal(0);
    if (kernel->prologue.count)
        out->term = as_vector(&s, term_of(&s, kernel->source->in[0]));
    out->prologue_count = out->count;
    select_all(&s, &kernel->epilogue);
    bool is_copy = !kernel->source && !kernel->epilogue.count;
    out->result = is_copy ? (tw_lane_term){.kind = TW_TERM_LEAF} : term_of(&s, kernel->root);
    tw_fx_type packing = tw_kernel_output(kernel)->packing;
    out->result = unclamped(&s, out->result, tw_fx_type_bounds(packing));
    drop_unread_operations(plan->arena, out);
    measure(plan, kernel, out);
}
