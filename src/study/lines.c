#include "study/lines.h"

#include "base/decimal.h"
#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_BYTES = 1 << 26 };

static const char white_space[] = " \t\v\f\r\n";

char *tw_trim(char *text)
{
    text += strspn(text, white_space);
    for (char *end = text + strlen(text); end > text && strchr(white_space, end[-1]);)
        *--end = '\0';
    return text;
}

bool tw_parse_real(const char *text, double *out)
{
    char *end;
    *out = tw_strtod(text, &end);
    return end != text && !end[strspn(end, white_space)] && isfinite(*out);
}

tw_status tw_read_lines(const char *path, tw_arena *arena, tw_lines *out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, MOST_BYTES, &file, err));
    char *text = tw_arena_copy(arena, file.data, file.size + 1);
    free(file.data);
    if (strlen(text) != file.size)
        return tw_fail(err, TW_ERROR_INPUT, "%s holds NUL bytes: if it is UTF-16, save it as UTF-8",
                       path);
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (*out = (tw_lines){0}; *text;) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end ? 1 : 0);
        *end = '\0';
        *TW_PUSH(arena, out->items, out->count) = tw_trim(text);
        text = next;
    }
    return TW_OK;
}

bool tw_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool tw_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

const char *tw_path_below(const char *folder, const char *path)
{
    const char *rest = path + strlen(folder);
    return *rest ? rest + strspn(rest, "/") : basename(path);
}
