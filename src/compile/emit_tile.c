/* The work on one tile: a loop along the serial axis that sums, runs the epilogue and stores. */
#include "compile/emit_kernel.h"

#include <inttypes.h>

#define LINE(...) tw_code_line(e->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(e->code, __VA_ARGS__)

/* More leaves than this, at four registers each, would leave none to compute with. */
enum { MOST_LEAVES_LOADED_BY_FOURS = 4 };

/* A copy of a reduction's body saves a few cycles a turn, and takes some tens to fetch. */
enum { TURNS_THAT_PAY_FOR_A_COPY = 16, MOST_UNROLLED_TURNS = 9 };

/* A leaf's four elements at one index of the serial axis. */
typedef struct elements {
    const char *of[4];
} elements;

static int byte_count(const tw_planned_kernel *kernel)
{
    return (int)kernel->axes[TW_BYTE_AXIS].extent;
}

static const char *type_suffix(tw_fx_type type)
{
    return type == TW_FX_U8 ? "u8" : "i8";
}

static int64_t unrolled_turns(const tw_emitter *e)
{
    int64_t summed = tw_summed_in_step(e->kernel);
    int64_t all = summed * tw_serial_length(e->kernel) * tw_steps_inside(e->kernel, -1);
    int64_t copies = tw_min(MOST_UNROLLED_TURNS, all / e->hw->cores / TURNS_THAT_PAY_FOR_A_COPY);
    while (copies > 1 && summed % copies)
        copies--;
    return tw_max(copies, 1);
}

/* The plane of an operand's element at serial index i + `index`. */
static const char *plane_of(const tw_emitter *e, const tw_operand *operand, int index, int byte)
{
    int64_t step = tw_plane_step(e->kernel, operand, e->kernel->tiling.serial);
    const char *planes =
        tw_code_add(e->code, tw_code_add(e->code, "0", "i", step), NULL,
                    index * step + byte * tw_plane_step(e->kernel, operand, TW_BYTE_AXIS));
    return tw_code_add(e->code, TEXT("%s_planes", tw_operand_name(e, operand)), planes,
                       tw_hardware_pes(e->hw));
}

/* The same in L2, for the first group. */
static const char *address_of(const tw_emitter *e, const char *start, const tw_operand *operand,
                              int index, int byte)
{
    int64_t stride = tw_operand_stride(operand, e->kernel->tiling.serial);
    return tw_code_add(e->code, tw_code_add(e->code, start, "i", stride), NULL,
                       index * stride + byte * tw_operand_stride(operand, TW_BYTE_AXIS));
}

static int64_t group_stride(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return tw_serial_length(kernel) * tw_operand_stride(operand, kernel->tiling.serial);
}

/* In the weights, of a row's first column in this tile. */
static const char *row_start(const tw_emitter *e, const tw_operand *weights, int64_t row)
{
    return tw_code_add(e->code, "columns", NULL, row * weights->dims[0].stride);
}

static bool can_load_by_fours(const tw_planned_kernel *kernel, const tw_leaf *leaf)
{
    const tw_operand *operand = &kernel->operands[leaf->operand];
    return tw_epilogue_reads(kernel, leaf) && !tw_operand_travels(kernel, operand) &&
           tw_operand_stride(operand, TW_BYTE_AXIS) == 4;
}

static int leaves_loaded_by_fours(const tw_planned_kernel *kernel)
{
    int count = 0;
    for (int i = 0; i < kernel->leaf_count; i++)
        count += can_load_by_fours(kernel, &kernel->leaves[i]);
    return count <= MOST_LEAVES_LOADED_BY_FOURS ? count : 0;
}

static const char *load_word(const tw_emitter *e, const tw_leaf *leaf, const char *suffix,
                             int index, int byte)
{
    const tw_operand *operand = &e->kernel->operands[leaf->operand];
    if (tw_operand_travels(e->kernel, operand))
        return TEXT("tw_load(%s)", plane_of(e, operand, index, byte));
    const char *start = operand->role == TW_OPERAND_WEIGHTS ? row_start(e, operand, leaf->row)
                                                            : tw_tile_address(e, "", operand);
    return TEXT("tw_load_groups%s(%s, %" PRId64 ")", suffix,
                address_of(e, start, operand, index, byte), group_stride(e->kernel, operand));
}

