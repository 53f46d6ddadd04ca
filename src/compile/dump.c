/* Values are v0, v1 and so on, kernels k0, buffers b0, and a kernel's axes a1. */
#include "compile/dump.h"

#include "base/table.h"
#include "compile/bands.h"
#include "compile/ir.h"
#include "compile/select.h"

#include <inttypes.h>

#define LINE(...) tw_code_line(code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(code, __VA_ARGS__)

static const char *origin_text(const tw_plan *plan, int origin)
{
    return tw_printable(plan->arena, tw_plan_origin_name(plan, origin));
}

static void dump_ports(tw_code *code, const char *kind, const tw_fx_port *ports, int count)
{
    for (const tw_fx_port *port = ports; port < ports + count; port++)
        LINE("%s '%s' is v%d, with %d fraction bits", kind, tw_printable(code->arena, port->name),
             port->value->id, port->frac_bits);
}

void tw_dump_graph(const tw_plan *plan, tw_code *code)
{
    const tw_fx_graph *graph = plan->graph;
    dump_ports(code, "input", graph->inputs, graph->input_count);
    for (int i = 0; i < graph->value_count; i++) {
        const tw_fx *value = graph->values[i];
        const char *operands = tw_is_number(value) ? TEXT("%d", tw_fx_element(value, 0)) : "";
        for (int k = 0; k < value->in_count; k++)
            operands = tw_code_list(code, operands, TEXT("v%d", value->in[k]->id));
        const char *place = "";
        if (plan->usage && value->in_count)
            place = plan->usage[i].stored ? ", stored" : ", fused";
        LINE("v%d = %s(%s): %s %s%s%s", i, tw_fx_op_name(value->op), operands,
             tw_fx_type_name(value->type), tw_shape_format(&value->shape).text, place,
             value->origin < 0 ? "" : TEXT(", from '%s'", origin_text(plan, value->origin)));
    }
    dump_ports(code, "output", graph->outputs, graph->output_count);
}

static void dump_heading(const tw_plan *plan, int index, tw_code *code)
{
    const tw_planned_kernel *kernel = plan->kernels[index];
    const char *work = kernel->epilogue.count ? "Element-wise" : "Copy";
    LINE("k%d: %s for v%d, from '%s'", index,
         kernel->source ? tw_fx_op_name(kernel->source->op) : work, kernel->root->id,
         origin_text(plan, kernel->origin));
}

static const char *coordinate_text(const tw_planned_kernel *kernel, const tw_dim *dim,
                                   const tw_code *code)
{
    if (dim->whole)
        return "any";
    const char *sum = "0";
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->axes[axis].extent > 1)
            sum = tw_code_add(code, sum, TEXT("a%d", axis), dim->step[axis]);
    return tw_code_add(code, sum, NULL, dim->offset);
}

void tw_dump_kernels(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        dump_heading(plan, i, code);
        for (int axis = 0; axis < kernel->axis_count; axis++)
            if (kernel->axes[axis].extent > 1)
                LINE("  %s a%d < %" PRId64, kernel->axes[axis].reduced ? "reduce" : "for", axis,
                     kernel->axes[axis].extent);
        for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
            const char *coordinates = "";
            for (int d = 0; d < o->dim_count; d++)
                coordinates =
                    tw_code_list(code, coordinates, coordinate_text(kernel, &o->dims[d], code));
            LINE("  %s b%d[%s]%s", tw_operand_role_name(o->role), o->buffer->id, coordinates,
                 o->packing == TW_FX_I32 ? "" : ", packed");
        }
    }
}

static const char *term_text(const tw_planned_kernel *kernel, tw_lane_term term,
                             const tw_code *code)
{
    if (!tw_term_is_vector(term))
        return TEXT("%" PRId32, term.number);
    if (term.kind == TW_TERM_LEAF)
        return TEXT("v%d", kernel->leaves[term.index].value->id);
    return term.kind == TW_TERM_SUM ? "sum" : TEXT("t%d", term.index);
}

