/* Numbers as text have a decimal point, whatever locale the program around the library chose. */
#ifndef TW_BASE_DECIMAL_H
#define TW_BASE_DECIMAL_H

#include <locale.h>
#include <stdarg.h>
#include <stddef.h>

/* The functions of the same names in the C locale. */
double tw_strtod(const char *text, char **end);
int tw_vsnprintf(char *text, size_t size, const char *format, va_list args);

/* Gives this thread the C locale until the enclosing block ends. It must come before a TW_GUARD. */
#define TW_USE_C_LOCALE \
    locale_t callers_locale __attribute__((cleanup(tw_locale_restore), unused)) = tw_locale_use_c()

locale_t tw_locale_use_c(void);
void tw_locale_restore(const locale_t *previous);

#endif
