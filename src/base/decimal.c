#include "base/decimal.h"

#include <stdio.h>
#include <stdlib.h>

/* The C locale is built into libc, so this allocates nothing and cannot fail. */
locale_t tw_locale_use_c(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void tw_locale_restore(const locale_t *previous)
{
    freelocale(uselocale(*previous));
}

double tw_strtod(const char *text, char **end)
{
    TW_USE_C_LOCALE;
    return strtod(text, end);
}

int tw_vsnprintf(char *text, size_t size, const char *format, va_list args)
{
    TW_USE_C_LOCALE;
    return vsnprintf(text, size, format, args);
}