static elements unpack(const tw_emitter *e, const char *word, tw_fx_type packing)
{
    elements result;
    for (int byte = 0; byte < 4; byte++)
        result.of[byte] = packing == TW_FX_I32
                              ? word
                              : TEXT("tw_unpack_%s(%s, %d)", type_suffix(packing), word, byte);
    return result;
}

static elements parts_of(const tw_emitter *e, const char *vectors, int first)
{
    elements result;
    for (int byte = 0; byte < 4; byte++)
        result.of[byte] = TEXT("TW_PART(%s, %d)", vectors, first + byte);
    return result;
}

static bool is_invariant(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return operand->role == TW_OPERAND_INPUT &&
           !tw_operand_varies(operand, kernel->tiling.serial) &&
           !tw_operand_varies(operand, TW_BYTE_AXIS);
}

/* Writes whatever loads the leaf's elements share, and gives an expression for each. */
static elements load_leaf(const tw_emitter *e, const tw_leaf *leaf, int index)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_operand *operand = &kernel->operands[leaf->operand];
    int number = (int)(leaf - kernel->leaves);
    const char *name = TEXT("in%d_%d", number, index);
    if (operand->role == TW_OPERAND_TABLE) {
        const char *planes = TEXT("tw_plane(%s)", tw_tile_plane(e, "step", operand));
        return unpack(e, operand->spread ? planes : tw_operand_name(e, operand), TW_FX_I32);
    }
    if (is_invariant(kernel, operand))
        return unpack(e, TEXT("in%d", number), operand->packing);
    if (!tw_operand_varies(operand, TW_BYTE_AXIS)) {
        LINE("tw_vec %s = %s;", name, load_word(e, leaf, "", index, 0));
        return unpack(e, name, operand->packing);
    }
    int by_fours = can_load_by_fours(kernel, leaf) ? leaves_loaded_by_fours(kernel) : 0;
    if (by_fours && by_fours * kernel->tiling.block <= MOST_LEAVES_LOADED_BY_FOURS &&
        kernel->tiling.block == 2) {
        if (index == 0)
            LINE("tw_vec8 in%d = %s;", number, load_word(e, leaf, "8", 0, 0));
        return parts_of(e, TEXT("in%d", number), 4 * index);
    }
    if (by_fours) {
        LINE("tw_vec4 %s = %s;", name, load_word(e, leaf, "4", index, 0));
        return parts_of(e, name, 0);
    }
    elements result;
    for (int byte = 0; byte < 4; byte++)
        result.of[byte] = load_word(e, leaf, "", index, byte);
    return result;
}

/* Planes of the source, at the start of this part of the sum, that the last part has summed. */
static const char *summed_before(const tw_emitter *e, const tw_operand *operand)
{
    const char *skipped = "0";
    for (int axis = e->kernel->axis_count - 1; e->kernel->axes[axis].reduced; axis--)
        skipped = tw_code_add(e->code, skipped, tw_tile_overlap(e, "", axis),
                              tw_plane_step(e->kernel, operand, axis));
    return skipped;
}

static const char *partial_sums(const tw_emitter *e, int byte)
{
    const char *plane =
        TEXT("%" PRId64, tw_first_plane(e->kernel, e->kernel->operand_count) + byte);
    return TEXT("tw_plane(%s)", tw_code_add(e->code, plane, "i", byte_count(e->kernel)));
}

static const char *mac_flags(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const char *flags =
        TEXT("%s%s%s", kernel->source->in[0]->type == TW_FX_I8 ? " | TW_MAC_SIGNED_DATA" : "",
             kernel->source->in[1]->type == TW_FX_I8 ? " | TW_MAC_SIGNED_WEIGHTS" : "",
             kernel->nibbles ? " | TW_MAC_4BIT_WEIGHTS" : "");
    return *flags ? flags + sizeof " |" : "0";
}

