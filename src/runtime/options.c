#include "runtime/options.h"

#include "machine/quantity.h"
#include "runtime/engine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum value_kind { SWITCH, NUMBER, SIZE, TARGET, ENGINE, ENERGIES } value_kind;

#define AT(member) offsetof(tw_device_options, member)

static const struct option {
    const char *key;
    value_kind kind;
    size_t offset;
} known_options[] = {
    {"engine", ENGINE, AT(engine)},
    {"profile", SWITCH, AT(profile)},
    {"print-cycles", SWITCH, AT(print_cycles)},
    {"random-init", SWITCH, AT(random_init)},
    {"seed", NUMBER, AT(seed)},
    {"check-races", SWITCH, AT(check_races)},
    {"cycle-limit", NUMBER, AT(cycle_limit)},
    {"drain-timeout", NUMBER, AT(drain_timeout)},
    {"stack-size", SIZE, AT(stack_bytes)},
    {"memory-trace", TARGET, AT(targets[TW_LOG_MEMORY])},
    {"instruction-counts", TARGET, AT(targets[TW_LOG_INSTRUCTIONS])},
    {"event-stream", TARGET, AT(targets[TW_LOG_EVENTS])},
    {"power-profile", TARGET, AT(targets[TW_LOG_POWER])},
    {"power-period", NUMBER, AT(power_period)},
    {"power-table", ENERGIES, AT(energies)},
    {"heartbeat", TARGET, AT(targets[TW_LOG_HEARTBEAT])},
    {"heartbeat-period", NUMBER, AT(heartbeat_period)},
};

void tw_device_options_init(tw_device_options *options)
{
    *options = (tw_device_options){
        .engine = &tw_sim_engine, .heartbeat_period = 1000, .energies = tw_energy_default()};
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

static tw_status set_number(uint64_t *field, const char *text, tw_error *err)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " ")] || errno || value < 0)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a whole number from 0 to 2^63 - 1", text);
    *field = value;
    return TW_OK;
}

static tw_status set_size(uint64_t *field, const char *text, tw_error *err)
{
    enum { LARGEST = 256 << 20 };
    double value;
    TW_TRY(tw_quantity_parse(text, TW_UNIT_SIZE, &value, err));
    if (!(value >= 0 && value <= LARGEST) || (uint64_t)value % 16)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a multiple of 16 bytes from 0 to 256MB",
                       text);
    *field = (uint64_t)value;
    return TW_OK;
}

static tw_status set_target(char *field, const char *text, tw_error *err)
{
    if (strlen(text) >= PATH_MAX)
        return tw_fail(err, TW_ERROR_INPUT, "the path is too long");
    snprintf(field, PATH_MAX, "%s",
             strcasecmp(text, "NONE") == 0     ? ""
             : strcasecmp(text, "STDOUT") == 0 ? "STDOUT"
             : strcasecmp(text, "STDERR") == 0 ? "STDERR"
                                               : text);
    return TW_OK;
}

static tw_status set(void *field, value_kind of_field, const char *text, tw_error *err)
{
    double value;
    switch (of_field) {
    case SWITCH:
        TW_TRY(tw_quantity_parse(text, TW_UNIT_SWITCH, &value, err));
        *(bool *)field = value != 0;
        return TW_OK;
    case NUMBER:
        return set_number(field, text, err);
    case SIZE:
        return set_size(field, text, err);
    case TARGET:
        return set_target(field, text, err);
    case ENGINE:
        return tw_engine_find(text, field, err);
    default:
        return *text ? tw_energy_read(text, field, err) : TW_OK;
    }
}

tw_status tw_device_options_set(tw_device_options *options, const char *key, const char *value,
                                tw_error *err)
{
    for (size_t i = 0; i < sizeof known_options / sizeof *known_options; i++) {
        const struct option *option = &known_options[i];
        if (strcmp(key, option->key) == 0)
            return set((char *)options + option->offset, option->kind, value, err) == TW_OK
                       ? TW_OK
                       : tw_error_wrap(err, "%s", key);
    }
    return tw_fail(err, TW_ERROR_INPUT, "there is no device option '%s'", key);
}
