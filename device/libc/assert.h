/* An assertion that fails prints itself, and faults. */
#include <stdio.h>

#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition)                                                                    \
    ((condition) ? (void)0                                                                   \
                 : (printf("%s:%d: assertion failed: %s\n", __FILE__, __LINE__, #condition), \
                    __builtin_trap()))
#endif

#ifndef __cplusplus
#define static_assert _Static_assert
#endif
