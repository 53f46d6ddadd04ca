/* Standard error and signals: messages, the progress bar, and Ctrl-C. */
#include "base/python.h"
#include "base/text.h"
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, REDRAW_MILLISECONDS = 100 };

static volatile sig_atomic_t deferred_signal;
static bool bar_is_shown;

static void defer(int number)
{
    deferred_signal = number;
}

void cli_defer_signals(void)
{
    /* SA_RESETHAND lets a second Ctrl-C end the process at once. */
    struct sigaction action = {.sa_handler = defer, .sa_flags = SA_RESETHAND | SA_RESTART};
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    /* A file size limit then fails the write, which is cleaned up like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

tw_status cli_check_cancelled(tw_error *err)
{
    return deferred_signal ? tw_fail(err, TW_ERROR_CANCELLED, "interrupted") : TW_OK;
}

void cli_deliver_signal(void)
{
    if (deferred_signal)
        raise(deferred_signal);
}

void cli_clear_progress(void)
{
    if (bar_is_shown)
        fputs("\r\033[K", stderr);
    bar_is_shown = false;
}

void cli_print(char *text)
{
    cli_clear_progress();
    fputs(text, stdout);
    fflush(stdout);
    tw_free(text);
}

void cli_message(const char *kind, const char *message)
{
    char text[sizeof((tw_error *)NULL)->message];
    snprintf(text, sizeof text, "%s", message);
    tw_text_make_printable(text, true);
    cli_clear_progress();
    fprintf(stderr, "tilewright: %s: ", kind);
    /* Further lines are indented, so that none passes for a message of its own. */
    const char *indent = "";
    for (char *rest, *line = strtok_r(text, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        fprintf(stderr, "%s%s\n", indent, line);
        indent = "    ";
    }
}

static bool stderr_can_redraw(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* False the first time too: work that ends within one period shows no bar. */
static bool time_to_redraw(void)
{
    static int64_t last;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = (int64_t)clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
    if (last == 0)
        last = now;
    if (now - last < REDRAW_MILLISECONDS)
        return false;
    last = now;
    return true;
}

static void draw_bar(const char *stage, uint64_t done, uint64_t total)
{
    if (total == 0) {
        fprintf(stderr, done ? "\r%s: %llu\033[K" : "\r%s\033[K", stage, (unsigned long long)done);
    } else {
        double share = done < total ? (double)done / (double)total : 1;
        char bar[BAR_WIDTH + 1] = {0};
        memset(bar, '.', BAR_WIDTH);
        memset(bar, '#', (size_t)(share * BAR_WIDTH));
        fprintf(stderr, "\r%s [%s] %3.0f%%\033[K", stage, bar, 100 * share);
    }
    bar_is_shown = true;
}

static bool show_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context;
    flockfile(stderr);
    /* A new stage replaces the old one's bar at once: it may not report again for a while. */
    if ((time_to_redraw() || (bar_is_shown && done == 0)) && stderr_can_redraw())
        draw_bar(stage, done, total);
    funlockfile(stderr);
    return !deferred_signal;
}

static void show_warning(void *context, const char *message)
{
    (void)context;
    flockfile(stderr);
    cli_message("warning", message);
    funlockfile(stderr);
}

tw_status cli_become_python(const cli_args *args, const char *module, const char *const *arguments,
                            tw_error *err)
{
    const char **words = tw_python_words(args->arena, module, arguments);
    execvp(words[0], (char *const *)words);
    return tw_fail(err, TW_ERROR_INPUT, "cannot start %s: %s; TILEWRIGHT_PYTHON names another",
                   words[0], strerror(errno));
}

const tw_observer cli_observer = {.progress = show_progress, .warning = show_warning};
