/* Rewrites an Einsum of one or two operands as Transposes, a MatMul and sums. */
#include "passes/rewrite.h"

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

/* Reads up to a comma, an arrow or the end. Gives NULL for a repeated label, or too many. */
static const char *read_labels(const char *at, int ellipsis_rank, labels *out)
{
    int count = 0;
    for (; *at && *at != ',' && *at != '-'; at++) {
        bool is_ellipsis = strncmp(at, "...", 3) == 0;
        if (!is_ellipsis && *at != ' ' && (*at < 0 || !isalpha((unsigned char)*at)))
            return NULL;
        for (int left = is_ellipsis ? ellipsis_rank : *at != ' '; left > 0; left--) {
            char label = (char)(is_ellipsis ? '0' + left : *at);
            if (count == TW_MAX_RANK || strchr(out->text, label))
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

/* With no arrow, the result has the ellipsis, and then the labels that come once, in order. */
static void imply_result(equation *e, int ellipsis_rank)
{
    read_labels("...", ellipsis_rank, &e->result);
    for (int label = 'A'; label <= 'z'; label++)
        if (has(&e->operands[0], label) != has(&e->operands[1], label))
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
        if (!e->sizes[(int)*label])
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

static tw_tensor *reorder(tw_graph *graph, tw_node *node, tw_tensor *x, const labels *from,
                          const labels *to)
{
    int64_t perm[TW_MAX_RANK];
    int rank = (int)strlen(to->text);
    if (strcmp(from->text, to->text) == 0)
        return x;
    for (int i = 0; i < rank; i++)
        perm[i] = strchr(from->text, to->text[i]) - from->text;
    return tw_add_transpose(graph, node, x, perm, rank);
}

/* Sums over the axes of an operand that nothing else has. */
static tw_tensor *sum_own_axes(tw_graph *graph, tw_node *node, equation *e, int index)
{
    labels *own = &e->operands[index], kept = {0};
    int64_t axes[TW_MAX_RANK];
    int count = 0;
    for (int i = 0; own->text[i]; i++) {
        if (has(&e->operands[!index], own->text[i]) || has(&e->result, own->text[i]))
            kept.text[i - count] = own->text[i];
        else
            axes[count++] = i;
    }
    *own = kept;
    if (!count)
        return node->in[index];
    tw_tensor *sum = tw_add_with_ints(graph, node, "ReduceSum", node->in[index], axes, count);
    tw_node_set_int(graph, sum->producer, "keepdims", 0);
    return sum;
}

static tw_tensor *multiply(tw_graph *graph, tw_node *node, const equation *e, tw_tensor *x,
                           tw_tensor *y, labels *order)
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

    int skipped = batch == 1;
    x = tw_add_with_ints(graph, node, "Reshape", reorder(graph, node, x, a, &left),
                         (int64_t[]){batch, rows, depth} + skipped, 3 - skipped);
    y = tw_add_with_ints(graph, node, "Reshape", reorder(graph, node, y, b, &right),
                         (int64_t[]){batch, depth, columns} + skipped, 3 - skipped);
    tw_tensor *product = tw_add_binary(graph, node, "MatMul", x, y);
    int64_t dims[TW_MAX_RANK];
    for (int i = 0; order->text[i]; i++)
        dims[i] = e->sizes[(int)order->text[i]];
    return tw_add_with_ints(graph, node, "Reshape", product, dims, (int)strlen(order->text));
}

tw_tensor *tw_expand_einsum(tw_graph *graph, tw_node *node)
{
    equation e = {0};
    if (node->in_count > 2 || !node->in[node->in_count - 1] || !parse(node, &e))
        return NULL;
    tw_tensor *x = sum_own_axes(graph, node, &e, 0);
    labels order = e.operands[0];
    if (node->in_count == 2)
        x = multiply(graph, node, &e, x, sum_own_axes(graph, node, &e, 1), &order);
    return reorder(graph, node, x, &order, &e.result);
}
