#include "toolchain/find.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_CLANG = 17 };

/* Published cycle counts come from clang 19. */
static const char *const compilers[] = {"clang-19", "clang",    "clang-22", "clang-21",  "clang-20",
                                        "clang-18", "clang-17", "zig",      "python-zig"};

static bool is_zig(const tw_command *command)
{
    const char *name = basename(command->words[command->word_count - 1]);
    return !strcmp(name, "zig") || !strcmp(name, "python-zig") || !strcmp(name, "ziglang");
}

/* `command` with one more word. Gives its output, or fails with that. */
static tw_status ask(tw_workspace *space, const tw_command *command, const char *question,
                     const char **answer, tw_error *err)
{
    tw_command query = tw_command_copy(space, command);
    tw_command_add(space, &query, question);
    TW_TRY(tw_workspace_run(space, &query, 1, err));
    if (query.failed)
        return tw_fail(err, TW_ERROR_TOOLCHAIN, "%s %s failed: %s", query.words[0], question,
                       query.output);
    *answer = query.output;
    return TW_OK;
}

/* `zig clang` is clang as it is, but does not know where its own headers are. */
static tw_status use_zig(tw_workspace *space, const tw_command *zig, tw_tools *tools, tw_error *err)
{
    const char *settings;
    TW_TRY(ask(space, zig, "env", &settings, err));
    /* JSON in older releases and ZON in newer: in both, the next quoted text is the value. */
    const char *key = strstr(settings, "lib_dir");
    const char *quote = key ? strchr(key + sizeof "lib_dir", '"') : NULL;
    if (!quote)
        return tw_fail(err, TW_ERROR_TOOLCHAIN, "`zig env` names no lib_dir");
    int length = (int)strcspn(quote + 1, "\"");
    tw_command_add(space, &tools->clang, "clang");
    tw_command_add(space, &tools->clang,
                   tw_arena_printf(&space->arena, "-isystem%.*s/include", length, quote + 1));
    tw_command_add(space, &tools->linker, "ld.lld");
    return TW_OK;
}

static tw_status use(tw_workspace *space, const tw_command *command, tw_tools *tools, tw_error *err)
{
    tools->clang = tw_command_copy(space, command);
    tools->linker = tw_command_copy(space, command);
    tools->links_by_driver = !is_zig(command);
    if (is_zig(command)) {
        TW_TRY(use_zig(space, command, tools, err));
    } else {
        /* The driver knows which lld belongs to it. */
        tw_command_add(space, &tools->linker, "--target=riscv32-unknown-elf");
        tw_command_add(space, &tools->linker, "-fuse-ld=lld");
        tw_command_add(space, &tools->linker, "-nostdlib");
    }
    const char *banner;
    TW_TRY(ask(space, &tools->clang, "--version", &banner, err));
    const char *version = strstr(banner, "clang version ");
    if (!version)
        return tw_fail(err, TW_ERROR_TOOLCHAIN, "%s is not clang", command->words[0]);
    version += strlen("clang version ");
    tools->version =
        tw_arena_printf(&space->arena, "%.*s", (int)strspn(version, "0123456789."), version);
    if (strtol(version, NULL, 10) < OLDEST_CLANG)
        return tw_fail(err, TW_ERROR_TOOLCHAIN, "%s is clang %s, and %d or later is needed",
                       command->words[0], tools->version, OLDEST_CLANG);
    return TW_OK;
}

static tw_status use_setting(tw_workspace *space, const char *setting, tw_tools *tools,
                             tw_error *err)
{
    tw_command command = {0};
    if (access(setting, X_OK) == 0) {
        tw_command_add(space, &command, setting);
    } else {
        char *rest = tw_arena_printf(&space->arena, "%s", setting);
        for (char *word; (word = strsep(&rest, " "));)
            if (*word)
                tw_command_add(space, &command, word);
    }
    return use(space, &command, tools, err) == TW_OK ? TW_OK
                                                     : tw_error_wrap(err, "TILEWRIGHT_CLANG");
}

tw_status tw_tools_find(tw_workspace *space, tw_tools *tools, tw_error *err)
{
    const char *setting = getenv("TILEWRIGHT_CLANG");
    if (setting && setting[strspn(setting, " ")])
        return use_setting(space, setting, tools, err);
    for (size_t i = 0; i < sizeof compilers / sizeof *compilers; i++) {
        tw_command command = {0};
        tw_command_add(space, &command, compilers[i]);
        tw_status status = use(space, &command, tools, err);
        if (status != TW_ERROR_TOOLCHAIN)
            return status;
    }
    return tw_fail(err, TW_ERROR_TOOLCHAIN,
                   "found no clang %d or later on PATH: install clang-19 and lld-19, or set "
                   "TILEWRIGHT_CLANG to the path of clang or zig",
                   OLDEST_CLANG);
}
