/* One table of a processor's settings serves flags, JSON and validation. */
#include "machine/hardware.h"

#include "base/option.h"
#include "machine/cost.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tilewright/isa.h>

enum { FORMAT_VERSION = 1, KB = 1024, MB = 1024 * 1024, KEY_BYTES = 48, SMALLEST_NAMED_SIDE = 8 };
enum { PLAIN_LATENCY = 100 }; /* of external memory that is no particular DRAM */
enum { POWER_OF_TWO = TW_OPTION_POWER_OF_TWO, OR_ZERO = TW_OPTION_OR_NONE };

#define PRODUCTS "4x4, QC-N, QC-P or QC-U"
#define MEMORY "memory"
#define BOTH_L2_PORTS "ocm-bw" /* a shorthand, which a description does not hold */

static tw_status parse_product(void *mesh_side, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    char name[KEY_BYTES] = "", more;
    bool is_one_word = sscanf(text, " %47s %c", name, &more) == 1;
    int named = tw_choice_index(name, "QC-N, QC-P, QC-U, QC_N, QC_P, QC_U, QCN, QCP, QCU");
    int square = tw_choice_index(name, "2x2, 4x4, 8x8, 16x16, 32x32");
    if (!is_one_word || (named < 0 && square < 0))
        return tw_fail(err, TW_ERROR_INPUT, "'%.80s' is not " PRODUCTS, text);
    *(int *)mesh_side = named >= 0 ? SMALLEST_NAMED_SIDE << named % 3 : 2 << square;
    return TW_OK;
}

static tw_status parse_memory(void *dram, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    return tw_dram_parse(text, dram, err);
}

/* A setting with this topic is a flag too. The others are given in JSON. */
#define FLAG .topic = TW_TOPIC_HARDWARE
#define NUMBER(member, unit_, low_, high_) \
    TW_MEMBER(tw_hardware, member), .unit = TW_UNIT_##unit_, .low = (low_), .high = (high_)

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): `port` is a member's name */
#define BANDWIDTH(port) NUMBER(port.bandwidth, BANDWIDTH, 1e5, 1e15)
#define PORT_DETAILS(name, port, burst_flags) \
    {name "-efficiency", NUMBER(port.efficiency, SHARE, 0.001, 1)}, \
    {name "-peak", NUMBER(port.peak, SHARE, 0.001, 1)}, \
    {name "-latency", NUMBER(port.latency, COUNT, 0, 1e6)}, \
    {name "-burst", NUMBER(port.burst_bytes, SIZE, 4, MB), .flags = (burst_flags)}
/* NOLINTEND(bugprone-macro-parentheses) */

static const tw_option settings[] = {
    /* A mesh of 2 is for tests: it has a VLEN that other simulators support. */
    {"product", "NAME", PRODUCTS ": 16, 64, 256 or 1024 PEs", "QC-U", FLAG,
     NUMBER(mesh_side, COUNT, 2, 32), .flags = POWER_OF_TWO, .parse = parse_product},
    {"ocm-size", "SIZE", "L2 memory", "16MB", FLAG,
     NUMBER(ocm_bytes, SIZE, 32 * KB, 256 * MB), .multiple = TW_L2_WORD_BYTES},
    {"lrm-size", "SIZE", "local memory of each PE", "4kB", FLAG,
     NUMBER(lrm_bytes, SIZE, KB, 128 * KB), .multiple = TW_L2_WORD_BYTES},
    {"macs-per-pe", "N", "8, 16 or 32", "16", FLAG,
     NUMBER(macs_per_pe, COUNT, 8, 32), .flags = POWER_OF_TWO},
    {"clock-ghz", "GHZ", "clock frequency", "1.7", FLAG, NUMBER(clock_ghz, GHZ, 0.001, 100)},
    {"cores", "N", "processors that share the L2", "1", FLAG,
     NUMBER(cores, COUNT, 1, TW_MAX_CORES)},
    {"clusters", "N", "sets of those, with a sample each at a time", "1", FLAG,
     NUMBER(clusters, COUNT, 1, TW_MAX_CLUSTERS)},
    {"border-width", NUMBER(border_width, COUNT, 1, TW_HALO_RING)},
    {MEMORY, "DRAM", "lpddr4, lpddr5 or ddr4, as in lpddr4-3200x32, or a JSON file", "none", FLAG,
     TW_MEMBER(tw_hardware, dram), .parse = parse_memory},
    {"ext-read-bw", "RATE", "external read bandwidth", "128GBps", FLAG, BANDWIDTH(ext_read)},
    PORT_DETAILS("ext-read", ext_read, OR_ZERO),
    {"ext-write-bw", "RATE", "external write bandwidth", "128GBps", FLAG, BANDWIDTH(ext_write)},
    PORT_DETAILS("ext-write", ext_write, OR_ZERO),
    {"ext-bus-bits", NUMBER(ext_bus_bits, COUNT, 32, 4096), .flags = POWER_OF_TWO},
    {BOTH_L2_PORTS, "RATE", "L2 bandwidth each way (512 bytes a cycle)", FLAG,
     BANDWIDTH(ocm_read), .flags = OR_ZERO},
    {"ocm-read-bw", BANDWIDTH(ocm_read), .flags = OR_ZERO},
    PORT_DETAILS("ocm-read", ocm_read, OR_ZERO),
    {"ocm-write-bw", BANDWIDTH(ocm_write), .flags = OR_ZERO},
    PORT_DETAILS("ocm-write", ocm_write, OR_ZERO),
    {"fetch-bw", BANDWIDTH(fetch), .flags = OR_ZERO},
    PORT_DETAILS("fetch", fetch, POWER_OF_TWO),
    {"fetch-line-size", NUMBER(fetch_line_bytes, SIZE, 4, 64 * KB), .flags = POWER_OF_TWO},
    {"fetch-cache-size", NUMBER(fetch_cache_bytes, SIZE, 4, 16 * MB), .flags = POWER_OF_TWO},
    {"code-size", NUMBER(code_bytes, SIZE, 4, 1024 * MB), .flags = OR_ZERO},
    {"four-bit-weights", NUMBER(four_bit_weights, SWITCH, 0, 1)},
    {"ecc", NUMBER(ecc, SWITCH, 0, 1)},
    {"infinite-bw", NUMBER(infinite_bandwidth, SWITCH, 0, 1)},
    {0}};