static void emit_products(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    int width = 4 * kernel->tiling.block;
    const char *initial = TEXT("tw_splat%d(0)", width);
    if (kernel->biased)
        initial = TEXT("tw_load_groups%d(%s, %" PRId64 ")", width,
                       address_of(e, row_start(e, weights, kernel->bias_row), weights, 0, 0),
                       group_stride(kernel, weights));
    if (tw_part_count(kernel) > 1)
        initial = TEXT("starts ? %s : tw_load%d(%s)", initial, width, partial_sums(e, 0));
    LINE("tw_vec%d sums = %s;", width, initial);

    LINE("sums = tw_mac%d(sums, %s, %s, summed, %s);", width, plane_of(e, kernel->operands, 0, 0),
         address_of(e, "rows", weights, 0, 0), mac_flags(e));
    if (tw_part_count(kernel) > 1) {
        LINE("if (!finishes) {");
        LINE("tw_store%d(%s, sums);", width, partial_sums(e, 0));
        LINE("continue;");
        LINE("}");
    }
}

/* The source's elements `offset` planes on, written as load_leaf does. */
static elements load_source(const tw_emitter *e, const char *offset)
{
    const tw_operand *source = e->kernel->operands;
    elements result;
    for (int byte = 0; byte < 4; byte++)
        result.of[byte] = TEXT("tw_load(%s)", tw_code_add(e->code, plane_of(e, source, 0, byte),
                                                          offset, tw_hardware_pes(e->hw)));
    if (tw_operand_varies(source, TW_BYTE_AXIS))
        return result;
    LINE("tw_vec word = %s;", result.of[0]);
    return unpack(e, "word", source->packing);
}

static const struct reduction {
    const char *identity, *function;
} reductions[TW_FX_OP_COUNT] = {[TW_FX_REDUCE_SUM] = {"0", "tw_add"},
                                [TW_FX_WINDOW_SUM] = {"0", "tw_add"},
                                [TW_FX_REDUCE_MIN] = {"INT32_MAX", "tw_min"},
                                [TW_FX_REDUCE_MAX] = {"INT32_MIN", "tw_max"},
                                [TW_FX_WINDOW_MAX] = {"INT32_MIN", "tw_max"}};

static elements emit_reduction(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const struct reduction *reduction = &reductions[kernel->source->op];
    bool in_parts = tw_part_count(kernel) > 1;
    const char *initial = TEXT("tw_splat(%s)", reduction->identity);
    elements totals = {{"total0", "total1", "total2", "total3"}};
    for (int byte = 0; byte < byte_count(kernel); byte++)
        LINE("tw_vec %s = %s;", totals.of[byte],
             in_parts ? TEXT("starts ? %s : tw_load(%s)", initial, partial_sums(e, byte))
                      : initial);
    LINE("#pragma unroll %" PRId64, unrolled_turns(e));
    LINE("for (int k = 0; k < summed; k++) {");
    elements terms = load_source(e, "k");
    for (int byte = 0; byte < byte_count(kernel); byte++)
        LINE("%s = %s(%s, %s);", totals.of[byte], reduction->function, totals.of[byte],
             terms.of[byte]);
    LINE("}");
    if (in_parts) {
        LINE("if (!finishes) {");
        for (int byte = 0; byte < byte_count(kernel); byte++)
            LINE("tw_store(%s, %s);", partial_sums(e, byte), totals.of[byte]);
        LINE("continue;");
        LINE("}");
    }
    return totals;
}

