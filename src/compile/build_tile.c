/*
 * The work on one tile: loops along the serial axis (i) and the repeats (r). Each turn sums a block
 * of elements, and takes them through the epilogue to the output, a chunk at a time.
 */
#include "compile/build.h"

#include "compile/turns.h"

#define TEXT(...) TW_BUILD_TEXT(b, __VA_ARGS__)
#define NUMBER(number) tw_ir_number(b->f, number)
#define NAME(name) tw_ir_name(b->f, name)
#define ADD(sum, term, factor) tw_ir_add(b->f, sum, term, factor)
#define CALL(...) TW_IR_CALL(b->f, __VA_ARGS__)
#define OPERATOR(...) TW_IR_OPERATOR(b->f, __VA_ARGS__)

typedef struct turn_builder {
    tw_kernel_builder b;
    bool finishes;
    int bytes, elements, width;
    int reusable; /* the first statement whose value may serve again */
    /* Of this part of the sum, without what the last part has covered. */
    const tw_expr *skipped, *rows, *words; /* the first is in words of the LRM */
    /* What the source gives: one vector, one for each chunk, or a packed word. */
    const tw_expr *sums, *chunks[TW_MOST_TURN_ELEMENTS], *packed_sums;
} turn_builder;

/* Where the words of a turn are: planes from `start` on, or for each group bytes of L2. */
typedef struct word_places {
    const tw_expr *start;
    bool in_lrm;
    tw_fx_type packing;
    int64_t group_stride, offsets[TW_MOST_TURN_ELEMENTS];
} word_places;

static const char *sized(const tw_kernel_builder *b, const char *function, int registers)
{
    return registers == 1 ? function : TEXT("%s%d", function, registers);
}

static const char *typed(const tw_kernel_builder *b, const char *function, tw_fx_type type)
{
    return TEXT("%s_%s", function, type == TW_FX_U8 ? "u8" : "i8");
}

static const tw_expr *define(const tw_kernel_builder *b, const char *prefix, int registers,
                             tw_motion motion, const tw_expr *value)
{
    const tw_expr *vector = tw_ir_vector(b->f, prefix, registers);
    tw_ir_append(b->f, b->at,
                 (tw_statement){TW_STATEMENT_DEFINE, .variable = vector->variable, .value = value,
                                .motion = motion});
    return vector;
}

/* Unless the chunk has loaded it already. */
static const tw_expr *define_once(const turn_builder *t, int registers, tw_motion motion,
                                  const tw_expr *value)
{
    const tw_kernel_builder *b = &t->b;
    for (int i = t->reusable; i < b->at->count; i++)
        if (b->at->items[i]->motion == motion && tw_ir_equal(b->at->items[i]->value, value))
            return tw_ir_read(b->f, b->at->items[i]->variable);
    return define(b, "in", registers, motion, value);
}

static const tw_expr *tile_planes(const tw_kernel_builder *b, const tw_operand *operand)
{
    return NAME(TEXT("%s_planes", tw_operand_name(b, operand)));
}

/* Of the turn's first element. */
static const tw_expr *turn_plane(const tw_kernel_builder *b, const tw_operand *operand)
{
    const tw_planned_kernel *kernel = b->kernel;
    int64_t pes = tw_hardware_pes(b->hw);
    const tw_expr *tile = ADD(tile_planes(b, operand), NAME("i"),
                              pes * tw_plane_step(kernel, operand, kernel->tiling.serial));
    return ADD(tile, NAME("r"), pes * tw_repeat_step(kernel, operand));
}

static void set_offsets(const turn_builder *t, word_places *p, int64_t serial_step,
                        int64_t byte_step)
{
    int bytes = p->packing == TW_FX_I32 ? t->bytes : 1;
    for (int word = 0; word < t->elements; word++)
        p->offsets[word] = word / bytes * serial_step + word % bytes * byte_step;
}

static word_places places_in_lrm(const turn_builder *t, const tw_operand *operand)
{
    const tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    word_places p = {turn_plane(b, operand), true, .packing = operand->packing};
    if (operand->role == TW_OPERAND_SOURCE)
        p.start = ADD(p.start, t->skipped, 1);
    set_offsets(t, &p, tw_plane_step(kernel, operand, kernel->tiling.serial),
                tw_plane_step(kernel, operand, TW_BYTE_AXIS));
    return p;
}

