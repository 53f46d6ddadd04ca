/*
 * The quantizer's rewrites, in the order in which they run. They run inside the guards of the
 * graph's arena and of `scratch`, and all but the last two leave the graph linked.
 */
#ifndef TW_QUANT_STEPS_H
#define TW_QUANT_STEPS_H

#include "quant/calibrate.h"
#include "quant/placement.h"
#include "quant/precision.h"

/* Brings weights into the one form that the later steps expect. */
tw_status tw_prepare_weights(tw_graph *graph, tw_error *err);

/* Stores embedding tables in 8 bits. */
void tw_shrink_tables(tw_graph *graph);
/* Its parts: whether a node picks rows of such a table, and the same for that one. */
bool tw_is_table_lookup(const tw_node *node);
void tw_shrink_table(tw_graph *graph, tw_node *gather);

/* Makes a MatMul that sums nothing a Mul, which needs no operand rounded. */
void tw_spread_outer_products(tw_graph *graph);

/* Moves a Softmax's division past the MatMul that reads it, and rounds what is left to 8 bits. */
void tw_defer_softmax_division(tw_graph *graph);

/* Moves differences in range between a tensor's channels into weights, where that lowers error. */
tw_status tw_equalize(tw_graph *graph, tw_calibration *calibration, const tw_precision *choice,
                      tw_arena *scratch, tw_error *err);

/* Enters the extremes that a survey has of each tensor. */
tw_status tw_record_ranges(const tw_graph *graph, const tw_statistics *survey,
                           const tw_observer *observer, tw_arena *scratch, tw_ranges *ranges,
                           tw_error *err);

/* Puts integer weights and 32-bit biases in place of float ones. */
void tw_quantize_weights(tw_graph *graph, const tw_site *sites, const tw_statistics *survey,
                         const tw_precision *choice, tw_arena *scratch);

/* Two parts of that, which repairs use too. Each puts a DequantizeLinear before a node. */

/* Of `integers`, which stand for `like`. A negative axis means one scale. */
tw_tensor *tw_dequantize(tw_graph *graph, tw_node *before, const tw_tensor *like,
                         tw_tensor *integers, const float *scales, int64_t axis);
/* Of a constant with no channels to speak of, which gets one scale, in 8 or 16 bits. */
tw_tensor *tw_round_whole(tw_graph *graph, tw_node *before, const tw_tensor *constant, int bits,
                          bool symmetric);

/* Adds QuantizeLinear and DequantizeLinear for the first `site_count` tensors, and their ranges. */
tw_status tw_quantize_activations(tw_graph *graph, const tw_site *sites, int site_count,
                                  tw_ranges *ranges, tw_arena *scratch, tw_error *err);

#endif
