/* An attribute that nothing reads would change a result without a word, so it is refused. */
#include "passes/rewrite.h"

#include "onnx/inline.h"

#include <string.h>

static const struct schema {
    const char *name;
    tw_attr_kind kind;
    int dropped_at;
    const char *op_types;
} schemas[] = {
#include "passes/attributes.def"
};

enum { SCHEMA_COUNT = sizeof schemas / sizeof *schemas };

static const char *kind_name(tw_attr_kind kind)
{
    switch (kind) {
    case TW_ATTR_FLOAT:
        return "a float";
    case TW_ATTR_INT:
        return "an integer";
    case TW_ATTR_STRING:
        return "a string";
    case TW_ATTR_TENSOR:
        return "a tensor";
    case TW_ATTR_FLOATS:
        return "a list of floats";
    case TW_ATTR_INTS:
        return "a list of integers";
    default:
        return "of another type";
    }
}

/* Gives NULL for an operator that ONNX does not define. */
static const char *names_of_attributes(tw_graph *graph, const tw_node *node)
{
    const char *names = NULL;
    for (const struct schema *s = schemas; s < schemas + SCHEMA_COUNT; s++) {
        if (!tw_is_op(node, s->op_types))
            continue;
        names = names ? names : "";
        if (*s->name && !(s->dropped_at && node->opset >= s->dropped_at))
            names = tw_arena_printf(&graph->arena, "%s%s%s", names, *names ? ", " : "", s->name);
    }
    return names;
}

/* One from a later opset than the node's is let through, since it is read all the same. */
static tw_status check_attribute(tw_graph *graph, const tw_node *node, const tw_attr *attr,
                                 tw_error *err)
{
    const struct schema *found = NULL;
    for (const struct schema *s = schemas; !found && s < schemas + SCHEMA_COUNT; s++)
        if (*s->name && !strcmp(s->name, attr->name) && tw_is_op(node, s->op_types))
            found = s;
    if (!found) {
        const char *names = names_of_attributes(graph, node);
        return names
                   ? tw_fail(err, TW_ERROR_INPUT, "the operator has no attribute '%s' (it has %s)",
                             attr->name, *names ? names : "none")
                   : TW_OK;
    }
    if (found->dropped_at && node->opset >= found->dropped_at)
        return tw_fail(
            err, TW_ERROR_INPUT,
            "the operator has had no attribute '%s' since opset %d, and this is opset %d",
            attr->name, found->dropped_at, node->opset);
    /* A tensor of strings is only carried. */
    if (attr->kind == found->kind ||
        (attr->kind == TW_ATTR_OPAQUE && found->kind == TW_ATTR_TENSOR))
        return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT, "attribute '%s' is %s, and must be %s", attr->name,
                   kind_name(attr->kind), kind_name(found->kind));
}

static tw_status check_subgraph(tw_graph *graph, void *context, tw_error *err)
{
    (void)context;
    return tw_check_attributes(graph, err);
}

static tw_status check_node(tw_graph *graph, const tw_node *node, tw_error *err)
{
    if (node->domain[0] || node->opset < TW_OLDEST_OPSET)
        return TW_OK;
    /* ONNX leaves names that start with two underscores to tools. */
    for (int i = 0; i < node->attr_count; i++)
        if (strncmp(node->attrs[i].name, "__", 2) != 0)
            TW_TRY(check_attribute(graph, node, &node->attrs[i], err));
    return tw_edit_subgraphs(graph, node, check_subgraph, NULL, err);
}

tw_status tw_check_attributes(tw_graph *graph, tw_error *err)
{
    for (const tw_node *node = graph->first; node; node = node->next)
        if (check_node(graph, node, err) != TW_OK)
            return tw_node_blame(node, err);
    return TW_OK;
}