static word_places places_in_l2(const turn_builder *t, const tw_expr *tile,
                                const tw_operand *operand)
{
    const tw_kernel_builder *b = &t->b;
    int64_t stride = tw_operand_stride(operand, b->kernel->tiling.serial);
    word_places p = {ADD(tile, NAME("i"), stride), false, operand->packing,
                     .group_stride = tw_group_stride(b->kernel, operand)};
    set_offsets(t, &p, stride, tw_operand_stride(operand, TW_BYTE_AXIS));
    return p;
}

static word_places places_in_weights(const turn_builder *t, int64_t row)
{
    const tw_kernel_builder *b = &t->b;
    const tw_operand *weights = tw_kernel_operand(b->kernel, TW_OPERAND_WEIGHTS);
    return places_in_l2(t, ADD(NAME("columns"), NULL, row * weights->dims[0].stride), weights);
}

static word_places places_of_leaf(const turn_builder *t, const tw_leaf *leaf)
{
    const tw_kernel_builder *b = &t->b;
    const tw_operand *operand = &b->kernel->operands[leaf->operand];
    if (operand->role == TW_OPERAND_WEIGHTS)
        return places_in_weights(t, leaf->row);
    return tw_operand_travels(b->kernel, operand)
               ? places_in_lrm(t, operand)
               : places_in_l2(t, tw_tile_address(b, "", operand), operand);
}

static bool are_evenly_apart(const word_places *p, int first, int count, int64_t distance)
{
    for (int word = first + 1; word < first + count; word++)
        if (p->offsets[word] - p->offsets[word - 1] != distance)
            return false;
    return true;
}

static const tw_expr *address_of(const tw_kernel_builder *b, const word_places *p, int word)
{
    return ADD(p->start, NULL, p->offsets[word] * (p->in_lrm ? tw_hardware_pes(b->hw) : 1));
}

static const tw_expr *load_in_a_row(const tw_kernel_builder *b, const word_places *p, int first,
                                    int count)
{
    if (p->in_lrm)
        return CALL(sized(b, "tw_load", count), address_of(b, p, first));
    return CALL(sized(b, "tw_load_groups", count), address_of(b, p, first),
                NUMBER(p->group_stride));
}

static const tw_expr *load_words(const turn_builder *t, const word_places *p, int first, int count)
{
    const tw_kernel_builder *b = &t->b;
    if (are_evenly_apart(p, first, count, p->in_lrm ? 1 : 4))
        return define_once(t, count, p->in_lrm ? TW_IS_PURE : TW_IS_STREAMED,
                           load_in_a_row(b, p, first, count));
    if (are_evenly_apart(p, first, count, 0) && p->in_lrm && count > 2)
        return define_once(t, count, TW_IS_PURE,
                           CALL(sized(b, "tw_load_copies", count), address_of(b, p, first)));
    if (are_evenly_apart(p, first, count, 0)) {
        const tw_expr *word = load_words(t, p, first, 1);
        return define_once(t, count, TW_IS_PURE, CALL(sized(b, "tw_repeat", count), word));
    }
    const tw_expr *lower = load_words(t, p, first, count / 2);
    const tw_expr *upper = load_words(t, p, first + count / 2, count / 2);
    return define_once(t, count, TW_IS_PURE, CALL("tw_join", lower, upper));
}

/* The chunk from element `first` on, out of the packed words that hold it. */
static const tw_expr *unpack(const turn_builder *t, const tw_expr *words, tw_fx_type type,
                             int first)
{
    const tw_kernel_builder *b = &t->b;
    return define_once(t, t->width, TW_IS_PURE,
                       t->width == 1 ? CALL(typed(b, "tw_unpack", type), words, NUMBER(first % 4))
                                     : CALL(typed(b, "tw_widen", type), words));
}

static const tw_expr *load_chunk(const turn_builder *t, const word_places *p, int first)
{
    if (p->packing == TW_FX_I32)
        return load_words(t, p, first, t->width);
    return unpack(t, load_words(t, p, first / 4, (t->width + 3) / 4), p->packing, first);
}

static const tw_expr *partial_sums(const turn_builder *t, int first)
{
    const tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    const tw_expr *plane = NUMBER(tw_first_plane(kernel, kernel->operand_count) + first);
    plane = ADD(plane, NAME("i"), t->bytes);
    return CALL("tw_plane", ADD(plane, NAME("r"), t->bytes * tw_serial_length(kernel)));
}

