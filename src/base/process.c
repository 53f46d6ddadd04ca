#include "base/process.h"

#include "base/drafts.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <omp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int tw_spawn(const char *const *words, tw_streams streams, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return ENOMEM;
    posix_spawn_file_actions_adddup2(&actions, streams.output, STDOUT_FILENO);
    if (streams.errors != -1)
        posix_spawn_file_actions_adddup2(&actions, streams.errors, STDERR_FILENO);
    if (streams.input == -1)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    else
        posix_spawn_file_actions_adddup2(&actions, streams.input, STDIN_FILENO);
    int cause = posix_spawnp(pid, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause)
        *pid = 0;
    return cause;
}

tw_status tw_workspace_open(tw_workspace *space, tw_error *err)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char *folder = tw_arena_printf(&space->arena, "%s/tilewright-XXXXXX", parent);
    if (!mkdtemp(folder))
        return tw_fail(err, TW_ERROR_IO, "cannot make a build folder in %s: %s", parent,
                       strerror(errno));
    space->folder = folder;
    return TW_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void tw_workspace_close(tw_workspace *space)
{
    if (space->folder)
        nftw(space->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    tw_arena_free(&space->arena);
}

const char *tw_workspace_path(tw_workspace *space, const char *name)
{
    return tw_arena_printf(&space->arena, "%s/%s", space->folder, name);
}

tw_status tw_workspace_write(tw_workspace *space, const char *name, const void *data, size_t size,
                             tw_error *err)
{
    if (strstr(name, "../"))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is outside the build folder", name);
    const char *path = tw_workspace_path(space, name);
    tw_make_parents(path);
    return tw_write_file(path, data, size, err);
}

tw_status tw_workspace_read_text(tw_workspace *space, const char *path, char **text, tw_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return tw_fail(err, TW_ERROR_IO, "%s: %s", path, strerror(errno));
    /* Allocated first, since running out of arena memory jumps past the free below. */
    *text = TW_NEW(&space->arena, char, (size_t)info.st_size + 1);
    tw_bytes bytes;
    TW_TRY(tw_read_file(path, (size_t)info.st_size, &bytes, err));
    memcpy(*text, bytes.data, bytes.size);
    free(bytes.data);

    size_t length = strlen(space->folder);
    char *to = *text;
    for (const char *from = *text; *from;) {
        if (strncmp(from, space->folder, length) == 0 && from[length] == '/')
            from += length + 1;
        else
            *to++ = *from++;
    }
    *to = 0;
    return TW_OK;
}

void tw_command_add(tw_workspace *space, tw_command *command, const char *word)
{
    *TW_PUSH(&space->arena, command->words, command->word_count) = word;
}

tw_command tw_command_copy(tw_workspace *space, const tw_command *command)
{
    tw_command copy = {0};
    for (int i = 0; i < command->word_count; i++)
        tw_command_add(space, &copy, command->words[i]);
    return copy;
}

typedef struct child {
    const char **argv;
    const char *log;
    pid_t pid;  /* 0 unless it is running */
    int status; /* from waitpid */
} child;

static tw_status start(child *c, tw_error *err)
{
    int log = open(c->log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0)
        return tw_fail(err, TW_ERROR_IO, "%s: %s", c->log, strerror(errno));
    int cause = tw_spawn(c->argv, (tw_streams){.input = -1, .output = log, .errors = log}, &c->pid);
    close(log);
    if (cause)
        return tw_fail(err, TW_ERROR_TOOLCHAIN, "cannot run %s: %s", c->argv[0], strerror(cause));
    return TW_OK;
}

/* Polls our own children, because waiting for any child would steal the host program's. */
static tw_status supervise(const tw_observer *observer, child *children, int count, tw_error *err)
{
    enum { POLL_NANOSECONDS = 1000000, POLLS_PER_REPORT = 100 };
    int started = 0, finished = 0;
    for (int polls = 1; finished < count; polls++) {
        while (started < count && started - finished < omp_get_max_threads())
            TW_TRY(start(&children[started++], err));
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
        for (child *c = children; c < children + started; c++) {
            pid_t ended = c->pid ? waitpid(c->pid, &c->status, WNOHANG) : 0;
            if (ended == 0)
                continue;
            c->pid = 0;
            finished++;
            if (ended < 0)
                return tw_fail(err, TW_ERROR_TOOLCHAIN, "cannot wait for %s: %s", c->argv[0],
                               strerror(errno));
            if (WIFSIGNALED(c->status) && WTERMSIG(c->status) == SIGINT)
                return tw_fail(err, TW_ERROR_CANCELLED, "the build was cancelled");
        }
        if (polls % POLLS_PER_REPORT == 0)
            TW_TRY(tw_progress(observer, "build", finished, count, err));
    }
    return TW_OK;
}

tw_status tw_workspace_run(tw_workspace *space, tw_command *commands, int count, tw_error *err)
{
    child *children = TW_NEW(&space->arena, child, count);
    for (int i = 0; i < count; i++) {
        children[i].argv = TW_NEW(&space->arena, const char *, commands[i].word_count + 1);
        memcpy(children[i].argv, commands[i].words, commands[i].word_count * sizeof(char *));
        children[i].log =
            tw_arena_printf(&space->arena, "%s/%d.log", space->folder, space->log_count++);
    }
    tw_status status = supervise(space->observer, children, count, err);
    for (int i = 0; i < count; i++)
        if (children[i].pid) {
            kill(children[i].pid, SIGKILL);
            waitpid(children[i].pid, NULL, 0);
        }
    TW_TRY(status);

    for (int i = 0; i < count; i++) {
        char *output;
        TW_TRY(tw_workspace_read_text(space, children[i].log, &output, err));
        if (WIFSIGNALED(children[i].status))
            output = tw_arena_printf(&space->arena, "%s: %s\n%s", commands[i].words[0],
                                     strsignal(WTERMSIG(children[i].status)), output);
        commands[i].output = output;
        commands[i].exit_status = WEXITSTATUS(children[i].status);
        commands[i].failed = children[i].status != 0;
    }
    return TW_OK;
}

void tw_before_fork(void)
{
    omp_pause_resource_all(omp_pause_soft);
}
