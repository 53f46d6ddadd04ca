/* The kinds of DRAM that have names, and any other as JSON. docs/memory.md cites the figures. */
#include "machine/dram.h"

#include "base/option.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, DEVICE_BITS = 16, WIDEST_BITS = 128, KEY_BYTES = 48 };

#define PREFIX "memory-"

/* What no data sheet says, as it is the controller's. */
#define CONTROLLER .controller_ns = 40, .batch_ns = 200, .share = 1
#define LPDDR4_ENERGY .byte_pj = {67.8, 40.3}, .row_pj = 1210, .standby_mw = 43.9, .sleep_mw = 1.2

/* Each is one device or channel of DEVICE_BITS. A wider memory has several in step. */
/* clang-format off */
static const struct dram_kind {
    tw_dram device;
    int usual_bits, slowest, fastest;
} kinds[] = {
    {{"lpddr4", .megatransfers = 3200, .burst_length = 16, .banks = 8, .row_bytes = 2048,
      .column_ns = {21.25, 8.75}, .trcd = 18.125, .trp = 18.125, .tras = 42.5, .trrd = 10,
      .tfaw = 40, .trtp = 7.5, .twr = 18.125, .twtr = 10, .trtw = 1.25, .trefi = 3904, .trfc = 280,
      CONTROLLER, LPDDR4_ENERGY},
     .usual_bits = 32, .slowest = 533, .fastest = 4267},
    {{"lpddr5", .megatransfers = 6400, .burst_length = 16, .banks = 16, .row_bytes = 2048,
      .column_ns = {23.75, 11.25}, .trcd = 18, .trp = 18, .tras = 42, .trrd = 5,
      .tfaw = 20, .trtp = 5, .twr = 34, .twtr = 12, .trtw = 1.25, .trefi = 3906, .trfc = 280,
      CONTROLLER, LPDDR4_ENERGY},
     .usual_bits = 32, .slowest = 533, .fastest = 8533},
    {{"ddr4", .megatransfers = 2400, .burst_length = 8, .banks = 8, .row_bytes = 2048,
      .column_ns = {14.16, 14.16}, .trcd = 14.16, .trp = 14.16, .tras = 32, .trrd = 6.4,
      .tfaw = 30, .trtp = 7.5, .twr = 15, .twtr = 5, .trtw = 1.666, .trefi = 7800, .trfc = 350,
      CONTROLLER, .byte_pj = {74.7, 54.6}, .row_pj = 2160, .standby_mw = 76.4, .sleep_mw = 36},
     .usual_bits = 64, .slowest = 1600, .fastest = 3200}};

#define FIGURE(member, unit_, low_, high_) \
    TW_MEMBER(tw_dram, member), .unit = TW_UNIT_##unit_, .low = (low_), .high = (high_)
#define TIME(member) FIGURE(member, REAL, 0, 1e4)
#define ENERGY(member) FIGURE(member, REAL, 0, 1e9)

static const tw_option figures[] = {
    {PREFIX "megatransfers", FIGURE(megatransfers, REAL, 1, 1e5)},
    {PREFIX "width-bits", FIGURE(width_bits, COUNT, 4, 1024), .flags = TW_OPTION_POWER_OF_TWO},
    {PREFIX "burst-length", FIGURE(burst_length, COUNT, 2, 64), .flags = TW_OPTION_POWER_OF_TWO},
    {PREFIX "banks", FIGURE(banks, COUNT, 1, TW_DRAM_MOST_BANKS)},
    {PREFIX "row-size", FIGURE(row_bytes, SIZE, 256, 1 << 20), .flags = TW_OPTION_POWER_OF_TWO},
    {PREFIX "read-ns", TIME(column_ns[0])},
    {PREFIX "write-ns", TIME(column_ns[1])},
    {PREFIX "trcd-ns", TIME(trcd)},
    {PREFIX "trp-ns", TIME(trp)},
    {PREFIX "tras-ns", TIME(tras)},
    {PREFIX "trrd-ns", TIME(trrd)},
    {PREFIX "tfaw-ns", TIME(tfaw)},
    {PREFIX "trtp-ns", TIME(trtp)},
    {PREFIX "twr-ns", TIME(twr)},
    {PREFIX "twtr-ns", TIME(twtr)},
    {PREFIX "trtw-ns", TIME(trtw)},
    {PREFIX "trefi-ns", FIGURE(trefi, REAL, 1, 1e9)},
    {PREFIX "trfc-ns", TIME(trfc)},
    {PREFIX "controller-ns", TIME(controller_ns)},
    {PREFIX "batch-ns", FIGURE(batch_ns, REAL, 1, 1e4)},
    {PREFIX "share", FIGURE(share, SHARE, 0.001, 1)},
    {PREFIX "read-byte-pj", ENERGY(byte_pj[0])},
    {PREFIX "write-byte-pj", ENERGY(byte_pj[1])},
    {PREFIX "row-pj", ENERGY(row_pj)},
    {PREFIX "standby-mw", ENERGY(standby_mw)},
    {PREFIX "sleep-mw", ENERGY(sleep_mw)},
    {0}};
