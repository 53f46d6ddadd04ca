/*
 * Every child writes lines of the form "POINT RECORD". A local child is `tilewright measure`, for
 * one point. With Dask the only child is a Python client, which reads all the points on its input.
 */
#include "cli/workers.h"

#include "base/process.h"
#include "base/python.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CHILDREN = 256, POLL_MILLISECONDS = 200, READ_BYTES = 1 << 16, MOST_FAILURES = 3 };

typedef struct worker_process {
    pid_t pid; /* 0 when the place is free */
    int output;
    char *text; /* what has come of the current line */
    size_t size;
} worker_process;

typedef struct pool {
    tw_sweep *sweep;
    worker_process children[MOST_CHILDREN];
    int capacity, running;
    int done, failures_in_a_row;
} pool;

/* `input` is a file for its standard input, or -1. */
static tw_status start(pool *p, const char *const *words, int input, tw_error *err)
{
    worker_process *c = p->children;
    while (c->pid)
        c++;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return tw_fail(err, TW_ERROR_IO, "cannot make a pipe: %s", strerror(errno));
    pid_t pid;
    int problem = tw_spawn(words, (tw_streams){input, ends[1], .errors = -1}, &pid);
    close(ends[1]);
    if (problem) {
        close(ends[0]);
        return tw_fail(err, TW_ERROR_IO, "cannot start %s: %s", words[0], strerror(problem));
    }
    *c = (worker_process){.pid = pid, .output = ends[0]};
    p->running++;
    return TW_OK;
}

static void reap(pool *p, worker_process *c)
{
    int status = 0;
    close(c->output);
    waitpid(c->pid, &status, 0);
    free(c->text);
    *c = (worker_process){0};
    p->running--;
    p->failures_in_a_row = status == 0 ? 0 : p->failures_in_a_row + 1;
    tw_error interrupted;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM &&
        cli_check_cancelled(&interrupted) == TW_OK)
        tw_warn(&cli_observer, "a worker process ended: %s", strsignal(WTERMSIG(status)));
}

static tw_status take_lines(pool *p, worker_process *c, tw_error *err)
{
    for (char *end; (end = memchr(c->text, '\n', c->size));) {
        char *record;
        *end++ = 0;
        long point = strtol(c->text, &record, 10);
        TW_TRY(tw_sweep_record(p->sweep, (int)point, record + (*record == ' '), err));
        p->done++;
        c->size -= (size_t)(end - c->text);
        memmove(c->text, end, c->size);
    }
    return TW_OK;
}

static tw_status hear(pool *p, worker_process *c, tw_error *err)
{
    char *text = realloc(c->text, c->size + READ_BYTES);
    if (!text)
        return tw_out_of_memory(err);
    c->text = text;
    ssize_t count = read(c->output, text + c->size, READ_BYTES);
    if (count <= 0) {
        reap(p, c);
        return TW_OK;
    }
    c->size += (size_t)count;
    return take_lines(p, c, err);
}

static tw_status wait_for_news(pool *p, tw_error *err)
{
    struct pollfd waits[MOST_CHILDREN];
    for (int i = 0; i < p->capacity; i++)
        waits[i] = (struct pollfd){p->children[i].pid ? p->children[i].output : -1, POLLIN, 0};
    poll(waits, p->capacity, POLL_MILLISECONDS);
    for (int i = 0; i < p->capacity; i++)
        if (waits[i].revents)
            TW_TRY(hear(p, &p->children[i], err));
    return tw_progress(&cli_observer, "sweep", p->done, tw_sweep_point_count(p->sweep), err);
}

/* Gives up after a few failures in a row, which most likely share a cause. */
static tw_status start_local_points(pool *p, tw_error *err)
{
    for (int i = 0; i < tw_sweep_point_count(p->sweep); i++) {
        const char *model, *hardware;
        if (!tw_sweep_pending(p->sweep, i, &model, &hardware))
            continue;
        while (p->running == p->capacity)
            TW_TRY(wait_for_news(p, err));
        if (p->failures_in_a_row >= MOST_FAILURES)
            break;
        char point[16];
        snprintf(point, sizeof point, "%d", i);
        const char *words[] = {"/proc/self/exe", "measure", "--point", point, "--hardware",
                               hardware,         "--",      model,     NULL};
        TW_TRY(start(p, words, -1, err));
    }
    return TW_OK;
}

static tw_status start_dask_client(pool *p, const char *scheduler, tw_arena *arena, tw_error *err)
{
    const char **words =
        tw_python_words(arena, "tilewright.cluster", (const char *[]){scheduler, NULL});
    FILE *tasks = tmpfile();
    if (!tasks)
        return tw_fail(err, TW_ERROR_IO, "cannot make a temporary file: %s", strerror(errno));
    for (int i = 0; i < tw_sweep_point_count(p->sweep); i++) {
        const char *model, *hardware;
        if (tw_sweep_pending(p->sweep, i, &model, &hardware))
            fprintf(tasks, "%d%c%s%c%s%c", i, 0, model, 0, hardware, 0);
    }
    tw_status status = fflush(tasks) == 0 && fseek(tasks, 0, SEEK_SET) == 0
                           ? start(p, words, fileno(tasks), err)
                           : tw_fail(err, TW_ERROR_IO, "a temporary file: %s", strerror(errno));
    fclose(tasks);
    return status;
}

tw_status cli_measure_points(tw_sweep *sweep, int count, const char *scheduler, tw_arena *arena,
                             tw_error *err)
{
    pool p = {sweep, .capacity = count < MOST_CHILDREN ? count : MOST_CHILDREN};
    const char *model, *hardware;
    for (int i = 0; i < tw_sweep_point_count(sweep); i++)
        p.done += !tw_sweep_pending(sweep, i, &model, &hardware);
    if (p.done == tw_sweep_point_count(sweep))
        return TW_OK;
    tw_status status =
        scheduler ? start_dask_client(&p, scheduler, arena, err) : start_local_points(&p, err);
    while (status == TW_OK && p.running)
        status = wait_for_news(&p, err);
    for (int i = 0; i < p.capacity; i++)
        if (p.children[i].pid)
            kill(p.children[i].pid, SIGTERM);
    for (int i = 0; i < p.capacity; i++)
        if (p.children[i].pid)
            reap(&p, &p.children[i]);
    return status;
}
