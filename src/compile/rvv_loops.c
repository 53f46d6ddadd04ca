/*
 * A nest as vector loops in C. One axis lies along the lanes, and an operand that does not vary
 * with it is read as a scalar. A sum is made for several rows of a second axis at once, which share
 * what does not vary with that: in a convolution, the weights.
 */
#include "compile/rvv_nests.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LINE(...) tw_code_line(w->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(w->code, __VA_ARGS__)

enum {
    BITS_A_LANE = 8, /* of VLEN, since a vector is four registers */
    MOST_ROWS = 6,   /* vectors of sums, which leaves two for their terms */
    LONGEST_UNROLLED_EPILOGUE = 16
};

/* Rough costs, in instructions. Cores take a strided access an element at a time. */
enum { SCALAR_COST = 1, VECTOR_COST = 2, STRIDED_COST = 8, LOOP_COST = 3 };

typedef struct loop_shape {
    int lane_axis, row_axis, rows;
} loop_shape;

typedef struct loop_writer {
    const tw_rvv_nest *nest;
    loop_shape shape;
    tw_code *code;
} loop_writer;

typedef struct c_value {
    const char *text;
    bool is_vector;
} c_value;

static const tw_rvv_operand *output_of(const tw_rvv_nest *nest)
{
    return &nest->operands[nest->operand_count - 1];
}

static int source_operands(const tw_rvv_nest *nest)
{
    return nest->source ? nest->source->in_count : 0;
}

static bool has_sums(const tw_rvv_nest *nest)
{
    return nest->source && nest->source->op != TW_FX_GATHER;
}

static double cost_of(const tw_rvv_nest *nest, loop_shape shape, int64_t lanes)
{
    double terms = 1, term = LOOP_COST + shape.rows, row = LOOP_COST + nest->epilogue.count;
    for (int axis = 0; axis < TW_RVV_AXES; axis++)
        terms *= nest->axes[axis].reduced ? (double)nest->axes[axis].extent : 1;
    for (int i = 0; i < nest->operand_count; i++) {
        const int64_t *strides = nest->operands[i].strides;
        int64_t stride = strides[shape.lane_axis];
        int access = stride == 0 ? SCALAR_COST : stride == 1 ? VECTOR_COST : STRIDED_COST;
        if (i < source_operands(nest))
            term += strides[shape.row_axis] ? access * shape.rows : access;
        else
            row += access;
    }
    int64_t length = nest->axes[shape.lane_axis].extent, height = nest->axes[shape.row_axis].extent;
    double turns = (double)(tw_ceil_div(length, lanes) * tw_ceil_div(height, shape.rows));
    return turns * (terms * term + shape.rows * row) / (double)(length * height);
}

static loop_shape choose_shape(const tw_rvv_nest *nest, int64_t lanes)
{
    loop_shape best = {0};
    double least = INFINITY;
    for (int lane_axis = 0; lane_axis < TW_RVV_AXES; lane_axis++)
        for (int row_axis = 0; !nest->axes[lane_axis].reduced && row_axis < TW_RVV_AXES;
             row_axis++) {
            bool has_rows =
                has_sums(nest) && row_axis != lane_axis && !nest->axes[row_axis].reduced;
            int most = has_rows ? (int)tw_min(nest->axes[row_axis].extent, MOST_ROWS) : 1;
            for (loop_shape shape = {lane_axis, row_axis, 1}; shape.rows <= most; shape.rows++) {
                double cost = cost_of(nest, shape, lanes);
                if (cost < least) {
                    least = cost;
                    best = shape;
                }
            }
        }
    return best;
}

static const char *operand_name(const loop_writer *w, const tw_rvv_operand *operand)
{
    int index = (int)(operand - w->nest->operands);
    if (operand == output_of(w->nest))
        return "output";
    if (index == 0 && w->nest->source)
        return "source";
    if (index < source_operands(w->nest))
        return has_sums(w->nest) ? "weights" : "indices";
    return TEXT("%s%d", operand->entries ? "table" : "input", index);
}

