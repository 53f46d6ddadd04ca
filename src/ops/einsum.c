/* Rewrites an Einsum of one or two operands as Transposes, a MatMul and sums. */
#include "ops/rewrites.h"

#include <ctype.h>
#include <string.h>

/* A label for each axis. An ellipsis becomes digits, which count back from its last axis. */
typedef struct labels {
    char text[2 * TW_MAX_RANK + 1];
} labels;

typedef struct equation {
    labels operands[2], result;
    int64_t sizes[128]; /* by label */
} equation;

/* Reads up to a comma, an arrow or the end. Gives NULL for a bad label, or too many. */
static const char *read_labels(const char *at, int ellipsis_rank, labels *out)
{
    int count = 0;
    for (; *at && *at != ',' && *at != '-'; at++) {
        bool is_ellipsis = strncmp(at, "...", 3) == 0;
        if (!is_ellipsis && *at != ' ' && (*at < 0 || !isalpha((unsigned char)*at)))
            return NULL;
        for (int left = is_ellipsis ? ellipsis_rank : *at != ' '; left > 0; left--) {
            char label = (char)(is_ellipsis ? '0' + left : *at);
            if (count == TW_MAX_RANK)
                return NULL;
            out->text[count++] = label;
        }
        at += is_ellipsis ? 2 : 0;
    }
    return at;
}

static bool has(const labels *l, char label)
{
    return strchr(l->text, label) != NULL;
}

static int occurrences(const labels *l, int label)
{
    int count = 0;
    for (const char *at = l->text; *at; at++)
        count += *at == label;
    return count;
}

/* With no arrow, the result has the ellipsis, and then the labels that come once, in order. */
static void imply_result(equation *e, int ellipsis_rank)
{
    read_labels("...", ellipsis_rank, &e->result);
    for (int label = 'A'; label <= 'z'; label++)
        if (occurrences(&e->operands[0], label) + occurrences(&e->operands[1], label) == 1)
            e->result.text[strlen(e->result.text)] = label;
}

static bool parse(const tw_node *node, equation *e)
{
    const char *at = tw_attr_string(node, "equation", "");
    int widest = 0;
    for (int i = 0; i < node->in_count; i++) {
        const tw_shape *shape = &node->in[i]->shape;
        labels named = {0};
        if ((i && *at++ != ',') || !read_labels(at, 0, &named))
            return false;
        int ellipsis_rank = shape->rank - (int)strlen(named.text);
        at = read_labels(at, ellipsis_rank, &e->operands[i]);
        if (!at || (int)strlen(e->operands[i].text) != shape->rank)
            return false;
        widest = (int)tw_max(widest, ellipsis_rank);
        for (int k = 0; k < shape->rank; k++) {
            int64_t *size = &e->sizes[(int)e->operands[i].text[k]];
            if (shape->dims[k] == 0 || (*size && *size != shape->dims[k]))
                return false;
            *size = shape->dims[k];
        }
    }
    if (!*at)
        imply_result(e, widest);
    else if (strncmp(at, "->", 2) != 0 || !(at = read_labels(at + 2, widest, &e->result)) || *at)
        return false;
    for (const char *label = e->result.text; *label; label++)
        if (!e->sizes[(int)*label] || occurrences(&e->result, *label) > 1)
            return false;
    return strlen(e->result.text) <= TW_MAX_RANK;
}

/* Appends the labels of `from` that `other` and the result have or lack. Gives their elements. */
static int64_t select_labels(const equation *e, const labels *from, const labels *other,
                             bool in_other, bool in_result, labels *to)
{
    int64_t count = 1;
    for (const char *label = from->text; *label; label++) {
        if (has(other, *label) == in_other && has(&e->result, *label) == in_result) {
            to->text[strlen(to->text)] = *label;
            count *= e->sizes[(int)*label];
        }
    }
    return count;
}