/* The first part of a sum starts from `initial`, and the others from what the last has left. */
static const tw_expr *resumed(const turn_builder *t, const tw_expr *initial, int first,
                              int registers)
{
    const tw_kernel_builder *b = &t->b;
    if (tw_part_count(b->kernel) == 1)
        return initial;
    const tw_expr *left = CALL(sized(b, "tw_load", registers), partial_sums(t, first));
    return t->finishes ? left
                       : OPERATOR("?", OPERATOR("==", NAME("part"), NUMBER(0)), initial, left);
}

static void leave_for_next_part(const turn_builder *t, const tw_expr *sums, int first)
{
    const tw_kernel_builder *b = &t->b;
    if (!t->finishes)
        tw_build_do(
            b, CALL(sized(b, "tw_store", sums->variable->registers), partial_sums(t, first), sums));
}

static const tw_expr *mac_flags(const tw_kernel_builder *b)
{
    const tw_fx *source = b->kernel->source;
    bool signed_weights = tw_is_contraction(source) && source->in[1]->type == TW_FX_I8;
    const char *flags =
        TEXT("%s%s%s", source->in[0]->type == TW_FX_I8 ? " | TW_MAC_SIGNED_DATA" : "",
             signed_weights ? " | TW_MAC_SIGNED_WEIGHTS" : "",
             b->kernel->nibbles ? " | TW_MAC_4BIT_WEIGHTS" : "");
    return NAME(*flags ? flags + sizeof " |" : "0");
}

static const tw_expr *with_factors(const turn_builder *t, const tw_expr *initial,
                                   const tw_expr *planes, const tw_expr *weights)
{
    const tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    const tw_operand *operand = tw_kernel_operand(kernel, TW_OPERAND_FACTORS);
    int runs = kernel->axis_count - 2;
    int64_t stride = tw_operand_stride(operand, runs);
    const tw_expr *first =
        ADD(tw_tile_address(b, "", operand), tw_tile_overlap(b, "", runs), stride);
    word_places factors = places_in_l2(t, first, operand);
    return CALL("tw_mac_with_factors", initial, planes, weights, t->words, mac_flags(b),
                NUMBER(TW_FACTORED_WORDS), NUMBER(tw_weight_step(kernel)), factors.start,
                NUMBER(stride), NUMBER(factors.group_stride));
}

static void multiply(turn_builder *t)
{
    const tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    const tw_expr *initial = NAME(TEXT("tw_zeros%d()", t->elements));
    if (kernel->bias_row) {
        word_places bias = places_in_weights(t, kernel->bias_row);
        initial = load_in_a_row(b, &bias, 0, t->elements);
    }
    word_places weights = places_in_l2(t, t->rows, tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS));
    const tw_expr *planes = places_in_lrm(t, kernel->operands).start;
    initial = resumed(t, initial, 0, t->elements);
    t->sums = define(b, "sums", t->elements, TW_IS_PRODUCTS,
                     kernel->has_factors ? with_factors(t, initial, planes, weights.start)
                                         : CALL(sized(b, "tw_mac", t->elements), initial, planes,
                                                weights.start, t->words, mac_flags(b)));
    leave_for_next_part(t, t->sums, 0);
}

/* Opens the loop over the terms of a reduction, and says where each is. */
static word_places open_terms(turn_builder *t)
{
    tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    tw_statement *loop = tw_build_loop(b, "k", t->words, 1);
    loop->most_turns = tw_summed_in_step(kernel);
    loop->turns_in_all = loop->most_turns * tw_turns_in_step(kernel) * tw_steps_inside(kernel, -1) /
                         kernel->tiling.cores;
    loop->registers = tw_free_registers(t->width) - t->elements;
    b->at = &loop->body;
    t->reusable = 0;
    t->skipped = ADD(t->skipped, NAME("k"), tw_hardware_pes(b->hw));
    return places_in_lrm(t, kernel->operands);
}

static void take_largest_bytes(turn_builder *t)
{
    const tw_kernel_builder *b = &t->b;
    tw_fx_type type = b->kernel->operands[0].packing;
    const tw_expr *least = CALL("tw_splat", NUMBER(type == TW_FX_I8 ? (int32_t)0x80808080u : 0));
    t->packed_sums = define(b, "largest", 1, TW_STAYS, resumed(t, least, 0, 1));
    turn_builder inside = *t;
    word_places terms = open_terms(&inside);
    tw_build_assignment(
        &inside.b, t->packed_sums,
        CALL(typed(b, "tw_max", type), t->packed_sums, load_in_a_row(b, &terms, 0, 1)));
    leave_for_next_part(t, t->packed_sums, 0);
}

