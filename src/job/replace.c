/* The public way to make a custom op, and the declaration of its function. */
#include "job/model.h"

#include "base/text.h"
#include "passes/replace.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The quotes keep a name that ends in a backslash from stretching its comment. */
static char *declare_tensor(tw_arena *arena, const char *text, const char *role, int index,
                            const tw_tensor *tensor)
{
    char *name = tw_arena_printf(arena, "%s", tensor->name);
    tw_text_make_printable(name, false);
    return tw_arena_printf(arena, "%s\n    const tw_tensor *%s%d, // %s, '%s'", text, role, index,
                           tensor->shape.rank ? tw_shape_format(&tensor->shape).text : "scalar",
                           name);
}

static char *declare(tw_arena *arena, const tw_node *node)
{
    tw_call call = tw_node_call(node);
    /* With a namespace it is C++, and the constants are a template's. */
    bool is_template = tw_call_name(&call) != call.function && call.constant_count > 0;
    const char *parameters = "";
    for (int k = 0; k < call.constant_count; k++)
        parameters = tw_arena_printf(arena, "%s%sint constant%d /* %" PRId64 " */", parameters,
                                     !is_template ? ",\n    "
                                     : k          ? ", "
                                                  : "",
                                     k, call.constants[k]);
    char *text = is_template
                     ? tw_arena_printf(arena, "template <%s>\nvoid %s(", parameters, call.function)
                     : tw_arena_printf(arena, "void %s(", call.function);
    for (int k = 0; k < tw_call_operand_count(node); k++)
        text = declare_tensor(arena, text, "input", k, tw_call_operand(node, k));
    for (int k = 0; k < node->out_count; k++)
        text = declare_tensor(arena, text, "output", k, node->out[k]);
    return tw_arena_printf(arena, "%s\n    tw_scratch scratch%s);\n", text,
                           is_template ? "" : parameters);
}

static tw_status parse_scratch(const char *text, int64_t *bytes, tw_error *err)
{
    double size;
    TW_TRY(tw_quantity_parse(text, TW_UNIT_SIZE, &size, err));
    if (!(size >= 1 && size <= INT32_MAX))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not between 1 byte and 2GB", text);
    *bytes = (int64_t)ceil(size);
    return TW_OK;
}

static tw_status replace(tw_model *model, tw_cut cut, const char *function, const char *scratch,
                         char **declaration, tw_error *err)
{
    TW_GUARD(&model->arena, err);
    tw_call call = {0};
    if (tw_call_parse(&model->arena, function, &call, err) != TW_OK)
        return tw_error_wrap(err, "--function");
    if (scratch && parse_scratch(scratch, &call.scratch_bytes, err) != TW_OK)
        return tw_error_wrap(err, "--scratch");
    cut.shapes = model->pinned.shapes;
    cut.shape_count = model->pinned.count;
    const tw_node *node;
    if (tw_graph_replace(model->graph, &cut, &call, &node, err) != TW_OK)
        return model->path ? tw_error_wrap(err, "%s", model->path) : err->status;
    model->is_simplified = true;
    *declaration = strdup(declare(&model->arena, node));
    return *declaration ? TW_OK : tw_out_of_memory(err);
}

tw_status tw_model_replace_matching(tw_model *model, const char *const *patterns, int count,
                                    const char *function, const char *scratch, char **declaration,
                                    tw_error *err)
{
    tw_cut cut = {.patterns = patterns, .pattern_count = count};
    return replace(model, cut, function, scratch, declaration, err);
}

tw_status tw_model_replace_between(tw_model *model, const char *const *from, int from_count,
                                   const char *const *to, int to_count, const char *function,
                                   const char *scratch, char **declaration, tw_error *err)
{
    tw_cut cut = {.from = from, .from_count = from_count, .to = to, .to_count = to_count};
    return replace(model, cut, function, scratch, declaration, err);
}
