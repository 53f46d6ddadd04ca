#include "compile/functions.h"

#include "base/names.h"
#include "compile/ir.h"

#include <string.h>

/* Fixed, and not taken from the host's cores, so that every host makes the same program. */
enum { MOST_FUNCTIONS_IN_A_BATCH = 32 };

/* Kernels whose text is the same when every constant is a parameter. */
typedef struct kernel_family {
    const tw_planned_kernel *first;
    bool *varies; /* for each constant: whether some other kernel has it different */
    const char *name;
} kernel_family;

static tw_code write_kernel(const tw_ir_function *function, const bool *is_parameter)
{
    tw_code code = {.arena = function->arena};
    tw_ir_print(function, is_parameter, &code);
    return code;
}

static kernel_family *join_family(const tw_plan *plan, const tw_planned_kernel *kernel,
                                  tw_names *families)
{
    const tw_ir_function *function = kernel->function;
    int count = function->constant_count;
    bool *all = memset(TW_NEW(plan->arena, bool, count + 1), true, count);
    const char *text = write_kernel(function, all).text;
    kernel_family *f = tw_names_find(families, text);
    if (!f) {
        f = TW_NEW(plan->arena, kernel_family, 1);
        *f = (kernel_family){kernel, TW_NEW(plan->arena, bool, count), NULL};
        tw_names_put(plan->arena, families, text, f);
    }
    for (int i = 0; i < count; i++)
        f->varies[i] |= function->constants[i] != f->first->function->constants[i];
    return f;
}

static void append_named(tw_code *code, const char *text, size_t size, const char *name)
{
    for (const char *end = text + size; text < end; text++)
        if (*text == *TW_KERNEL_NAME)
            tw_code_append(code, name, strlen(name));
        else
            tw_code_append(code, text, 1);
}

static void write_function(const kernel_family *f, tw_code *batch, tw_code *prototypes)
{
    tw_code code = write_kernel(f->first->function, f->varies);
    append_named(batch, code.text, code.size, f->name);
    tw_code_line(batch, "%s", "");
    const char *head = strstr(code.text, "TW_KERNEL ");
    append_named(prototypes, head, strcspn(head, "\n"), f->name);
    tw_code_line(prototypes, ";");
}

static const char *arguments(const tw_code *code, const kernel_family *f,
                             const tw_ir_function *function)
{
    const char *list = "";
    for (int i = 0; i < function->constant_count; i++)
        if (f->varies[i])
            list = TW_TEXT(code, "%s, %s", list, tw_code_number(code, function->constants[i]));
    return list;
}

tw_functions tw_emit_functions(const tw_plan *plan, const tw_layers *layers)
{
    tw_names known = {0};
    kernel_family **families = TW_NEW(plan->arena, kernel_family *, plan->kernel_count);
    for (int i = 0; i < plan->kernel_count; i++)
        families[i] = join_family(plan, plan->kernels[i], &known);

    int batches = (int)tw_ceil_div((int64_t)known.count, MOST_FUNCTIONS_IN_A_BATCH);
    tw_functions all = {TW_NEW(plan->arena, tw_call_site, plan->kernel_count),
                        TW_NEW(plan->arena, tw_code, batches),
                        batches,
                        {.arena = plan->arena}};
    for (size_t i = 0, written = 0; i < (size_t)plan->kernel_count; i++) {
        kernel_family *f = families[i];
        if (!f->name) {
            tw_code *batch = &all.batches[written++ * batches / known.count];
            batch->arena = plan->arena;
            f->name = TW_TEXT(batch, "%sk%zu_%s", plan->prefix, i,
                              tw_code_word(batch, layers->items[f->first->layer].name));
            write_function(f, batch, &all.prototypes);
        }
        plan->kernels[i]->function->name = f->name;
        all.sites[i] =
            (tw_call_site){f->name, arguments(&all.prototypes, f, plan->kernels[i]->function)};
    }
    return all;
}
