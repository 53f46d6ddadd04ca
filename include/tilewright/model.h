/* An ONNX model, to look at, simplify and cut. It need not be one that compiles. */
#ifndef TILEWRIGHT_MODEL_H
#define TILEWRIGHT_MODEL_H

#include <tilewright/status.h>

#include <stddef.h>

typedef struct tw_model tw_model;

/* Writes a TFLite file as standard ONNX. It starts the Python package: see docs/tflite.md. */
TW_API tw_status tw_convert_tflite(const char *path, const char *onnx_path, tw_error *err);

/* An ONNX or TFLite file. */
TW_API tw_status tw_model_read(const char *path, tw_model **out, tw_error *err);
/* The bytes of an ONNX file that has no external data. */
TW_API tw_status tw_model_parse(const void *data, size_t size, tw_model **out, tw_error *err);
TW_API void tw_model_free(tw_model *model);

/* Warns if the model's opset is newer than any that this version knows. A job does so itself. */
TW_API void tw_model_warn_of_opset(const tw_model *model, const tw_observer *observer);

/* "input-shape", "input-value" or "max-boxes", as a job takes them. Must come before simplifying.
 */
TW_API tw_status tw_model_set(tw_model *model, const char *key, const char *value, tw_error *err);
/* The first of those: pins an input's free dimensions, as in "images=1x3x224x224". */
TW_API tw_status tw_model_pin_shape(tw_model *model, const char *shape, tw_error *err);

/* Infers shapes and folds constants, in place. After a failure the model can only be freed. */
TW_API tw_status tw_model_simplify(tw_model *model, tw_error *err);

/* Simplifies, then lists shapes, MACs and what will not compile. Free `report` with tw_free. */
TW_API tw_status tw_model_inspect(tw_model *model, tw_format format, char **report, tw_error *err);

/*
 * Each simplifies, then cuts out `part`. `before` computes what the part reads, and `rest` the
 * model's other outputs. Either may be NULL, and comes back NULL when there is nothing for it to
 * do. Patterns are POSIX extended regular expressions over node names. With no `from`, the part
 * starts at the model's inputs; with no `to`, it ends at its outputs.
 */
TW_API tw_status tw_model_extract_matching(tw_model *model, const char *const *patterns, int count,
                                           tw_model **before, tw_model **part, tw_model **rest,
                                           tw_error *err);
TW_API tw_status tw_model_extract_between(tw_model *model, const char *const *from, int from_count,
                                          const char *const *to, int to_count, tw_model **before,
                                          tw_model **part, tw_model **rest, tw_error *err);

/*
 * Each simplifies, then makes such a part a custom op (docs/custom-ops.md). `function` names its C
 * function and any constants, as in "attention<8, 32>". `scratch` is a size such as "256kB", or
 * NULL for the default. `declaration` gets the C that the function must match: free it with
 * tw_free.
 */
TW_API tw_status tw_model_replace_matching(tw_model *model, const char *const *patterns, int count,
                                           const char *function, const char *scratch,
                                           char **declaration, tw_error *err);
TW_API tw_status tw_model_replace_between(tw_model *model, const char *const *from, int from_count,
                                          const char *const *to, int to_count, const char *function,
                                          const char *scratch, char **declaration, tw_error *err);

/* The file appears whole or not at all. */
TW_API tw_status tw_model_write(const tw_model *model, const char *path, tw_error *err);
/* Free `data` with tw_free. */
TW_API tw_status tw_model_serialize(const tw_model *model, void **data, size_t *size,
                                    tw_error *err);

#endif
