#include "compile/emit.h"

#include "compile/build.h"
#include "compile/caches.h"
#include "compile/compile.h"
#include "compile/custom.h"
#include "compile/functions.h"
#include "compile/passes.h"
#include "compile/states.h"

#include <inttypes.h>
#include <string.h>

#define LINE(...) tw_code_line(&p->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(&p->code, __VA_ARGS__)

/* clang's time grows faster than a function's length. */
enum { ACTIONS_IN_A_FUNCTION = 256 };

enum { STACK_ALIGNMENT = 16 };

typedef struct program {
    const tw_plan *plan;
    const tw_layers *layers;
    tw_code code;
    const tw_call_site *sites;
    int cores;    /* that run the function being written */
    int layer;    /* that cycles are being charged to */
    bool leading; /* inside a block that only core 0 runs */
} program;

static const char *l2_address(program *p, int64_t offset)
{
    return TEXT("tw_l2(%" PRId64 ")", offset);
}

/* Each cluster has its own part of the ports and of the scratch memory. */
static const char *own_part(program *p, const char *start, int64_t bytes)
{
    return p->plan->hw->clusters > 1 ? tw_code_add(&p->code, start, "tw_cluster()", bytes) : start;
}

static const char *home_address(program *p, const tw_copy *copy)
{
    const tw_planned_buffer *buffer = copy->buffer;
    if (buffer->symbol)
        return tw_code_add(&p->code, buffer->symbol, NULL, copy->home);
    int port = buffer->port + (buffer->role == TW_BUFFER_OUTPUT ? tw_passed_inputs(p->plan) : 0);
    if (buffer->role == TW_BUFFER_INPUT || buffer->role == TW_BUFFER_OUTPUT)
        return tw_code_add(&p->code, TEXT("ports[%d]", port), NULL, copy->home);
    const char *start = own_part(p, TEXT("%sscratch", p->plan->prefix), p->plan->scratch_bytes);
    if (buffer->role == TW_BUFFER_CONSTANT)
        start = TW_CONSTANTS_SYMBOL;
    else if (buffer->cache)
        start = own_part(p, tw_cache_start(&p->code, buffer), p->plan->cache_bytes);
    return tw_code_add(&p->code, start, NULL, buffer->home + copy->home);
}

static void write_copy(program *p, const tw_copy *copy, bool stores)
{
    const char *home = home_address(p, copy), *l2 = l2_address(p, copy->l2);
    const char *arguments = TEXT("%s, %s", stores ? home : l2, stores ? l2 : home);
    bool in_rows = copy->element_bytes == 4 && copy->dims[0].home_stride == 4 &&
                   copy->dims[0].l2_stride == 4 && copy->dim_count <= 2;
    if (in_rows)
        arguments = TEXT("%s, %s", arguments, tw_copied_count(&p->code, copy, 0, 4));
    else
        arguments = TEXT("%s, %d", arguments, copy->element_bytes);
    for (int d = in_rows; d < (in_rows ? copy->dim_count : TW_DESCRIPTOR_DIMS); d++) {
        tw_copy_dim dim = d < copy->dim_count ? copy->dims[d] : (tw_copy_dim){1, 0, 0};
        arguments = TEXT("%s, %s, %" PRId64 ", %" PRId64, arguments,
                         d < copy->dim_count ? tw_copied_count(&p->code, copy, d, 1) : "1",
                         stores ? dim.l2_stride : dim.home_stride,
                         stores ? dim.home_stride : dim.l2_stride);
    }
    const char *of_rows = copy->dim_count == 2 ? "tw_copy_rows" : "tw_copy";
    LINE("%s(%s);", in_rows ? of_rows : "tw_copy_box", arguments);
}

static const char *tensor_text(program *p, const tw_fx *value)
{
    return TEXT("%s %s", tw_fx_type_name(value->type), tw_shape_format(&value->shape).text);
}

static void write_shapes(program *p, const tw_planned_kernel *kernel)
{
    const char *read = "";
    for (int k = 0; kernel->source && k < kernel->source->in_count; k++)
        read = tw_code_list(&p->code, read, tensor_text(p, kernel->source->in[k]));
    for (int i = 0; i < kernel->leaf_count; i++)
        if (kernel->operands[kernel->leaves[i].operand].role == TW_OPERAND_INPUT)
            read = tw_code_list(&p->code, read, tensor_text(p, kernel->leaves[i].value));
    LINE("/* %s from %s */", tensor_text(p, kernel->root), *read ? read : "numbers");
}

