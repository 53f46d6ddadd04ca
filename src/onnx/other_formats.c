/* Files that people mistake for ONNX models, and the way from each to one. */
#include "onnx/proto.h"

#include <string.h>

enum { SEARCHED_BYTES = 256 };

#define FROM_HUB "export the model's folder with `optimum-cli export onnx`"
#define FROM_PYTORCH "a PyTorch file: load it, and export it with torch.onnx.export"
#define FROM_KERAS "a Keras file: load it, and save it with model.export(path, format=\"onnx\")"

static const struct other_format {
    size_t offset;
    const char *signature;
    const char *early_text; /* NULL, or what the first SEARCHED_BYTES hold too */
    const char *advice;
} formats[] = {
    {0, "version https://git-lfs", NULL, "a Git LFS pointer to one; run `git lfs pull`"},
    {0, "GGUF", NULL, "a GGUF file: take the model that it was made from, and " FROM_HUB},
    {8, "{\"", NULL, "safetensors weights, without a graph: " FROM_HUB},
    {0, "PK\3\4", "data.pkl", FROM_PYTORCH},
    {0, "\x80\2\x8a\x0a", NULL, FROM_PYTORCH},
    {0, "PK\3\4", "metadata.json", FROM_KERAS},
    {0, "PK\3\4", NULL, "a zip archive: unpack it, or export the checkpoint that it holds"},
    {0, "\x89HDF", NULL, FROM_KERAS},
    {0, "\x1f\x8b", NULL, "a gzip archive: unpack it"},
    {0, "\x93NUMPY", NULL, "a NumPy array: give that as --input"},
    {4, "ORTM", NULL, "onnxruntime's own format: use the .onnx file that it was made from"},
    {4, "TFL3", NULL, "a TFLite model, which is read only from a file"},
    {0, "<!DOCTYPE", NULL, "a web page: download the raw file"},
    {0, "<!doctype", NULL, "a web page: download the raw file"},
};

static bool is_format(const char *data, size_t size, const struct other_format *format)
{
    size_t length = strlen(format->signature);
    if (size < format->offset + length ||
        memcmp(data + format->offset, format->signature, length) != 0)
        return false;
    const char *text = format->early_text;
    return !text || memmem(data, size < SEARCHED_BYTES ? size : SEARCHED_BYTES, text, strlen(text));
}

tw_status tw_name_other_format(const void *data, size_t size, tw_error *err)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (is_format(data, size, &formats[i]))
            return tw_fail(err, TW_ERROR_INPUT, "not an ONNX model but %s", formats[i].advice);
    return err->status;
}