void tw_dump_operations(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        const tw_lane_program *s = kernel->selection;
        dump_heading(plan, i, code);
        for (const tw_operation *o = s->operations; o < s->operations + s->count; o++) {
            const char *terms = o->table ? TEXT("b%d", o->table->buffer->id) : "";
            for (int k = 0; k < o->in_count; k++)
                terms = tw_code_list(code, terms, term_text(kernel, o->in[k], code));
            LINE("  t%d = %s(%s)%s", (int)(o - s->operations), tw_operation_function(o), terms,
                 o < s->operations + s->prologue_count ? ", for each term" : "");
        }
        LINE("  gives %s, in %.0f cycles an element and %d registers",
             term_text(kernel, s->result, code), s->cycles, s->values);
    }
}

void tw_dump_buffers(const tw_plan *plan, tw_code *code)
{
    static const char *const roles[] = {
        [TW_BUFFER_TEMPORARY] = "temporary", [TW_BUFFER_CONSTANT] = "constant",
        [TW_BUFFER_INPUT] = "input",         [TW_BUFFER_OUTPUT] = "output",
        [TW_BUFFER_STATE] = "state",         [TW_BUFFER_CACHE] = "cache"};
    for (int i = 0; i < plan->buffer_count; i++) {
        const tw_planned_buffer *buffer = plan->buffers[i];
        if (buffer->uses)
            LINE("b%d: %s of %" PRId64 " bytes, k%d to k%d, in %s", i, roles[buffer->role],
                 buffer->bytes, buffer->first_use, buffer->last_use,
                 buffer->resident ? TEXT("L2 at %" PRId64, buffer->address) : "external memory");
    }
}

void tw_dump_tilings(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        const tw_tiling *t = &kernel->tiling;
        dump_heading(plan, i, code);
        for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++) {
            const char *lies = axis == t->serial ? ", serial" : "";
            if (axis == t->x || axis == t->y)
                lies = ", along the PEs";
            if (kernel->axes[axis].extent > 1)
                LINE("  a%d < %" PRId64 " in tiles of %" PRId64 "%s", axis,
                     kernel->axes[axis].extent, t->tile[axis], lies);
        }
        LINE("  cores %d, block %d, repeats %d, width %d%s%s", t->cores, t->block, t->repeats,
             t->width, t->overlaps ? ", overlapped" : "",
             t->through_mesh ? ", taps through the mesh" : "");
        LINE("  groups %d, rows a group %d, planes %" PRId64 ", steps %" PRId64 ", bands %" PRId64
             ", estimated cycles %.0f",
             t->groups, t->rows, tw_planes_used(kernel), tw_steps_inside(kernel, -1),
             tw_band_count(kernel), kernel->estimated_cycles);
    }
}

void tw_dump_blocks(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        dump_heading(plan, i, code);
        for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
            if (tw_operand_is_staged(o))
                LINE("  %s b%d: %" PRId64 " x %" PRId64 " bytes of L2 at %" PRId64
                     ", free from k%d",
                     tw_operand_role_name(o->role), o->buffer->id, o->slots, o->slot_bytes,
                     kernel->block_address + o->block_offset, o->slot_order[0].free_at);
        LINE("  %" PRId64 " bytes of L2 in use", kernel->l2_bytes);
    }
}

void tw_dump_schedule(const tw_plan *plan, tw_code *code)
{
    for (const tw_scheduled *a = plan->actions; a < plan->actions + plan->action_count; a++)
        switch (a->kind) {
        case TW_ACTION_ENTER:
            LINE("k%d:", a->run->kernel);
            break;
        case TW_ACTION_RUN:
            LINE("  run steps %" PRId64 " to %" PRId64, a->run->first, a->run->last - 1);
            break;
        case TW_ACTION_CALL:
            LINE("  call the custom op");
            break;
        case TW_ACTION_LOAD:
        case TW_ACTION_STORE:
            LINE("  %s b%d + %" PRId64 ", L2 %" PRId64 " to %" PRId64,
                 a->kind == TW_ACTION_LOAD ? "load" : "store", a->copy->buffer->id, a->copy->home,
                 a->copy->l2, a->copy->l2_end - 1);
            break;
        case TW_ACTION_AWAIT_LOADS:
        case TW_ACTION_AWAIT_STORES:
            LINE("  await all %s but %d", a->kind == TW_ACTION_AWAIT_LOADS ? "loads" : "stores",
                 a->unfinished);
        }
}

void tw_dump_functions(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        dump_heading(plan, i, code);
        tw_ir_print(plan->kernels[i]->function, NULL, code);
    }
}
