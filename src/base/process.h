/* Child processes, and a private folder for them to work in. No shell is involved. */
#ifndef TW_BASE_PROCESS_H
#define TW_BASE_PROCESS_H

#include "base/arena.h"
#include "base/file.h"

#include <sys/types.h>

/* The open files that a child gets as its standard streams. */
typedef struct tw_streams {
    int input; /* -1 for an empty one */
    int output;
    int errors; /* -1 to share ours */
} tw_streams;

/* Starts words[0], found by PATH; `words` ends in NULL. Gives 0, or the errno that stopped it. */
int tw_spawn(const char *const *words, tw_streams streams, pid_t *pid);

/* Everything below allocates from `arena`, and must be called under TW_GUARD. */
typedef struct tw_workspace {
    tw_arena arena;
    const char *folder;
    const tw_observer *observer;
    int log_count;
} tw_workspace;

typedef struct tw_command {
    const char **words;
    int word_count;
    /* Set by tw_workspace_run. */
    bool failed;
    int exit_status;    /* 0 if a signal ended it */
    const char *output; /* both streams, with the folder's path taken out */
} tw_command;

tw_status tw_workspace_open(tw_workspace *space, tw_error *err);
/* Removes the folder and frees the arena. */
void tw_workspace_close(tw_workspace *space);

const char *tw_workspace_path(tw_workspace *space, const char *name);
tw_status tw_workspace_write(tw_workspace *space, const char *name, const void *data, size_t size,
                             tw_error *err);
tw_status tw_workspace_read_text(tw_workspace *space, const char *path, char **text, tw_error *err);

void tw_command_add(tw_workspace *space, tw_command *command, const char *word);
tw_command tw_command_copy(tw_workspace *space, const tw_command *command);

/* Runs commands side by side. One that starts and then fails is no error here: see `failed`. */
tw_status tw_workspace_run(tw_workspace *space, tw_command *commands, int count, tw_error *err);

#endif
