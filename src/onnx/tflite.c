#include "onnx/tflite.h"

#include "base/process.h"
#include "base/python.h"
#include "onnx/proto.h"

#include <string.h>

enum { IDENTIFIER_AT = 4, IDENTIFIER_BYTES = 4 };
/* As in python/tilewright/_tflite/__main__.py. */
enum { EXIT_UNSUPPORTED = 3 };

bool tw_is_tflite(const void *data, size_t size)
{
    return size >= IDENTIFIER_AT + IDENTIFIER_BYTES &&
           memcmp((const char *)data + IDENTIFIER_AT, "TFL3", IDENTIFIER_BYTES) == 0;
}

static tw_status convert_in(tw_workspace *space, const void *data, size_t size, bool keep_unknown,
                            tw_bytes *onnx, tw_error *err)
{
    TW_GUARD(&space->arena, err);
    TW_TRY(tw_workspace_open(space, err));
    TW_TRY(tw_workspace_write(space, "model.tflite", data, size, err));
    const char *result = tw_workspace_path(space, "model.onnx");
    const char *arguments[] = {tw_workspace_path(space, "model.tflite"), result,
                               keep_unknown ? "--keep-unknown" : NULL, NULL};
    tw_command command = {.words = tw_python_words(&space->arena, "tilewright._tflite", arguments)};
    while (command.words[command.word_count])
        command.word_count++;
    if (tw_workspace_run(space, &command, 1, err) != TW_OK)
        return tw_error_wrap(err, "a TFLite file needs the Python package");
    if (!command.failed)
        return tw_read_file(result, TW_ONNX_MAX_BYTES, onnx, err);
    int length = (int)strlen(command.output);
    while (length > 0 && command.output[length - 1] == '\n')
        length--;
    tw_status status =
        command.exit_status == EXIT_UNSUPPORTED ? TW_ERROR_UNSUPPORTED : TW_ERROR_INPUT;
    return tw_fail(err, status, "%.*s", length, command.output);
}

tw_status tw_tflite_convert(const void *data, size_t size, bool keep_unknown, tw_bytes *onnx,
                            tw_error *err)
{
    tw_workspace space = {0};
    tw_status status = convert_in(&space, data, size, keep_unknown, onnx, err);
    tw_workspace_close(&space);
    return status;
}
