#include "base/error.h"

#include "base/decimal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tw_error_set(tw_error *err, tw_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    tw_vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

tw_status tw_error_wrap(tw_error *err, const char *format, ...)
{
    /* The context is capped, so that a long name cannot push out the cause. */
    char context[sizeof err->message / 4];
    char cause[sizeof err->message];
    va_list args;
    va_start(args, format);
    tw_vsnprintf(context, sizeof context, format, args);
    va_end(args);
    memcpy(cause, err->message, sizeof cause);
    return tw_fail(err, err->status, "%s: %s", context, cause);
}

void tw_warn(const tw_observer *observer, const char *format, ...)
{
    if (!observer || !observer->warning)
        return;
    char message[1024];
    va_list args;
    va_start(args, format);
    tw_vsnprintf(message, sizeof message, format, args);
    va_end(args);
    observer->warning(observer->context, message);
}

tw_status tw_progress(const tw_observer *observer, const char *stage, uint64_t done, uint64_t total,
                      tw_error *err)
{
    if (observer && observer->progress &&
        !observer->progress(observer->context, stage, done, total))
        return tw_fail(err, TW_ERROR_CANCELLED, "%s was cancelled", stage);
    return TW_OK;
}