/* `start`, moved along the free axes (i) or the reduced ones (k). */
static const char *moved(const loop_writer *w, const char *start, const tw_rvv_operand *operand,
                         bool reduced)
{
    for (int axis = 0; axis < TW_RVV_AXES; axis++)
        if (w->nest->axes[axis].reduced == reduced)
            start = tw_code_add(w->code, start, TEXT("%c%d", reduced ? 'k' : 'i', axis),
                                operand->strides[axis]);
    return start;
}

/* In the row that the epilogue is working on. */
static const char *address_of(const loop_writer *w, const tw_rvv_operand *operand)
{
    const char *first = moved(w, operand_name(w, operand), operand, false);
    if (w->shape.rows == 1)
        return first;
    return tw_code_add(w->code, first, "row", operand->strides[w->shape.row_axis]);
}

static c_value load(const loop_writer *w, const char *function, const tw_rvv_operand *operand,
                    const char *address)
{
    int64_t stride = operand->strides[w->shape.lane_axis];
    if (stride == 0)
        return (c_value){TEXT("*(%s)", address), false};
    return (c_value){TEXT("%s(%s, %" PRId64 ", vl)", function, address, stride), true};
}

static const char *as_vector(const loop_writer *w, c_value x)
{
    return x.is_vector ? x.text : TEXT("rvv_splat(%s, vl)", x.text);
}

static const char *look_up(const loop_writer *w, const tw_rvv_operand *table, const char *index)
{
    return TEXT("rvv_look_up(%s, %" PRId64 ", %" PRId64 ", %s, vl)", address_of(w, table),
                table->entry_stride, table->entries, index);
}

static void open_loop(const loop_writer *w, char letter, int axis)
{
    LINE("#pragma nounroll");
    LINE("for (ptrdiff_t %c%d = 0; %c%d < %" PRId64 "; %c%d++) {", letter, axis, letter, axis,
         w->nest->axes[axis].extent, letter, axis);
}

static void open_lanes(const loop_writer *w, int64_t lanes)
{
    int axis = w->shape.lane_axis;
    int64_t extent = w->nest->axes[axis].extent;
    if (extent <= lanes) {
        LINE("const ptrdiff_t %svl = %" PRId64 ";", extent > 1 ? TEXT("i%d = 0, ", axis) : "",
             extent);
        return;
    }
    LINE("for (ptrdiff_t i%d = 0, vl; i%d < %" PRId64 "; i%d += vl) {", axis, axis, extent, axis);
    LINE("vl = rvv_length(%" PRId64 " - i%d);", extent, axis);
}

/* The last rows move back to overlap the ones before, so that every turn has as many. */
static void open_rows(const loop_writer *w)
{
    int axis = w->shape.row_axis, rows = w->shape.rows;
    int64_t extent = w->nest->axes[axis].extent;
    LINE("#pragma nounroll");
    LINE("for (ptrdiff_t i%d = 0; i%d < %" PRId64 "; i%d += %d) {", axis, axis, extent, axis, rows);
    if (extent % rows)
        LINE("i%d = i%d < %" PRId64 " ? i%d : %" PRId64 ";", axis, axis, extent - rows, axis,
             extent - rows);
}

/*
 * The other axes go in the output's order. A vector of weights serves every pixel before the next
 * is taken, so that it stays in the cache.
 */
static void open_free_loops(const loop_writer *w, int64_t lanes)
{
    const tw_rvv_nest *nest = w->nest;
    const int64_t *strides = output_of(nest)->strides;
    bool lanes_first = has_sums(nest) && nest->operands[0].strides[w->shape.lane_axis] == 0;
    bool is_open[TW_RVV_AXES] = {false};
    is_open[w->shape.lane_axis] = true;
    if (lanes_first)
        open_lanes(w, lanes);
    for (;;) {
        int next = -1;
        for (int axis = 0; axis < TW_RVV_AXES; axis++)
            if (!is_open[axis] && strides[axis] && (next < 0 || strides[axis] > strides[next]))
                next = axis;
        if (next < 0)
            break;
        is_open[next] = true;
        if (next == w->shape.row_axis && w->shape.rows > 1)
            open_rows(w);
        else
            open_loop(w, 'i', next);
    }
    if (!lanes_first)
        open_lanes(w, lanes);
}

