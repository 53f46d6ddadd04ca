#include "base/quantity.h"

#include "base/decimal.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *const examples[] = {
    [TW_UNIT_COUNT] = "a whole number",
    [TW_UNIT_REAL] = "a number",
    [TW_UNIT_DECIBELS] = "a number of decibels",
    [TW_UNIT_SIZE] = "a size such as 16MB or 4kB",
    [TW_UNIT_BANDWIDTH] = "a bandwidth such as 128GBps or 128GB/s",
    [TW_UNIT_GHZ] = "a frequency such as 1.7 or 800MHz",
    [TW_UNIT_SHARE] = "a share such as 0.8 or 80%",
    [TW_UNIT_SWITCH] = "true or false",
};

int tw_choice_index(const char *word, const char *choices)
{
    TW_USE_C_LOCALE; /* in Turkish, "I" is not the capital of "i" */
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, ",");
        if (strlen(word) == length && strncasecmp(word, choices, length) == 0)
            return index;
        choices += length + strspn(choices + length, ", ");
    }
    return -1;
}

static bool is_one_of(const char *word, const char *choices)
{
    return tw_choice_index(word, choices) >= 0;
}

static const char *scan_decimal(const char *text, double *value)
{
    char *end;
    *value = tw_strtod(text, &end);
    return end == text ? NULL : end + strspn(end, " \t");
}

const char *tw_scan_real(const char *text, double *value)
{
    double divisor = 1;
    text = scan_decimal(text, value);
    if (text && *text == '/')
        text = scan_decimal(text + 1, &divisor);
    *value /= divisor;
    return isfinite((float)*value) ? text : NULL;
}

static double read_prefix(const char **text, double base)
{
    static const char prefixes[] = "kmgt";
    const char *found = **text ? strchr(prefixes, tolower((unsigned char)**text)) : NULL;
    if (!found)
        return 1;
    ++*text;
    if (**text == 'i' || **text == 'I') {
        ++*text;
        base = 1024;
    }
    return pow(base, (double)(found - prefixes + 1));
}

/* What `number` followed by `suffix` is in the unit, or NaN. */
static double apply_suffix(double number, const char *suffix, tw_unit unit)
{
    if (!*suffix)
        return number;
    switch (unit) {
    case TW_UNIT_SIZE:
        number *= read_prefix(&suffix, 1024);
        return !*suffix || is_one_of(suffix, "b, byte, bytes") ? number : NAN;
    case TW_UNIT_BANDWIDTH:
        number *= read_prefix(&suffix, 1000);
        if (is_one_of(suffix, "bit/s, bits/s"))
            return number / 8;
        if (is_one_of(suffix, "bps, b/s, b/sec"))
            return *suffix == 'b' ? number / 8 : number;
        return !*suffix || strcmp(suffix, "B") == 0 ? number : NAN;
    case TW_UNIT_GHZ:
        if (is_one_of(suffix, "MHz"))
            return number / 1000;
        return is_one_of(suffix, "GHz") ? number : NAN;
    case TW_UNIT_SHARE:
        return is_one_of(suffix, "%") ? number / 100 : NAN;
    case TW_UNIT_DECIBELS:
        return is_one_of(suffix, "dB") ? number : NAN;
    default:
        return NAN;
    }
}

static double read_value(const char *text, tw_unit unit)
{
    if (unit == TW_UNIT_SWITCH) {
        if (is_one_of(text, "true, yes, on, 1, enabled"))
            return 1;
        return is_one_of(text, "false, no, off, 0, disabled") ? 0 : NAN;
    }
    double number;
    bool is_real = unit == TW_UNIT_REAL || unit == TW_UNIT_DECIBELS;
    const char *suffix = is_real ? tw_scan_real(text, &number) : scan_decimal(text, &number);
    /* "0x1B" could be a hexadecimal number, or one of bytes. */
    if (!suffix || strpbrk(text, "xX"))
        return NAN;
    return apply_suffix(number, suffix, unit);
}

tw_status tw_quantity_parse(const char *text, tw_unit unit, double *value, tw_error *err)
{
    char trimmed[64] = "";
    const char *start = text + strspn(text, " \t");
    size_t length = strlen(start);
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    if (length < sizeof trimmed)
        snprintf(trimmed, sizeof trimmed, "%.*s", (int)length, start);

    /* "Gbps" is bits and "GBps" bytes, but people who type "gbps" mean either. */
    if (unit == TW_UNIT_BANDWIDTH &&
        (strstr(trimmed, "gb") || strstr(trimmed, "mb") || strstr(trimmed, "tb")) &&
        !strstr(trimmed, "bit"))
        return tw_fail(err, TW_ERROR_INPUT,
                       "'%s' could be bits or bytes: write GBps for bytes or Gbps for bits", text);
    *value = read_value(trimmed, unit);
    if (!isfinite(*value))
        return tw_fail(err, TW_ERROR_INPUT, "'%.80s' is not %s", text, examples[unit]);
    return TW_OK;
}

tw_quantity_text tw_quantity_format(double value, tw_unit unit)
{
    TW_USE_C_LOCALE;
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    enum { LAST_PREFIX = sizeof prefixes / sizeof *prefixes - 1 };
    int prefix = 0;
    const char *symbol = "";
    if (unit == TW_UNIT_SIZE) {
        symbol = "B";
        for (; prefix < LAST_PREFIX && value >= 1024 && fmod(value, 1024) == 0; prefix++)
            value /= 1024;
    } else if (unit == TW_UNIT_BANDWIDTH) {
        symbol = "Bps";
        for (; prefix < LAST_PREFIX && value >= 1000; prefix++)
            value /= 1000;
    }
    tw_quantity_text out;
    snprintf(out.text, sizeof out.text, "%.10g%s%s", value, prefixes[prefix], symbol);
    return out;
}