static tw_tensor *reorder(tw_steps *s, tw_tensor *x, const labels *from, const labels *to)
{
    tw_shape perm = {.rank = (int)strlen(to->text)};
    if (strcmp(from->text, to->text) == 0)
        return x;
    for (int i = 0; i < perm.rank; i++)
        perm.dims[i] = strchr(from->text, to->text[i]) - from->text;
    return tw_step_transpose(s, x, perm);
}

/* Where two axes have one label, their diagonal becomes the last axis. */
static tw_tensor *take_diagonals(tw_steps *s, tw_tensor *x, labels *own)
{
    for (int first = 0; own->text[first] && !tw_steps_failed(s);) {
        char label = own->text[first], *second = strchr(own->text + first + 1, label);
        if (!second) {
            first++;
            continue;
        }
        x = tw_step_move_axis(s, x, (int)(second - own->text), -1);
        x = tw_step_move_axis(s, x, first, -1);
        tw_shape shape = x->shape;
        int64_t side = shape.dims[--shape.rank];
        shape.dims[shape.rank - 1] *= side;
        x = tw_step_strided(s, tw_step_reshape(s, x, shape), -1, 0, side * side, side + 1);
        memmove(second, second + 1, strlen(second));
        memmove(own->text + first, own->text + first + 1, strlen(own->text + first));
        own->text[strlen(own->text)] = label;
    }
    return x;
}

/* Sums over the axes of an operand that nothing else has. */
static tw_tensor *sum_own_axes(tw_steps *s, equation *e, int index)
{
    labels *own = &e->operands[index], kept = {0};
    tw_tensor *x = take_diagonals(s, s->node->in[index], own);
    int64_t axes[TW_MAX_RANK];
    int count = 0;
    for (int i = 0; own->text[i]; i++) {
        if (has(&e->operands[!index], own->text[i]) || has(&e->result, own->text[i]))
            kept.text[i - count] = own->text[i];
        else
            axes[count++] = i;
    }
    *own = kept;
    return count ? tw_step(s, "ReduceSum", TW_IN(x, tw_step_ints(s, axes, count)),
                           TW_ATTRS(TW_INT("keepdims", 0)))
                 : x;
}

static tw_tensor *multiply(tw_steps *s, const equation *e, tw_tensor *x, tw_tensor *y,
                           labels *order)
{
    const labels *a = &e->operands[0], *b = &e->operands[1];
    labels left = {0};
    int64_t batch = select_labels(e, a, b, true, true, &left);
    labels right = left;
    int64_t rows = select_labels(e, a, b, false, true, &left);
    *order = left;
    int64_t depth = select_labels(e, a, b, true, false, &left);
    select_labels(e, a, b, true, false, &right);
    int64_t columns = select_labels(e, b, a, false, true, &right);
    select_labels(e, b, a, false, true, order);

    x = tw_step_reshape(s, reorder(s, x, a, &left),
                        batch == 1 ? TW_DIMS(rows, depth) : TW_DIMS(batch, rows, depth));
    y = tw_step_reshape(s, reorder(s, y, b, &right),
                        batch == 1 ? TW_DIMS(depth, columns) : TW_DIMS(batch, depth, columns));
    tw_shape shape = {0};
    for (; order->text[shape.rank]; shape.rank++)
        shape.dims[shape.rank] = e->sizes[(int)order->text[shape.rank]];
    return tw_step_reshape(s, tw_step_binary(s, "MatMul", x, y), shape);
}

static tw_status expand(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    equation e = {0};
    TW_SUPPORT(node->in_count <= 2 && node->in[node->in_count - 1] && parse(node, &e),
               "it must have one or two operands, and no label of two sizes");
    tw_tensor *x = sum_own_axes(s, &e, 0);
    labels order = e.operands[0];
    if (node->in_count == 2)
        x = multiply(s, &e, x, sum_own_axes(s, &e, 1), &order);
    return tw_steps_give(s, 0, reorder(s, x, &order, &e.result));
}

const tw_op tw_ops_einsum[] = {
    {"Einsum", TW_REWRITTEN(1, INT_MAX, expand)},
    {0},
};