static void close_loops(const loop_writer *w, int depth)
{
    while (w->code->depth > depth)
        LINE("}");
}

static const char *term_address(const loop_writer *w, const tw_rvv_operand *operand, int row)
{
    return tw_code_add(w->code, TEXT("%s_at", operand_name(w, operand)), NULL,
                       row * operand->strides[w->shape.row_axis]);
}

static void add_products(const loop_writer *w)
{
    const tw_rvv_operand *a = &w->nest->operands[0], *b = &w->nest->operands[1];
    if (a->strides[w->shape.lane_axis] == 0) { /* only the second factor can be a scalar */
        a = &w->nest->operands[1];
        b = &w->nest->operands[0];
    }
    /* Clang keeps a load that the rows have in common in its registers. */
    for (int row = 0; row < w->shape.rows; row++)
        LINE("sum%d = rvv_add_product(sum%d, rvv_load_factors(%s, %" PRId64 ", vl), %s, vl);", row,
             row, term_address(w, a, row), a->strides[w->shape.lane_axis],
             load(w, "rvv_load_factors", b, term_address(w, b, row)).text);
}

static void write_sums(const loop_writer *w)
{
    static const struct {
        const char *identity, *function;
    } sums[TW_FX_OP_COUNT] = {[TW_FX_CONV] = {"0", NULL},
                              [TW_FX_MATMUL] = {"0", NULL},
                              [TW_FX_REDUCE_SUM] = {"0", "rvv_add"},
                              [TW_FX_WINDOW_SUM] = {"0", "rvv_add"},
                              [TW_FX_REDUCE_MIN] = {"INT32_MAX", "rvv_min"},
                              [TW_FX_REDUCE_MAX] = {"INT32_MIN", "rvv_max"},
                              [TW_FX_WINDOW_MAX] = {"INT32_MIN", "rvv_max"}};
    const tw_rvv_nest *nest = w->nest;
    tw_fx_op op = nest->source->op;
    int depth = w->code->depth;
    for (int row = 0; row < w->shape.rows; row++)
        LINE("rvv_vec sum%d = rvv_splat(%s, vl);", row, sums[op].identity);
    for (int axis = 0; axis < TW_RVV_AXES; axis++)
        if (nest->axes[axis].reduced && nest->axes[axis].extent > 1)
            open_loop(w, 'k', axis);
    for (const tw_rvv_operand *o = nest->operands; o < nest->operands + source_operands(nest); o++)
        LINE("const %s_t *%s_at = %s;", tw_fx_type_name(o->type), operand_name(w, o),
             moved(w, moved(w, operand_name(w, o), o, false), o, true));
    if (tw_is_contraction(nest->source))
        add_products(w);
    for (int row = 0; sums[op].function && row < w->shape.rows; row++)
        LINE("sum%d = %s(sum%d, %s, vl);", row, sums[op].function, row,
             load(w, "rvv_load", nest->operands, term_address(w, nest->operands, row)).text);
    close_loops(w, depth);
}

static c_value gathered(const loop_writer *w)
{
    const tw_rvv_operand *data = &w->nest->operands[0], *indices = &w->nest->operands[1];
    c_value index = load(w, "rvv_load", indices, address_of(w, indices));
    if (index.is_vector)
        return (c_value){look_up(w, data, index.text), true};
    const char *entry = TEXT("rvv_clamp_index(%s, %" PRId64 ")", index.text, data->entries);
    return load(w, "rvv_load", data,
                TEXT("%s + %s * %" PRId64, address_of(w, data), entry, data->entry_stride));
}

static const tw_rvv_operand *find_operand(const tw_rvv_nest *nest, const tw_fx *value,
                                          bool is_table)
{
    const tw_rvv_operand *operand = nest->operands;
    while (operand->value != value || (operand->entries != 0) != is_table)
        operand++;
    return operand;
}

