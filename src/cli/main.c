/* The tilewright command: picks a subcommand, and turns its result into an exit status. */
#include "cli/cli.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_CHECK_FAILED = 1, EXIT_BAD_INPUT = 2 };

/* Each is defined in the file of its name. */
/* clang-format off */
#define COMMANDS(X) \
    X(run) \
    X(generate) \
    X(eval) \
    X(inspect) \
    X(extract) \
    X(replace) \
    X(convert) \
    X(simplify) \
    X(quantize) \
    X(fix) \
    X(compile) \
    X(cc) \
    X(objdump) \
    X(sweep) \
    X(measure) \
    X(report) \
    X(notebook)
/* clang-format on */

#define DECLARE(name) extern const cli_command cli_##name##_command;
#define ADDRESS(name) &cli_##name##_command,
COMMANDS(DECLARE)
static const cli_command *const commands[] = {COMMANDS(ADDRESS) NULL};

static void print_overview(FILE *stream)
{
    fputs("usage: tilewright COMMAND [options]\n\n"
          "Compiles an ONNX model for a programmable neural processor, and says what it computes\n"
          "there, bit for bit, and what it costs.\n\nCommands:\n",
          stream);
    for (const cli_command *const *command = commands; *command; command++)
        if ((*command)->summary)
            fprintf(stream, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\n'tilewright COMMAND --help' lists a command's options, and 'tilewright --version'\n"
          "gives the version. The exit status is 0 when done, 1 when a check or a device program\n"
          "failed, and 2 for bad usage or input.\n",
          stream);
}

static tw_status find_command(const char *name, const cli_command **out, tw_error *err)
{
    for (const cli_command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0) {
            *out = *command;
            return TW_OK;
        }
    }
    return tw_fail(err, TW_ERROR_INPUT, "unknown command '%s'; 'tilewright --help' lists them",
                   name);
}

static tw_status run_command(const cli_command *command, int argc, char **argv, tw_arena *arena,
                             tw_error *err)
{
    cli_args args = {.arena = arena};
    if (cli_parse(command, argc, argv, &args, err) != TW_OK) {
        tw_error cause = *err;
        return tw_fail(err, cause.status, "%s\nsee 'tilewright %s --help'", cause.message,
                       command->name);
    }
    if (cli_value(&args, "help")) {
        cli_print_help(command, arena);
        return TW_OK;
    }
    cli_defer_signals();
    return command->run(&args, err);
}

static tw_status dispatch(int argc, char **argv, tw_arena *arena, tw_error *err)
{
    TW_GUARD(arena, err);
    const char *word = argv[0];
    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    if (strcmp(word, "--version") == 0) {
        puts("tilewright " TW_VERSION);
        return TW_OK;
    }
    if (wants_help && argc == 1) {
        print_overview(stdout);
        return TW_OK;
    }
    const cli_command *command;
    TW_TRY(find_command(argv[wants_help], &command, err));
    if (!wants_help)
        return run_command(command, argc, argv, arena, err);
    cli_print_help(command, arena);
    return TW_OK;
}

static int exit_status(tw_status status)
{
    switch (status) {
    case TW_OK:
        return EXIT_SUCCESS;
    case TW_ERROR_FAULT:
    case TW_ERROR_CHECK:
    case TW_ERROR_INTERNAL:
        return EXIT_CHECK_FAILED;
    default:
        return EXIT_BAD_INPUT;
    }
}

/* Every sample frees and allocates the same tensors. Pages given back would fault in anew. */
static void keep_freed_memory(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

int main(int argc, char **argv)
{
    keep_freed_memory();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_INPUT;
    }
    tw_error err;
    tw_arena arena = {0};
    tw_status status = dispatch(argc - 1, argv + 1, &arena, &err);
    tw_arena_free(&arena);
    cli_clear_progress();
    cli_deliver_signal();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == TW_OK)
        status = tw_fail(&err, TW_ERROR_IO, "standard output: %s", strerror(errno));
    if (status != TW_OK)
        cli_message(status == TW_ERROR_INTERNAL ? "internal error" : "error", err.message);
    return exit_status(status);
}
