/* The part of <stdlib.h> that kernels have. There is no heap. */
#ifndef TILEWRIGHT_DEVICE_STDLIB_H
#define TILEWRIGHT_DEVICE_STDLIB_H

#include <stddef.h>

static inline __attribute__((unused)) int abs(int x)
{
    return x < 0 ? -x : x;
}

static inline __attribute__((unused)) long long llabs(long long x)
{
    return x < 0 ? -x : x;
}

static inline __attribute__((always_inline, noreturn, unused)) void abort(void)
{
    __builtin_trap();
}

#endif
