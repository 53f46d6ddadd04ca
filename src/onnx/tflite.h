/* TFLite files, which the Python package turns into ONNX. */
#ifndef TW_ONNX_TFLITE_H
#define TW_ONNX_TFLITE_H

#include "base/file.h"

bool tw_is_tflite(const void *data, size_t size);

/* An operator that is not converted is an error, unless `keep_unknown` makes it a custom node. */
tw_status tw_tflite_convert(const void *data, size_t size, bool keep_unknown, tw_bytes *onnx,
                            tw_error *err);

#endif