static void write_run(program *p, const tw_kernel_call *run)
{
    const tw_planned_kernel *kernel = p->plan->kernels[run->kernel];
    const char *arguments = "";
    bool leaves_some_idle = !p->leading && kernel->tiling.cores < p->cores;
    if (!p->leading)
        LINE("tw_barrier();");
    int64_t needed_from = p->plan->usage[kernel->root->id].needed_from;
    if (needed_from > 0)
        LINE("if (position >= %" PRId64 ") {", needed_from);
    if (leaves_some_idle)
        LINE("if (tw_core() < %d) {", kernel->tiling.cores);
    for (int i = 0; i < kernel->operand_count; i++) {
        const tw_operand *operand = &kernel->operands[i];
        const char *address =
            tw_operand_is_fetched(operand)
                ? home_address(p, &(tw_copy){operand->buffer, .home = operand->offset})
                : l2_address(p, run->addresses[i]);
        if (!operand->spread)
            arguments = tw_code_list(&p->code, arguments, address);
        else if (run->first == 0)
            LINE("tw_spread_table(tw_plane(%" PRId64 "), %s, %" PRId64 ");",
                 tw_first_plane(kernel, i), address, operand->dims[0].extent);
    }
    if (tw_kernel_takes_steps(kernel))
        arguments = TEXT("%s, %" PRId64 ", %" PRId64, arguments, run->first, run->last);
    if (run->first == 0)
        write_shapes(p, kernel);
    LINE("%s(%s%s);", p->sites[run->kernel].function, arguments, p->sites[run->kernel].numbers);
    if (leaves_some_idle)
        LINE("}");
    if (needed_from > 0)
        LINE("}");
}

static void write_enter(program *p, const tw_kernel_call *run)
{
    int layer = p->plan->kernels[run->kernel]->layer;
    if (layer == p->layer)
        return;
    p->layer = layer;
    LINE("%s", "");
    LINE("TW_WRITE_CSR(TW_CSR_REGION, %d); /* %s */", layer + 1,
         tw_code_comment(&p->code, p->layers->items[layer].name));
}

static bool is_shared(const program *p, const tw_scheduled *action)
{
    return action->kind == TW_ACTION_RUN && p->plan->kernels[action->run->kernel]->tiling.cores > 1;
}

/* Core 0 alone moves data to and from external memory, and runs what is not shared. */
static void lead(program *p, bool leading)
{
    if (p->cores > 1 && leading && !p->leading)
        LINE("if (tw_core() == 0) {");
    if (p->cores > 1 && !leading && p->leading)
        LINE("}");
    p->leading = leading;
}

static void write_action(program *p, const tw_scheduled *action, const tw_scheduled *next)
{
    lead(p, action->kind != TW_ACTION_ENTER && !is_shared(p, action));
    switch (action->kind) {
    case TW_ACTION_ENTER:
        write_enter(p, action->run);
        break;
    case TW_ACTION_RUN:
        write_run(p, action->run);
        while (next && next->kind == TW_ACTION_ENTER)
            next++;
        if (is_shared(p, action) && next && !is_shared(p, next))
            LINE("tw_barrier();");
        break;
    case TW_ACTION_CALL: {
        const tw_planned_kernel *kernel = p->plan->kernels[action->run->kernel];
        LINE("%s(%s);", kernel->call->name, l2_address(p, kernel->block_address));
        break;
    }
    case TW_ACTION_LOAD:
    case TW_ACTION_STORE:
        write_copy(p, action->copy, action->kind == TW_ACTION_STORE);
        break;
    default:
        LINE("tw_wait(%s, %d);",
             action->kind == TW_ACTION_AWAIT_LOADS ? "TW_EXT_TO_L2" : "TW_L2_TO_EXT",
             action->unfinished);
    }
}

/* A core with no share of any kernel ends at once, and fetches no code. Around custom ops and
   stages all stay, since those may hold barriers. */
static int busy_cores(const tw_plan *plan)
{
    return plan->has_small_stacks ? tw_most_cores_used(plan) : plan->hw->cores;
}

