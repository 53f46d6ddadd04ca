#include "base/arena.h"

#include "base/decimal.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, FIRST_CAPACITY = 4 };

/* Under AddressSanitizer every allocation is a block, so that overruns are seen. */
#ifdef TW_SANITIZE
enum { SHARED_BLOCK_BYTES = 0 };
#else
enum { SHARED_BLOCK_BYTES = 64 * 1024 };
#endif

struct tw_arena_block {
    struct tw_arena_block *next;
    size_t used, capacity;
    alignas(ALIGNMENT) char bytes[];
};

static void *exhausted(tw_arena *arena)
{
    if (arena->escape)
        longjmp(*arena->escape, 1);
    return NULL;
}

void *tw_arena_alloc(tw_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        return exhausted(arena);
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

    struct tw_arena_block *block = arena->blocks;
    if (!block || block->capacity - block->used < bytes) {
        bool large = bytes > SHARED_BLOCK_BYTES / 4;
        size_t capacity = large ? bytes : SHARED_BLOCK_BYTES;
        block = calloc(1, sizeof *block + capacity);
        if (!block)
            return exhausted(arena);
        block->capacity = capacity;
        /* A large block goes second, so that the shared one keeps filling. */
        struct tw_arena_block **link =
            large && arena->blocks ? &arena->blocks->next : &arena->blocks;
        block->next = *link;
        *link = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void *tw_arena_copy(tw_arena *arena, const void *data, size_t size)
{
    void *copy = tw_arena_alloc(arena, 1, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *tw_arena_printf(tw_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)tw_vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = tw_arena_alloc(arena, 1, size);
    if (text) {
        va_start(args, format);
        tw_vsnprintf(text, size, format, args);
        va_end(args);
    }
    return text;
}

void *tw_arena_grow(tw_arena *arena, void *items, size_t count, size_t size)
{
    bool full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);
    if (!full)
        return items;
    void *grown = tw_arena_alloc(arena, count ? 2 * count : FIRST_CAPACITY, size);
    return grown && count ? memcpy(grown, items, count * size) : grown;
}

void tw_arena_free(tw_arena *arena)
{
    struct tw_arena_block *block = arena->blocks;
    arena->blocks = NULL;
    while (block) {
        struct tw_arena_block *next = block->next;
        free(block);
        block = next;
    }
}

void tw_guard_enter(tw_guard *guard, tw_arena *first, tw_arena *second)
{
    *guard = (tw_guard){first, second, .outer_of_first = first->escape,
                        .outer_of_second = second->escape};
    first->escape = second->escape = &guard->escape;
}

void tw_guard_leave(tw_guard *guard)
{
    guard->first->escape = guard->outer_of_first;
    guard->second->escape = guard->outer_of_second;
}
