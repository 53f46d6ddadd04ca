/* The kernels that compute a graph, in order, and the buffers between them. */
#ifndef TW_COMPILE_PLAN_H
#define TW_COMPILE_PLAN_H

#include "compile/fusion.h"
#include "compile/kernel.h"
#include "machine/hardware.h"

#include <tilewright/isa.h>

/* The MAC reads weights four columns at a time, and so up to three words past a matrix's end. */
enum { TW_BUFFER_SLACK = 12, TW_BUFFER_ALIGNMENT = 64 };

/* Every pass over a plan runs inside the guard of its arena. */
typedef struct tw_plan {
    tw_arena *arena;
    const tw_fx_graph *graph;
    const tw_fx_graph *model; /* before the passes; ports keep the types that they have there */
    const tw_hardware *hw;
    const char *entry;  /* the function's name */
    const char *prefix; /* of the names in C that other entries of the program would have too */
    bool is_first_entry;
    bool byte_ports, steady_state;
    bool has_small_stacks; /* no code in it needs room to spill vector registers */
    int cores;             /* that may get work, and so need such a stack */
    const tw_usage *usage; /* of each value */
    tw_planned_kernel **kernels;
    int kernel_count;
    tw_planned_buffer **buffers;
    int buffer_count;
    struct tw_planned_state *states;
    int state_count;
    struct tw_custom_call **calls;
    int call_count;
    int64_t constant_bytes, scratch_bytes, cache_bytes;
    int64_t kept_bytes; /* at the start of L2: states, and constants in steady state */
    struct tw_scheduled *actions;
    int action_count;
} tw_plan;

tw_planned_buffer *tw_plan_add_buffer(tw_plan *plan, tw_buffer_role role, int64_t bytes);

/* How the elements of an input or output lie in external memory. */
tw_fx_type tw_plan_port_type(const tw_plan *plan, const tw_fx_port *port);

/* What messages and reports call a kernel. */
const char *tw_plan_origin_name(const tw_plan *plan, int origin);

static inline int64_t tw_stack_bytes(const tw_plan *plan)
{
    if (plan->has_small_stacks)
        return (int64_t)plan->cores * TW_STACK_BYTES(0);
    return (int64_t)plan->hw->cores * TW_STACK_BYTES(tw_hardware_pes(plan->hw));
}

static inline int64_t tw_usable_l2_bytes(const tw_plan *plan)
{
    return plan->hw->ocm_bytes - tw_stack_bytes(plan);
}

/* The memory that is set aside for so many bytes. */
static inline int64_t tw_room_for(int64_t bytes)
{
    return tw_round_up(bytes + TW_BUFFER_SLACK, TW_BUFFER_ALIGNMENT);
}

#endif