static void write_schedule(program *p)
{
    const char *prefix = p->plan->prefix;
    int parts = (int)tw_ceil_div(p->plan->action_count, ACTIONS_IN_A_FUNCTION);
    for (int part = 0; part < parts; part++) {
        LINE("static TW_NOINLINE void %sschedule%d(char *const *ports)", prefix, part);
        LINE("{");
        if (p->plan->cache_bytes)
            LINE("__attribute__((unused)) const int position = %sposition_given[tw_cluster()];",
                 prefix);
        int end = (int)tw_min((int64_t)(part + 1) * ACTIONS_IN_A_FUNCTION, p->plan->action_count);
        for (int i = part * ACTIONS_IN_A_FUNCTION; i < end; i++)
            write_action(p, &p->plan->actions[i],
                         i + 1 < p->plan->action_count ? &p->plan->actions[i + 1] : NULL);
        lead(p, false);
        LINE("}");
        LINE("%s", "");
    }
    LINE("static void %sschedule(char *const *ports)", prefix);
    LINE("{");
    LINE("TW_WRITE_CSR(TW_CSR_REGION, 1);");
    if (p->plan->hw->cores > 1 && p->plan->has_small_stacks)
        LINE("tw_barrier(); /* until every core has left the stack that it was launched on */");
    for (int part = 0; part < parts; part++)
        LINE("%sschedule%d(ports);", prefix, part);
    LINE("}");
    LINE("%s", "");
}

static void write_warm_up(program *p)
{
    LINE("/* Brings in the weights that stay in L2. It runs once, before the first frame. */");
    LINE("void " TW_WARM_UP_ENTRY "(void)");
    LINE("{");
    lead(p, true);
    for (int i = 0; i < p->plan->buffer_count; i++) {
        const tw_planned_buffer *buffer = p->plan->buffers[i];
        if (buffer->role == TW_BUFFER_CONSTANT && buffer->resident)
            write_copy(p,
                       &(tw_copy){buffer, .l2 = buffer->address,
                                  .dims = {{buffer->bytes / 4, 4, 4}}, .dim_count = 1,
                                  .element_bytes = 4},
                       false);
    }
    LINE("tw_wait(TW_EXT_TO_L2, 0);");
    lead(p, false);
    LINE("}");
    LINE("%s", "");
}

/* DMA copies only between memories, so zeros for external memory go by way of free L2. */
static void write_reset(program *p)
{
    const char *zeros_in_l2 = l2_address(p, p->plan->kept_bytes);
    LINE("/* Zeroes the states. It runs before the first frame of each stream. */");
    LINE("void " TW_RESET_ENTRY "(void)");
    LINE("{");
    LINE("static _Alignas(%d) const char zeros[%d] = {0};", TW_BUFFER_ALIGNMENT,
         TW_BUFFER_ALIGNMENT);
    lead(p, true);
    LINE("tw_copy(%s, zeros, sizeof zeros);", zeros_in_l2);
    LINE("tw_wait(TW_EXT_TO_L2, 0);");
    for (int i = 0; i < p->plan->state_count; i++) {
        const tw_planned_buffer *buffer = p->plan->states[i].buffer;
        LINE("tw_copy_rows(%s, %s, sizeof zeros, %" PRId64 ", 0, sizeof zeros); /* %s */",
             buffer->resident ? l2_address(p, buffer->address)
                              : home_address(p, &(tw_copy){.buffer = buffer}),
             buffer->resident ? "zeros" : zeros_in_l2,
             tw_ceil_div(buffer->bytes, TW_BUFFER_ALIGNMENT),
             tw_code_comment(&p->code, p->plan->states[i].described.input));
    }
    LINE("tw_wait(TW_EXT_TO_L2, 0);");
    LINE("tw_wait(TW_L2_TO_EXT, 0);");
    lead(p, false);
    LINE("}");
    LINE("%s", "");
}

tw_c_port tw_plan_c_port(const tw_plan *plan, int index)
{
    bool is_input = index < tw_passed_inputs(plan);
    index -= is_input ? 0 : tw_passed_inputs(plan);
    const tw_fx_port *port = is_input ? &plan->graph->inputs[index] : &plan->graph->outputs[index];
    tw_fx_type type = tw_plan_port_type(plan, port);
    const char *name = tw_arena_printf(plan->arena, "%s%d", is_input ? "input" : "output", index);
    return (tw_c_port){port, name,
                       tw_arena_printf(plan->arena, "%s%s_t *%s", is_input ? "const " : "",
                                       tw_fx_type_name(type), name),
                       tw_shape_count(&port->value->shape) * (int64_t)tw_fx_type_size(type)};
}

