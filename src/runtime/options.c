#include "runtime/options.h"

#include "runtime/engine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STACK_BYTES = 256 << 20, STACK_ALIGNMENT = 16 };

/* Not as a quantity, whose double would round a large seed. */
static tw_status parse_whole(void *number, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " ")] || errno || value < 0)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a whole number from 0 to 2^63 - 1", text);
    *(uint64_t *)number = value;
    return TW_OK;
}

static tw_status parse_port(void *port, const char *text, tw_arena *arena, tw_error *err)
{
    uint64_t number;
    if (parse_whole(&number, text, arena, err) != TW_OK || number > UINT16_MAX)
        return tw_fail(err, TW_ERROR_INPUT,
                       "'%s' is not a port: give a number up to %d, or 0 for any free one. The "
                       "address is always 127.0.0.1",
                       text, UINT16_MAX);
    *(int *)port = (int)number;
    return TW_OK;
}

static tw_status parse_path(void *path, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    if (strlen(text) >= PATH_MAX)
        return tw_fail(err, TW_ERROR_INPUT, "the path is too long");
    snprintf(path, PATH_MAX, "%s", text);
    return TW_OK;
}

static tw_status parse_target(void *target, const char *text, tw_arena *arena, tw_error *err)
{
    static const char *const targets[] = {"", "STDOUT", "STDERR"};
    int index = tw_choice_index(text, "NONE, STDOUT, STDERR");
    return parse_path(target, index < 0 ? text : targets[index], arena, err);
}

static tw_status find_engine(void *engine, const char *name, tw_arena *arena, tw_error *err)
{
    (void)arena;
    return tw_engine_find(name, engine, err);
}

static tw_status read_energies(void *table, const char *path, tw_arena *arena, tw_error *err)
{
    (void)arena;
    return *path ? tw_energy_read(path, table, err) : TW_OK;
}

#define AT(member) TW_MEMBER(tw_device_options, member)

const tw_option tw_device_option_table[] = {
    {"engine", AT(engine), .parse = find_engine},
    {"rtl-stalls", AT(stall_seed), .parse = parse_whole},
    {"waves", AT(waves), .parse = parse_path},
    {"gdb", AT(gdb_port), .parse = parse_port},
    {"profile", AT(profile)},
    {"print-cycles", AT(print_cycles)},
    {"random-init", AT(random_init)},
    {"seed", AT(seed), .parse = parse_whole},
    {"check-races", AT(check_races)},
    {"warn-races", AT(warn_races)},
    {"cycle-limit", AT(cycle_limit), .parse = parse_whole},
    {"drain-timeout", AT(drain_timeout), .parse = parse_whole},
    {"stack-size", AT(stack_bytes), .unit = TW_UNIT_SIZE, .high = MOST_STACK_BYTES,
     .multiple = STACK_ALIGNMENT},
    {"memory-trace", AT(targets[TW_LOG_MEMORY]), .parse = parse_target},
    {"instruction-counts", AT(targets[TW_LOG_INSTRUCTIONS]), .parse = parse_target},
    {"event-stream", AT(targets[TW_LOG_EVENTS]), .parse = parse_target},
    {"power-profile", AT(targets[TW_LOG_POWER]), .parse = parse_target},
    {"power-period", AT(power_period), .parse = parse_whole},
    {"power-table", AT(energies), .parse = read_energies},
    {"heartbeat", AT(targets[TW_LOG_HEARTBEAT]), .parse = parse_target},
    {"heartbeat-period", AT(heartbeat_period), .parse = parse_whole},
    {0}};

void tw_device_options_init(tw_device_options *options)
{
    *options = (tw_device_options){.engine = &tw_sim_engine,
                                   .stall_seed = TW_NO_STALLS,
                                   .gdb_port = TW_NO_GDB,
                                   .warn_races = true,
                                   .heartbeat_period = 1000};
}

tw_status tw_device_options_new(tw_device_options **out, tw_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return tw_out_of_memory(err);
    tw_device_options_init(*out);
    return TW_OK;
}

void tw_device_options_free(tw_device_options *options)
{
    free(options);
}

tw_status tw_device_options_set(tw_device_options *options, const char *key, const char *value,
                                tw_error *err)
{
    const tw_option *option = tw_option_find(tw_device_option_table, key);
    if (!option)
        return tw_fail(err, TW_ERROR_INPUT, "there is no device option '%s'", key);
    if (tw_option_set(option, options, value, NULL, err) != TW_OK)
        return tw_error_wrap(err, "%s", key);
    return TW_OK;
}
