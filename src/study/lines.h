/* Text files as people save them. */
#ifndef TW_STUDY_LINES_H
#define TW_STUDY_LINES_H

#include "base/arena.h"

typedef struct tw_lines {
    char **items; /* trimmed, with the empty ones too, so that an index tells the line */
    int count;
} tw_lines;

/* UTF-8, with or without a byte order mark, and any line ending. Inside the arena's guard. */
tw_status tw_read_lines(const char *path, tw_arena *arena, tw_lines *out, tw_error *err);

/* Cuts white space from both ends, in place. */
char *tw_trim(char *text);

/* False unless all of the text, but for white space, is one finite number. */
bool tw_parse_real(const char *text, double *out);

bool tw_is_folder(const char *path);
bool tw_is_file(const char *path);

/* What follows `folder` in a path that was found below it. Of a lone file, its name. */
const char *tw_path_below(const char *folder, const char *path);

#endif
