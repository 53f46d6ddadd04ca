/* What the passes in compile.c's list do, and their parts. All run under the plan's guard. */
#ifndef TW_COMPILE_PASSES_H
#define TW_COMPILE_PASSES_H

#include "compile/chain.h"
#include "compile/plan.h"

/*
 * legalize.c: builds `source` anew in the empty `graph`, sharing its constants and changing no bit
 * of the result. There is then no PAD, and a reduction has one axis, cut to keep the PEs busy.
 */
tw_status tw_legalize(const tw_fx_graph *source, const tw_hardware *hw, tw_fx_graph *graph,
                      tw_error *err);

/* Builds what stands for `value`. `built` has that for each value before it, by id. */
typedef tw_fx *(*tw_rewriter)(void *context, const tw_fx *value, tw_fx *const *built);
tw_status tw_rewrite_graph(tw_fx_builder *b, const tw_fx_graph *source, const tw_fx *const *order,
                           tw_rewriter rewriter, void *context, tw_error *err);

/*
 * order.c: the model's own order, but that work for just one output comes as soon as it can. That
 * output then leaves for external memory while the rest is computed.
 */
const tw_fx **tw_order_values(tw_arena *arena, const tw_fx_graph *graph);

/*
 * chain_search.c: puts its bands in place of each chain that is worth running so. With
 * `streams_inputs`, chains also start at large inputs.
 */
tw_status tw_band_chains(tw_fx_graph *graph, const tw_plan *plan, bool streams_inputs,
                         tw_error *err);

/* plan.c: makes a kernel of each fused group, and gives every stored value a layout. */
void tw_plan_kernels(tw_plan *plan);

/* memory.c: these share L2 between the buffers that stay in it, and each kernel's block. */
void tw_place_buffers(tw_plan *plan);
/* Places the buffers again, in less of L2, for as long as some kernel has too little room. */
tw_status tw_tile_kernels(tw_plan *plan, const tw_observer *observer, tw_error *err);
void tw_place_blocks(tw_plan *plan);

/* cores.c: tiles the kernels on as many cores as the whole network gains from. */
tw_status tw_tile_on_best_cores(tw_plan *plan, const tw_observer *observer, tw_error *err);
int tw_most_cores_used(const tw_plan *plan);

/* residency.c: keeps what fits in the first `limit` bytes of L2, and the rest outside it. */
void tw_place_buffers_under(tw_plan *plan, int64_t limit);
/* Gives a home to each constant, and to each temporary that is not resident. */
void tw_place_buffers_outside(tw_plan *plan, int kernel_count);

/*
 * tiling.c: sets the tiling and bands that the machine rules price lowest, for staged operands that
 * share `room` bytes of L2. False if none fits. It allocates nothing, and so can run on threads.
 */
bool tw_choose_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room);

#endif