static const tw_expr *chunk_of_source(const turn_builder *t, int first)
{
    const tw_kernel_builder *b = &t->b;
    const tw_operand *source = b->kernel->operands;
    if (t->packed_sums)
        return unpack(t, t->packed_sums, source->packing, first);
    if (t->chunks[first])
        return t->chunks[first];
    if (!t->sums) {
        word_places gathered = places_in_lrm(t, source);
        return load_chunk(t, &gathered, first);
    }
    if (t->width == t->elements)
        return t->sums;
    return CALL(t->width == 1 ? "TW_PART" : "TW_HALF", t->sums, NUMBER(first / t->width));
}

static const tw_expr *value_of(const turn_builder *t, tw_lane_term term, int first,
                               const tw_expr *const *results)
{
    if (term.kind == TW_TERM_SUM)
        return chunk_of_source(t, first);
    if (term.kind == TW_TERM_RESULT)
        return results[term.index];
    word_places leaf = places_of_leaf(t, &t->b.kernel->leaves[term.index]);
    return load_chunk(t, &leaf, first);
}

static const tw_expr *apply(const turn_builder *t, const tw_operation *o, const tw_expr *const *in)
{
    const tw_kernel_builder *b = &t->b;
    const char *function = tw_operation_function(o);
    if (o->op == TW_SPLAT)
        return CALL(sized(b, function, t->width), in[0]);
    if (!o->table)
        return tw_ir_apply(b->f, TW_EXPR_CALL, function, in, o->in_count);
    if (!o->table->spread)
        return CALL(function, NAME(tw_operand_name(b, o->table)), in[0]);
    return CALL(function, tw_tile_plane(b, "step", o->table), in[0],
                NUMBER(o->table->dims[0].extent));
}

/* A chunk of `result`, by the operations from `start` to before `end`. */
static const tw_expr *compute(const turn_builder *t, int start, int end, tw_lane_term result,
                              int first)
{
    const tw_kernel_builder *b = &t->b;
    const tw_lane_program *s = b->kernel->selection;
    const tw_expr **results = TW_NEW(b->f->arena, const tw_expr *, s->count);
    for (int i = start; i < end; i++) {
        const tw_operation *o = &s->operations[i];
        const tw_expr *in[3] = {NULL};
        for (int k = 0; k < o->in_count; k++)
            in[k] = tw_term_is_vector(o->in[k]) ? value_of(t, o->in[k], first, results)
                                                : b->numbers[i].of[k];
        results[i] = define(b, "v", t->width, TW_IS_PURE, apply(t, o, in));
    }
    return value_of(t, result, first, results);
}

static void reduce(turn_builder *t)
{
    static const struct {
        int32_t identity;
        const char *function;
    } reductions[TW_FX_OP_COUNT] = {[TW_FX_REDUCE_SUM] = {0, "tw_add"},
                                    [TW_FX_WINDOW_SUM] = {0, "tw_add"},
                                    [TW_FX_REDUCE_MIN] = {INT32_MAX, "tw_min"},
                                    [TW_FX_REDUCE_MAX] = {INT32_MIN, "tw_max"},
                                    [TW_FX_WINDOW_MAX] = {INT32_MIN, "tw_max"}};
    const tw_kernel_builder *b = &t->b;
    const tw_lane_program *s = b->kernel->selection;
    tw_fx_op op = b->kernel->source->op;
    const tw_expr *identity = CALL(sized(b, "tw_splat", t->width), NUMBER(reductions[op].identity));
    for (int first = 0; first < t->elements; first += t->width)
        t->chunks[first] =
            define(b, "total", t->width, TW_STAYS, resumed(t, identity, first, t->width));
    turn_builder inside = *t;
    word_places terms = open_terms(&inside);
    for (int first = 0; first < t->elements; first += t->width) {
        const tw_expr *term = b->kernel->prologue.count
                                  ? compute(&inside, 0, s->prologue_count, s->term, first)
                                  : load_chunk(&inside, &terms, first);
        tw_build_assignment(&inside.b, t->chunks[first],
                            CALL(reductions[op].function, t->chunks[first], term));
        leave_for_next_part(t, t->chunks[first], first);
    }
}