/* clang-format on */

tw_hardware tw_hardware_default(void)
{
    const tw_port external = {.efficiency = 0.8, .peak = 1, .latency = PLAIN_LATENCY};
    const tw_port l2 = {.efficiency = 0.9, .peak = 1};
    tw_hardware hw = {
        .border_width = 2,
        .ext_read = external,
        .ext_write = external,
        .ocm_read = l2,
        .ocm_write = l2,
        .fetch = {.efficiency = 0.8, .peak = 1, .latency = PLAIN_LATENCY, .burst_bytes = 512},
        .ext_bus_bits = 8 * TW_EXT_BEAT_BYTES,
        .fetch_line_bytes = 64,
        .fetch_cache_bytes = 32 * KB,
        .four_bit_weights = true,
    };
    tw_options_preset(settings, &hw);
    return hw;
}

const tw_option *tw_hardware_option(int index)
{
    int count = sizeof settings / sizeof *settings - 1;
    return index >= 0 && index < count ? &settings[index] : NULL;
}

const tw_option *tw_hardware_setting(const char *key)
{
    const tw_option *s = tw_option_find(settings, key);
    return s ? s : tw_dram_setting(key);
}

const char *tw_hardware_product(const tw_hardware *hw)
{
    static const char *const names[] = {"2x2", "4x4", "QC-N", "QC-P", "QC-U"};
    return names[__builtin_ctz(hw->mesh_side) - 1];
}

static void expand_shorthand(tw_hardware *hw, const tw_option *s)
{
    if (strcmp(s->name, BOTH_L2_PORTS) == 0)
        hw->ocm_write.bandwidth = hw->ocm_read.bandwidth;
}

/* A DRAM's latency takes the place of the default one, and adds to any other. */
static void replace_latencies(tw_hardware *hw, bool had_dram)
{
    int from = had_dram ? 0 : PLAIN_LATENCY, to = tw_has_dram(&hw->dram) ? 0 : PLAIN_LATENCY;
    int *latencies[] = {&hw->ext_read.latency, &hw->ext_write.latency, &hw->fetch.latency};
    for (size_t i = 0; i < sizeof latencies / sizeof *latencies; i++)
        if (*latencies[i] == from)
            *latencies[i] = to;
}

tw_status tw_hardware_configure(tw_hardware *hw, const char *key, const char *value, tw_error *err)
{
    const tw_option *s = tw_hardware_setting(key);
    if (!s)
        return tw_fail(err, TW_ERROR_INPUT, "--%s is not a hardware setting", key);
    bool had_dram = tw_has_dram(&hw->dram), is_of_dram = !tw_option_find(settings, key);
    if (is_of_dram && !had_dram)
        return tw_fail(err, TW_ERROR_INPUT, "%s needs a --memory before it", s->name);
    if (tw_option_set(s, is_of_dram ? (void *)&hw->dram : hw, value, NULL, err) != TW_OK)
        return tw_error_wrap(err, "--%s", s->name);
    replace_latencies(hw, had_dram);
    expand_shorthand(hw, s);
    return TW_OK;
}