static void write_entry(program *p)
{
    const char *parameters = "", *ports = "";
    LINE("/*");
    for (int i = 0; i < tw_passed_inputs(p->plan) + tw_passed_outputs(p->plan); i++) {
        tw_c_port c = tw_plan_c_port(p->plan, i);
        LINE(" * %s is '%s': %s, with %d fraction bits.", c.name,
             tw_code_comment(&p->code, c.port->name), tw_shape_format(&c.port->value->shape).text,
             c.port->frac_bits);
        parameters = tw_code_list(&p->code, parameters, c.declaration);
        ports = tw_code_list(&p->code, ports, own_part(p, TEXT("(char *)%s", c.name), c.bytes));
    }
    LINE(" */");
    LINE("void %s(%s)", p->plan->entry, parameters);
    LINE("{");
    LINE("char *const ports[] = {%s};", ports);
    if (p->plan->cache_bytes)
        LINE("%sposition_given[tw_cluster()] = %s;", p->plan->prefix,
             tw_safe_position(&p->code, p->plan));
    if (p->cores < p->plan->hw->cores) {
        LINE("if (tw_core() >= %d) {", p->cores);
        LINE("return;");
        LINE("}");
    }
    if (p->cores > 1 && p->plan->has_small_stacks) {
        LINE("if (tw_core() > 0) {");
        LINE("tw_finish_on_stack(%sschedule, %s - tw_core() * TW_STACK_BYTES(0));", p->plan->prefix,
             l2_address(p, p->plan->hw->ocm_bytes / STACK_ALIGNMENT * STACK_ALIGNMENT));
        LINE("}");
    }
    LINE("%sschedule(ports);", p->plan->prefix);
    LINE("}");
}

static void write_declarations(program *p)
{
    const tw_plan *plan = p->plan;
    LINE("extern const char " TW_CONSTANTS_SYMBOL "[%" PRId64 "];",
         tw_max(plan->constant_bytes, 1));
    if (plan->scratch_bytes)
        LINE("static _Alignas(%d) char %sscratch[%" PRId64 "];", TW_BUFFER_ALIGNMENT, plan->prefix,
             plan->scratch_bytes * plan->hw->clusters);
    if (plan->cache_bytes) {
        LINE("%s_Alignas(%d) char " TW_CACHES_SYMBOL "[%" PRId64 "];",
             plan->is_first_entry ? "" : "extern ", TW_BUFFER_ALIGNMENT,
             plan->cache_bytes * plan->hw->clusters);
        LINE("static int %sposition_given[%d];", plan->prefix, plan->hw->clusters);
    }
    tw_declare_custom_ops(plan, &p->code);
    LINE("%s", "");
}

/* The last batch of functions goes with the schedule, which spares a small network a clang. */
static tw_source assemble(const program *p, const tw_functions *functions)
{
    const char *head = TEXT("/* A network for %s, compiled by tilewright " TW_VERSION ". */\n"
                            "#include <tilewright/tiles.h>\n\n",
                            tw_hardware_product(p->plan->hw));
    int count = functions->batch_count;
    tw_source source = {
        {.arena = p->plan->arena}, TW_NEW(p->plan->arena, const char *, count), count};
    tw_code_append(&source.whole, head, strlen(head));
    for (int i = 0; i < count; i++) {
        const tw_code *batch = &functions->batches[i];
        tw_code_append(&source.whole, batch->text, batch->size);
        source.units[i] = i < count - 1 ? TEXT("%s%s", head, batch->text)
                                        : TEXT("%s%s%s%s", head, functions->prototypes.text,
                                               batch->text, p->code.text);
    }
    tw_code_append(&source.whole, p->code.text, p->code.size);
    return source;
}

tw_source tw_emit_program(const tw_plan *plan, tw_layers *layers)
{
    tw_functions functions = tw_emit_functions(plan, layers);
    for (int i = 0; i < layers->count; i++)
        layers->items[i].function = functions.sites[layers->main_kernels[i]].function;
    for (int i = 0; i < plan->kernel_count; i++)
        if (plan->kernels[i]->call)
            layers->items[plan->kernels[i]->layer].function = plan->kernels[i]->call->name;
    program *p = &(program){plan, layers, {.arena = plan->arena}, functions.sites, .layer = -1};
    p->cores = plan->hw->cores;
    write_declarations(p);
    if (plan->steady_state)
        write_warm_up(p);
    if (plan->state_count && plan->is_first_entry)
        write_reset(p);
    p->cores = busy_cores(plan);
    write_schedule(p);
    write_entry(p);
    return assemble(p, &functions);
}
