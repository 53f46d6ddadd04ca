#include "base/option.h"

#include <assert.h>
#include <math.h>

const char *tw_option_name(const tw_option *option)
{
    return option->name;
}

tw_topic tw_option_topic(const tw_option *option)
{
    return option->topic;
}

const char *tw_option_help(const tw_option *option)
{
    return option->help;
}

const char *tw_option_default(const tw_option *option)
{
    return option->preset;
}

bool tw_option_repeats(const tw_option *option)
{
    return option->flags & TW_OPTION_REPEATS;
}

static bool is_spelling_of(const char *name, const char *typed)
{
    for (; *name; name++, typed++)
        if (*name != (*typed == '_' ? '-' : *typed))
            return false;
    return !*typed;
}

const tw_option *tw_option_find(const tw_option *table, const char *name)
{
    for (const tw_option *option = table; option->name; option++)
        if (is_spelling_of(option->name, name))
            return option;
    return NULL;
}

double tw_option_get(const tw_option *option, const void *target)
{
    const void *member = (const char *)target + option->offset;
    switch (option->member_type) {
    case TW_MEMBER_BOOL:
        return *(const bool *)member;
    case TW_MEMBER_INT:
        return *(const int *)member;
    case TW_MEMBER_INT64:
        return (double)*(const int64_t *)member;
    case TW_MEMBER_FLOAT:
        return *(const float *)member;
    default:
        return *(const double *)member;
    }
}

static tw_status check_range(const tw_option *option, double value, tw_error *err)
{
    bool above_low = option->flags & TW_OPTION_ABOVE_LOW;
    bool too_low = above_low ? value <= option->low : value < option->low;
    if (!too_low && (!option->high || value <= option->high))
        return TW_OK;
    tw_quantity_text given = tw_quantity_format(value, option->unit);
    tw_quantity_text low = tw_quantity_format(option->low, option->unit);
    tw_quantity_text high = tw_quantity_format(option->high, option->unit);
    if (!option->high)
        return tw_fail(err, TW_ERROR_INPUT, "%s is not %s %s", given.text,
                       above_low ? "above" : "at least", low.text);
    return tw_fail(err, TW_ERROR_INPUT,
                   above_low ? "%s is not above %s and at most %s" : "%s is not between %s and %s",
                   given.text, low.text, high.text);
}

tw_status tw_option_check(const tw_option *option, double value, tw_error *err)
{
    if (value == 0 && option->flags & TW_OPTION_OR_NONE)
        return TW_OK;
    if (option->low || option->high || option->flags & TW_OPTION_ABOVE_LOW)
        TW_TRY(check_range(option, value, err));
    if (option->member_type == TW_MEMBER_FLOAT || option->member_type == TW_MEMBER_DOUBLE)
        return TW_OK;
    tw_quantity_text given = tw_quantity_format(value, option->unit);
    double most = option->member_type == TW_MEMBER_INT64 ? 0x1p53 : INT32_MAX;
    if (value != floor(value) || fabs(value) > most)
        return tw_fail(err, TW_ERROR_INPUT, "%s is not a whole number up to %.0f", given.text,
                       most);
    int64_t whole = (int64_t)value;
    if (option->flags & TW_OPTION_POWER_OF_TWO && whole & (whole - 1))
        return tw_fail(err, TW_ERROR_INPUT, "%s is not a power of two", given.text);
    if (option->multiple && whole % option->multiple)
        return tw_fail(err, TW_ERROR_INPUT, "%s is not a multiple of %d bytes", given.text,
                       option->multiple);
    return TW_OK;
}

tw_status tw_option_put(const tw_option *option, void *target, double value, tw_error *err)
{
    TW_TRY(tw_option_check(option, value, err));
    void *member = (char *)target + option->offset;
    if (option->member_type == TW_MEMBER_BOOL)
        *(bool *)member = value != 0;
    else if (option->member_type == TW_MEMBER_INT)
        *(int *)member = (int)value;
    else if (option->member_type == TW_MEMBER_INT64)
        *(int64_t *)member = (int64_t)value;
    else if (option->member_type == TW_MEMBER_FLOAT)
        *(float *)member = (float)value;
    else
        *(double *)member = value;
    return TW_OK;
}

static tw_status read_number(const tw_option *option, const char *text, double *value,
                             tw_error *err)
{
    if (option->choices) {
        *value = tw_choice_index(text, option->choices);
        if (*value < 0)
            return tw_fail(err, TW_ERROR_INPUT, "'%s' is not one of %s", text, option->choices);
        if (!option->unit)
            return TW_OK;
    }
    TW_TRY(tw_quantity_parse(text, option->unit ? option->unit : TW_UNIT_SWITCH, value, err));
    /* "1.3MB" is no whole number of words, yet it is clear what is meant. */
    if (option->multiple && *value >= option->multiple && *value != floor(*value))
        *value -= fmod(*value, option->multiple);
    return TW_OK;
}

tw_status tw_option_set(const tw_option *option, void *target, const char *text, tw_arena *arena,
                        tw_error *err)
{
    void *member = (char *)target + option->offset;
    if (option->parse)
        return option->parse(member, text, arena, err);
    if (option->member_type != TW_MEMBER_TEXT) {
        double value;
        TW_TRY(read_number(option, text, &value, err));
        return tw_option_put(option, target, value, err);
    }
    if (!*text && !(option->flags & TW_OPTION_OR_NONE))
        return tw_fail(err, TW_ERROR_INPUT, "it is empty");
    *(const char **)member = tw_arena_printf(arena, "%s", text);
    return TW_OK;
}

void tw_options_preset(const tw_option *table, void *target)
{
    for (const tw_option *option = table; option->name; option++) {
        tw_error err;
        tw_status status =
            option->preset ? tw_option_set(option, target, option->preset, NULL, &err) : TW_OK;
        assert(status == TW_OK);
    }
}