/* clang-format on */

const tw_option *tw_dram_setting(const char *key)
{
    return tw_option_find(figures, key);
}

static const struct dram_kind *kind_of(const char *name)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t length = strlen(kinds[i].device.name);
        if (!strncasecmp(name, kinds[i].device.name, length) && strchr("-xX", name[length]))
            return &kinds[i];
    }
    return NULL;
}

/* Steps past one of `marks` and the number after it. Without them, gives `usual`. */
static long read_part(const char **text, const char *marks, long usual)
{
    if (!**text || !strchr(marks, **text))
        return usual;
    char *end;
    long number = strtol(*text + 1, &end, 10);
    *text = end;
    return number;
}

static tw_status from_name(const char *name, tw_dram *dram, tw_error *err)
{
    if (!strcasecmp(name, "none")) {
        *dram = (tw_dram){0};
        return TW_OK;
    }
    const struct dram_kind *kind = kind_of(name);
    const char *rest = kind ? name + strlen(kind->device.name) : "";
    long rate = read_part(&rest, "-", kind ? (long)kind->device.megatransfers : 0);
    long bits = read_part(&rest, "xX", kind ? kind->usual_bits : 0);
    if (!kind || *rest)
        return tw_fail(err, TW_ERROR_INPUT,
                       "'%.80s' is not a file, nor lpddr4, lpddr5 or ddr4 as in lpddr4-3200x32",
                       name);
    if (rate < kind->slowest || rate > kind->fastest)
        return tw_fail(err, TW_ERROR_INPUT, "%s makes %d to %d million transfers a second, not %ld",
                       kind->device.name, kind->slowest, kind->fastest, rate);
    if (bits < DEVICE_BITS || bits > WIDEST_BITS || bits & (bits - 1))
        return tw_fail(err, TW_ERROR_INPUT, "its width is 16, 32, 64 or 128 bits, not %ld", bits);
    int devices = (int)bits / DEVICE_BITS;
    *dram = kind->device;
    snprintf(dram->name, sizeof dram->name, "%.8s-%dx%d", kind->device.name, (int)rate, (int)bits);
    dram->megatransfers = (double)rate;
    dram->width_bits = (int)bits;
    dram->row_bytes *= devices;
    dram->row_pj *= devices;
    dram->standby_mw *= devices;
    dram->sleep_mw *= devices;
    return TW_OK;
}

