/*
 * Sequences are padded to one length, and an attention mask tells which places are real. What a
 * model computes at the others means nothing, so measures of error leave it out.
 */
#ifndef TW_DATA_PADDING_H
#define TW_DATA_PADDING_H

#include "data/array.h"

/* The input of [batch, places] whose name holds "attention_mask" or "input_mask", or -1. */
int tw_find_attention_mask(const tw_input_spec *inputs, int count);

/* How many elements of a tensor belong to each place; 0 unless its shape starts as the mask's. */
int64_t tw_elements_a_place(const tw_input_spec *mask, const tw_shape *shape);

/* `values` are the mask's, which has 0 for padding. */
bool tw_is_padding(const tw_input_spec *mask, const void *values, int64_t place);

#endif