static void emit_results(const tw_emitter *e, const elements *sums, int index)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_operand *output = tw_kernel_output(kernel);
    elements results = sums ? *sums : (elements){{"", "", "", ""}};
    for (const tw_leaf *leaf = kernel->leaves; leaf < kernel->leaves + kernel->leaf_count; leaf++) {
        if (!tw_epilogue_reads(kernel, leaf))
            continue;
        elements loaded = load_leaf(e, leaf, index);
        for (int byte = 0; byte < 4; byte++)
            results.of[byte] = tw_code_list(e->code, results.of[byte], loaded.of[byte]);
    }
    for (int byte = 0; byte < byte_count(kernel); byte++) {
        const char *result = results.of[byte];
        if (tw_has_epilogue(kernel))
            result = TEXT(TW_KERNEL_NAME "_element(%s)", tw_number_parameters(e, result, ""));
        if (output->packing == TW_FX_I32)
            LINE("tw_store(%s, %s);", plane_of(e, output, index, byte), result);
        else
            LINE("tw_vec out%d = %s;", 4 * index + byte, result);
    }
    if (output->packing != TW_FX_I32)
        LINE("tw_store(%s, tw_pack_%s(out%d, out%d, out%d, out%d));", plane_of(e, output, index, 0),
             type_suffix(output->packing), 4 * index, 4 * index + 1, 4 * index + 2, 4 * index + 3);
}

/* Packed words that are only moved need not be taken apart. */
static bool moves_words(const tw_planned_kernel *kernel)
{
    const tw_operand *output = tw_kernel_output(kernel);
    return !kernel->epilogue_count && (!kernel->source || kernel->source->op == TW_FX_GATHER) &&
           output->packing != TW_FX_I32 && kernel->operands[0].packing != TW_FX_I32 &&
           tw_operand_travels(kernel, kernel->operands);
}

static void emit_block(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    if (moves_words(kernel)) {
        LINE("tw_store(%s, tw_load(%s));", plane_of(e, tw_kernel_output(kernel), 0, 0),
             plane_of(e, kernel->operands, 0, 0));
    } else if (!kernel->source) {
        emit_results(e, NULL, 0);
    } else if (tw_kernel_multiplies(kernel)) {
        emit_products(e);
        for (int index = 0; index < kernel->tiling.block; index++) {
            elements sums = parts_of(e, "sums", 4 * index);
            emit_results(e, &sums, index);
        }
    } else {
        elements sums =
            kernel->source->op == TW_FX_GATHER ? load_source(e, "0") : emit_reduction(e);
        emit_results(e, &sums, 0);
    }
}

static void emit_part_of_sum(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    int64_t parts = tw_part_count(kernel), summed = tw_summed_in_step(kernel);
    if (parts > 1)
        LINE("int starts = step %% %" PRId64 " == 0, finishes = step %% %" PRId64 " == %" PRId64
             ";",
             parts, parts, parts - 1);
    LINE("int skipped = %s, summed = %" PRId64 " - skipped;", summed_before(e, kernel->operands),
         summed);
    LINE("source_planes += skipped * TW_PES;");
    if (!weights)
        return;
    const char *columns = "weights", *rows = "columns";
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++) {
        const char *start = tw_tile_start(e, "", axis);
        if (kernel->axes[axis].reduced)
            rows = tw_code_add(e->code, rows, start, tw_operand_stride(weights, axis));
        else
            columns = tw_code_add(e->code, columns, start, tw_operand_stride(weights, axis));
    }
    LINE("const char *columns = %s;", columns);
    LINE("const char *rows = %s;",
         tw_code_add(e->code, rows, "skipped", tw_operand_stride(weights, kernel->axis_count - 1)));
}

void tw_emit_tile(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        if (tw_operand_travels(kernel, o))
            LINE("int32_t *%s_planes = tw_plane(%s);", tw_operand_name(e, o),
                 tw_tile_plane(e, "step", o));
    if (kernel->axes[kernel->axis_count - 1].reduced)
        emit_part_of_sum(e);
    for (int i = 0; i < kernel->leaf_count; i++)
        if (is_invariant(kernel, &kernel->operands[kernel->leaves[i].operand]) &&
            !moves_words(kernel))
            LINE("tw_vec in%d = %s;", i, load_word(e, &kernel->leaves[i], "", 0, 0));
    LINE("#pragma nounroll");
    LINE("for (int i = 0; i < %" PRId64 "; i += %d) {", tw_serial_length(kernel),
         kernel->tiling.block);
    emit_block(e);
    LINE("}");
}