static c_value value_of(const loop_writer *w, const tw_fx *value)
{
    const tw_rvv_nest *nest = w->nest;
    if (tw_is_number(value))
        return (c_value){tw_code_number(w->code, tw_fx_element(value, 0)), false};
    if (value == nest->source)
        return has_sums(nest) ? (c_value){"sum0", true} : gathered(w);
    int place = tw_values_find(&nest->epilogue, value);
    if (place >= 0)
        return (c_value){TEXT("v%d", place), true};
    const tw_rvv_operand *operand = find_operand(nest, value, false);
    return load(w, "rvv_load", operand, address_of(w, operand));
}

/* Clamps on the sides where the operand's bounds do not already keep within the type. */
static const char *narrowed(const loop_writer *w, const tw_fx *value, const char *x)
{
    tw_fx_bounds known = value->in[0]->bounds, limits = tw_fx_type_bounds(value->type);
    if (known.min < limits.min)
        x = TEXT("rvv_max(%s, %d, vl)", x, limits.min);
    return known.max > limits.max ? TEXT("rvv_min(%s, %d, vl)", x, limits.max) : x;
}

/* device/rvv/lanes.h names its functions after the primitives. */
static const char *computed(const loop_writer *w, const tw_fx *value)
{
    const char *arguments = as_vector(w, value_of(w, value->in[0]));
    if (value->op == TW_FX_NARROW)
        return narrowed(w, value, arguments);
    if (value->op == TW_FX_TABLE)
        return look_up(w, find_operand(w->nest, value->in[1], true), arguments);
    for (int k = 1; k < value->in_count; k++) {
        c_value x = value_of(w, value->in[k]);
        arguments =
            tw_code_list(w->code, arguments, value->op == TW_FX_SELECT ? as_vector(w, x) : x.text);
    }
    char *function = TEXT("rvv_%s", tw_fx_op_name(value->op));
    for (char *letter = function; *letter; letter++)
        *letter = (char)tolower(*letter);
    return TEXT("%s(%s, vl)", function, arguments);
}

static void write_epilogue(const loop_writer *w)
{
    const tw_rvv_nest *nest = w->nest;
    const tw_rvv_operand *output = output_of(nest);
    const char *to = address_of(w, output);
    int64_t stride = output->strides[w->shape.lane_axis];
    const tw_rvv_operand *first = nest->operands;
    if (first->value == nest->root && first->type == output->type) {
        LINE("rvv_write(%s, %" PRId64 ", rvv_read(%s, %" PRId64 ", vl), vl);", to, stride,
             address_of(w, first), first->strides[w->shape.lane_axis]);
        return;
    }
    for (int i = 0; i < nest->epilogue.count; i++)
        LINE("rvv_vec v%d = %s;", i, computed(w, nest->epilogue.items[i]));
    LINE("rvv_store(%s, %" PRId64 ", %s, vl);", to, stride, as_vector(w, value_of(w, nest->root)));
}

void tw_write_rvv_loops(const tw_rvv_nest *nest, int least_vlen, tw_code *code)
{
    int64_t lanes = least_vlen / BITS_A_LANE;
    const loop_writer *w = &(loop_writer){nest, choose_shape(nest, lanes), code};
    const char *parameters = "";
    for (const tw_rvv_operand *o = nest->operands; o <= output_of(nest); o++)
        parameters = tw_code_list(code, parameters,
                                  TEXT("%s%s_t *%s", o == output_of(nest) ? "" : "const ",
                                       tw_fx_type_name(o->type), operand_name(w, o)));
    LINE("(%s)", parameters);
    LINE("{");
    open_free_loops(w, lanes);
    if (has_sums(nest))
        write_sums(w);
    /* Vectors cannot be in an array, so the rows take turns in the first. */
    if (w->shape.rows > 1) {
        LINE("#pragma %s",
             nest->epilogue.count <= LONGEST_UNROLLED_EPILOGUE ? "unroll" : "nounroll");
        LINE("for (ptrdiff_t row = 0; row < %d; row++) {", w->shape.rows);
    }
    write_epilogue(w);
    for (int row = 1; row < w->shape.rows; row++)
        LINE("sum%d = sum%d;", row - 1, row);
    close_loops(w, 0);
}