static void store_results(turn_builder *t)
{
    const tw_kernel_builder *b = &t->b;
    const tw_lane_program *s = b->kernel->selection;
    const tw_operand *output = tw_kernel_output(b->kernel);
    word_places out = places_in_lrm(t, output);
    if (tw_moves_words(b->kernel)) {
        word_places from = b->kernel->source ? places_in_lrm(t, b->kernel->operands)
                                             : places_of_leaf(t, b->kernel->leaves);
        const tw_expr *word = t->packed_sums ? t->packed_sums : load_words(t, &from, 0, 1);
        tw_build_do(b, CALL("tw_store", out.start, word));
        return;
    }
    /* Single elements wait for the rest of their word, and share what it needs. */
    int together = t->width == 1 ? t->bytes : t->width;
    for (int first = 0; first < t->elements; first += together) {
        const tw_expr *chunks[4];
        t->reusable = b->at->count;
        for (int k = 0; k < together / t->width; k++) {
            chunks[k] = compute(t, s->prologue_count, s->count, s->result, first + k);
            if (output->packing == TW_FX_I32)
                tw_build_do(b, CALL(sized(b, "tw_store", t->width), address_of(b, &out, first + k),
                                    chunks[k]));
        }
        if (output->packing != TW_FX_I32)
            tw_build_do(b,
                        CALL(sized(b, "tw_store", together / 4), address_of(b, &out, first / 4),
                             tw_ir_apply(b->f, TW_EXPR_CALL, typed(b, "tw_narrow", output->packing),
                                         chunks, together / t->width)));
    }
}

/* The last part of a sum starts early, as a last tile does, and skips what it has in common. */
static void find_part_of_sum(turn_builder *t)
{
    const tw_kernel_builder *b = &t->b;
    const tw_planned_kernel *kernel = b->kernel;
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    t->skipped = NUMBER(0);
    t->words = NUMBER(tw_summed_in_step(kernel) / tw_mesh_taps(kernel));
    t->rows = NAME("columns");
    const tw_expr *columns = NAME("weights");
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++) {
        const tw_expr *start = tw_tile_start(b, "", axis);
        int64_t stride = weights ? tw_operand_stride(weights, axis) : 0;
        if (!kernel->axes[axis].reduced) {
            columns = ADD(columns, start, stride);
            continue;
        }
        const tw_expr *skipped = tw_tile_overlap(b, "", axis);
        if (!tw_ir_is_number(skipped))
            skipped = tw_build_scalar(b, "int", tw_axis_name(b, "skipped_", axis), skipped);
        int64_t planes = tw_plane_step(kernel, kernel->operands, axis);
        t->skipped = ADD(t->skipped, skipped, planes * tw_hardware_pes(b->hw));
        t->words = ADD(t->words, skipped, -planes);
        t->rows = ADD(ADD(t->rows, start, stride), skipped, stride);
    }
    if (weights)
        tw_build_scalar(b, "const char *", "columns", columns);
}

static void open_turns(turn_builder *t)
{
    tw_kernel_builder *b = &t->b;
    const tw_tiling *tiling = &b->kernel->tiling;
    bool repeats_inside = tw_repeats_inside(b->kernel);
    tw_statement *loop = NULL;
    for (int depth = 0; depth < 2; depth++) {
        loop = depth == repeats_inside
                   ? tw_build_loop(b, "r", NUMBER(tiling->repeats), 1)
                   : tw_build_loop(b, "i", NUMBER(tw_serial_length(b->kernel)), tiling->block);
        b->at = &loop->body;
    }
    /* A prologue takes the registers for its own loop. */
    loop->registers = b->kernel->prologue.count ? 0 : tw_free_registers(tiling->width);
    loop->overlaps = tiling->overlaps;
}

void tw_build_tile(const tw_kernel_builder *b, bool finishes)
{
    const tw_planned_kernel *kernel = b->kernel;
    turn_builder t = {*b, finishes, (int)kernel->axes[TW_BYTE_AXIS].extent,
                      tw_turn_elements(kernel), .width = kernel->tiling.width};
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        if (tw_operand_travels(kernel, o) &&
            (finishes || o->role == TW_OPERAND_SOURCE ||
             (kernel->prologue.count && o->role == TW_OPERAND_INPUT)))
            tw_build_scalar(b, "int32_t *", tile_planes(b, o)->variable->name,
                            tw_tile_plane(b, "step", o));
    if (kernel->source)
        find_part_of_sum(&t);
    open_turns(&t);
    if (kernel->multiplies)
        multiply(&t);
    else if (tw_compares_bytes(kernel))
        take_largest_bytes(&t);
    else if (kernel->source && kernel->source->op != TW_FX_GATHER)
        reduce(&t);
    if (finishes)
        store_results(&t);
}
