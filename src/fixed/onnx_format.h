/*
 * What the writer and the reader of fixed.onnx share. Node k of the file is value k of the graph:
 * an Identity for an input, a Constant, or a call to a local function. An Identity for each output
 * follows. The reader goes by the calls; the functions' bodies are for other runtimes. Only a
 * CUSTOM's function is read: its nodes are the values of its body, in the same form.
 */
#ifndef TW_FIXED_ONNX_FORMAT_H
#define TW_FIXED_ONNX_FORMAT_H

#include "fixed/fixed.h"
#include "onnx/messages.h"

#define TW_FX_DOMAIN "tilewright.fixed"
#define TW_FX_VERSION_KEY "tilewright.fixed.version"
#define TW_FX_METADATA_KEY "tilewright.fixed"

enum { TW_FX_FORMAT_VERSION = 1, TW_FX_MAX_FIELDS = 8 };

/* A CUSTOM's attributes operand0, result0 and so on hold these, and then the dimensions. */
enum { TW_FX_FRAC_BITS_AT, TW_FX_MIN_AT, TW_FX_MAX_AT, TW_FX_DIMS_AT };

/* An attribute of a call, and the member of a tw_fx that it stands for. */
typedef struct tw_fx_field {
    const char *name;
    void *member;
    size_t size; /* of an element: 4 or 8 */
    int count;
} tw_fx_field;

/* Those that `value` has, given its op and the rank of its result. Returns how many. */
int tw_fx_fields(tw_fx *value, tw_fx_field fields[TW_FX_MAX_FIELDS]);

tw_dtype tw_fx_dtype(tw_fx_type type);

/* The inputs, output and nodes of a function that computes `value` in standard operators. */
Onnx__FunctionProto *tw_fx_function_body(tw_arena *arena, const tw_fx *value);

#endif
