/* The part of <string.h> that kernels have. Small copies of a known size are done in line. */
#ifndef TILEWRIGHT_DEVICE_STRING_H
#define TILEWRIGHT_DEVICE_STRING_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void *memcpy(void *__restrict to, const void *__restrict from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int value, size_t size);
int memcmp(const void *a, const void *b, size_t size);
size_t strlen(const char *text);

#ifdef __cplusplus
}

/* Functions, so that std:: can stand before them. */
static inline __attribute__((always_inline)) void *tw_memcpy(void *to, const void *from,
                                                             size_t size)
{
    return __builtin_memcpy(to, from, size);
}

static inline __attribute__((always_inline)) void *tw_memset(void *to, int value, size_t size)
{
    return __builtin_memset(to, value, size);
}

#define memcpy(...) tw_memcpy(__VA_ARGS__)
#define memset(...) tw_memset(__VA_ARGS__)
#else
#define memcpy(...) __builtin_memcpy(__VA_ARGS__)
#define memset(...) __builtin_memset(__VA_ARGS__)
#endif

#endif