/* As a member of JSON: "trcd_ns". */
static const char *key_of(const tw_option *figure, char key[KEY_BYTES])
{
    snprintf(key, KEY_BYTES, "%s", figure->name + strlen(PREFIX));
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

static tw_status put_member(tw_dram *dram, const char *key, const json_t *value, tw_error *err)
{
    const char *text = json_string_value(value);
    if (!strcmp(key, "version") && json_number_value(value) != FORMAT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it is not %d: a newer tilewright may read it",
                       FORMAT_VERSION);
    if (!strcmp(key, "version") || !strcmp(key, "like"))
        return TW_OK;
    if (!strcmp(key, "name")) {
        if (!text || !*text || strlen(text) >= sizeof dram->name)
            return tw_fail(err, TW_ERROR_INPUT, "expected text of 1 to %d bytes",
                           TW_DRAM_NAME_BYTES - 1);
        snprintf(dram->name, sizeof dram->name, "%s", text);
        return TW_OK;
    }
    char setting[KEY_BYTES];
    snprintf(setting, sizeof setting, PREFIX "%s", key);
    const tw_option *figure = tw_dram_setting(setting);
    if (!figure)
        return tw_fail(err, TW_ERROR_INPUT, "a memory has no such figure");
    if (text)
        return tw_option_set(figure, dram, text, NULL, err);
    return json_is_number(value) ? tw_option_put(figure, dram, json_number_value(value), err)
                                 : tw_fail(err, TW_ERROR_INPUT, "expected a number");
}

static tw_status from_object(const json_t *json, tw_dram *dram, tw_error *err)
{
    const json_t *like = json_object_get(json, "like"), *value;
    if (like && from_name(tw_json_text(like), dram, err) != TW_OK)
        return tw_error_wrap(err, "\"like\"");
    bool needs_all = !tw_has_dram(dram);
    snprintf(dram->name, sizeof dram->name, "custom");
    const char *name;
    json_object_foreach((json_t *)json, name, value)
    {
        if (put_member(dram, name, value, err) != TW_OK)
            return tw_error_wrap(err, "\"%.80s\"", name);
    }
    char key[KEY_BYTES];
    for (const tw_option *figure = figures; needs_all && figure->name; figure++)
        if (!json_object_get(json, key_of(figure, key)))
            return tw_fail(err, TW_ERROR_INPUT,
                           "\"%s\" is missing: give every figure, or \"like\": \"lpddr4-3200x32\"",
                           key);
    return tw_dram_validate(dram, err);
}

tw_status tw_dram_from_json(const json_t *json, tw_dram *dram, tw_error *err)
{
    tw_dram read = {0};
    if (json_is_string(json))
        TW_TRY(from_name(json_string_value(json), &read, err));
    else if (json_is_object(json))
        TW_TRY(from_object(json, &read, err));
    else if (!json_is_null(json))
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected a memory's name, or an object of its figures");
    *dram = read;
    return TW_OK;
}

tw_status tw_dram_parse(const char *text, tw_dram *dram, tw_error *err)
{
    tw_dram named;
    if (from_name(text, &named, err) == TW_OK) {
        *dram = named;
        return TW_OK;
    }
    bool is_file = *text != '{';
    if (is_file && access(text, F_OK) != 0)
        return err->status;
    json_t *json;
    TW_TRY(is_file ? tw_json_read(text, &json, err)
                   : tw_json_parse(text, strlen(text), &json, err));
    tw_status status = tw_dram_from_json(json, dram, err);
    json_decref(json);
    return status != TW_OK && is_file ? tw_error_wrap(err, "%s", text) : status;
}

json_t *tw_dram_to_json(const tw_dram *dram)
{
    if (!tw_has_dram(dram))
        return json_null();
    json_t *json = json_pack("{ss}", "name", dram->name);
    for (const tw_option *figure = figures; figure->name; figure++) {
        char key[KEY_BYTES];
        double value = tw_option_get(figure, dram);
        json_t *number = figure->member_type == TW_MEMBER_INT ? json_integer((json_int_t)value)
                                                              : json_real(value);
        json = tw_json_merged(json, json_pack("{so}", key_of(figure, key), number));
    }
    return json;
}

tw_status tw_dram_validate(const tw_dram *dram, tw_error *err)
{
    if (!tw_has_dram(dram))
        return TW_OK;
    if (2 * dram->trfc > dram->trefi)
        return tw_fail(err, TW_ERROR_INPUT,
                       "refresh would take most of its time: trfc_ns is %g, "
                       "and trefi_ns %g",
                       dram->trfc, dram->trefi);
    if (tw_dram_burst_bytes(dram) > dram->row_bytes)
        return tw_fail(err, TW_ERROR_INPUT, "a row of %d bytes does not hold a burst of %d",
                       dram->row_bytes, tw_dram_burst_bytes(dram));
    return TW_OK;
}