tw_status tw_hardware_validate(const tw_hardware *hw, tw_error *err)
{
    for (const tw_option *s = settings; s->name; s++)
        if ((s->parse == parse_memory ? tw_dram_validate(&hw->dram, err)
                                      : tw_option_check(s, tw_option_get(s, hw), err)) != TW_OK)
            return tw_error_wrap(err, "--%s", s->name);
    int stacks = hw->cores * TW_STACK_BYTES(tw_hardware_pes(hw));
    if (stacks >= hw->ocm_bytes)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--ocm-size: the stacks of %d core%s alone take %dkB of L2", hw->cores,
                       hw->cores == 1 ? "" : "s", stacks / KB);
    if (hw->fetch_cache_bytes < tw_fetch_block_bytes(hw))
        return tw_fail(err, TW_ERROR_INPUT,
                       "--fetch-cache-size: %d bytes do not hold one line or burst of %d",
                       hw->fetch_cache_bytes, tw_fetch_block_bytes(hw));
    return TW_OK;
}

static json_t *value_to_json(const tw_hardware *hw, const tw_option *s)
{
    if (s->parse == parse_memory)
        return tw_dram_to_json(&hw->dram);
    double value = tw_option_get(s, hw);
    if (s->parse == parse_product)
        return json_string(tw_hardware_product(hw));
    if (s->unit == TW_UNIT_SWITCH)
        return json_boolean(value != 0);
    bool is_whole_rate = s->unit == TW_UNIT_BANDWIDTH && value == floor(value);
    if (s->member_type != TW_MEMBER_DOUBLE || is_whole_rate)
        return json_integer((json_int_t)value);
    return json_real(value);
}

json_t *tw_hardware_to_json(const tw_hardware *hw)
{
    json_t *json = json_pack("{si}", "version", FORMAT_VERSION);
    for (const tw_option *s = settings; s->name; s++) {
        if (strcmp(s->name, BOTH_L2_PORTS) == 0)
            continue;
        /* Flags have dashes where JSON has underscores. */
        char key[KEY_BYTES];
        snprintf(key, sizeof key, "%s", s->name);
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (json_object_set_new(json, key, value_to_json(hw, s)) != 0) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

static tw_status put_json(tw_hardware *hw, const char *key, const json_t *value, tw_error *err)
{
    const tw_option *s = tw_option_find(settings, key);
    if (!s)
        return tw_fail(err, TW_ERROR_INPUT, "there is no such hardware setting");
    bool is_switch = s->unit == TW_UNIT_SWITCH;
    bool is_unnamed_mesh =
        json_is_integer(value) && json_integer_value(value) < SMALLEST_NAMED_SIDE;
    if (json_is_string(value))
        TW_TRY(tw_option_set(s, hw, json_string_value(value), NULL, err));
    else if (s->parse == parse_product && !is_unnamed_mesh)
        return tw_fail(err, TW_ERROR_INPUT, "expected one of the strings " PRODUCTS);
    else if (json_is_boolean(value) && is_switch)
        TW_TRY(tw_option_put(s, hw, json_is_true(value), err));
    else if (json_is_number(value))
        TW_TRY(tw_option_put(s, hw, json_number_value(value), err));
    else
        return tw_fail(err, TW_ERROR_INPUT, "expected %s",
                       is_switch ? "true or false" : "a number or a string");
    expand_shorthand(hw, s);
    return TW_OK;
}

tw_status tw_hardware_from_json(const json_t *json, tw_hardware *hw, tw_error *err)
{
    if (!json_is_object(json))
        return tw_fail(err, TW_ERROR_INPUT, "a hardware description must be a JSON object");
    const json_t *version = json_object_get(json, "version");
    if (version && !json_is_number(version))
        return tw_fail(err, TW_ERROR_INPUT, "\"version\": expected a number");
    if (version && json_number_value(version) != FORMAT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the hardware description is not version %d: a newer tilewright may read it",
                       FORMAT_VERSION);
    tw_hardware changed = *hw;
    /* It comes first, so that latencies beside it stay as they are given. */
    const json_t *memory = json_object_get(json, MEMORY);
    if (memory && tw_dram_from_json(memory, &changed.dram, err) != TW_OK)
        return tw_error_wrap(err, "\"" MEMORY "\"");
    replace_latencies(&changed, tw_has_dram(&hw->dram));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)json, key, value)
    {
        if (value != version && strcmp(key, MEMORY) != 0 &&
            put_json(&changed, key, value, err) != TW_OK)
            return tw_error_wrap(err, "\"%s\"", key);
    }
    *hw = changed;
    return TW_OK;
}
