/*
 * Memory that is freed all at once, with the object that owns it.
 *
 * The library has one rule for running out of memory:
 * - Small things come from an arena, under one TW_GUARD at the module's entry point, and are never
 *   checked.
 * - Only large arrays that are freed early, the work of threads and what is handed to the caller
 *   come from malloc, and are checked on the spot.
 * - JSON is built by chains of json_pack, which pass a NULL on, and is checked once at the end.
 */
#ifndef TW_BASE_ARENA_H
#define TW_BASE_ARENA_H

#include "base/error.h"

#include <setjmp.h>
#include <stddef.h>

/* A zeroed struct is an empty arena. Not thread-safe. */
typedef struct tw_arena {
    struct tw_arena_block *blocks;
    jmp_buf *escape;
} tw_arena;

/* Zeroed and 16-byte aligned. NULL when memory runs out, except under TW_GUARD. */
void *tw_arena_alloc(tw_arena *arena, size_t count, size_t size);
void *tw_arena_copy(tw_arena *arena, const void *data, size_t size);
char *tw_arena_printf(tw_arena *arena, const char *format, ...) TW_PRINTF(2);
void tw_arena_free(tw_arena *arena);

#define TW_NEW(arena, type, count) ((type *)tw_arena_alloc(arena, count, sizeof(type)))

/* Room for one more item in an array of `count` that has only ever grown through this call. */
void *tw_arena_grow(tw_arena *arena, void *items, size_t count, size_t size);

/* Appends a zeroed item and gives its address. Only under TW_GUARD. */
#define TW_PUSH(arena, items, count) \
    ((items) = tw_arena_grow(arena, items, count, sizeof *(items)), &(items)[(count)++])

/*
 * Until the enclosing function returns, it returns TW_ERROR_MEMORY as soon as `arena` cannot
 * allocate, however deep the call that asked. Nothing is cleaned up on the way, so its caller holds
 * whatever must be released, the arena included:
 *
 *     static tw_status work(tw_arena *scratch, tw_error *err)
 *     {
 *         TW_GUARD(scratch, err);
 *         ...
 *
 * After the jump only `err` and the guard are read, and neither changes after setjmp, so no
 * variable has to be volatile.
 */
#define TW_GUARD(arena, err) TW_GUARD_BOTH(arena, arena, err)

/* For two arenas. They need one guard, since a jump to an outer guard would not end an inner one.
 */
#define TW_GUARD_BOTH(first, second, err)                     \
    tw_guard guard_ __attribute__((cleanup(tw_guard_leave))); \
    tw_guard_enter(&guard_, first, second);                   \
    if (setjmp(guard_.escape))                                \
    return tw_out_of_memory(err)

typedef struct tw_guard {
    tw_arena *first, *second;
    jmp_buf escape, *outer_of_first, *outer_of_second;
} tw_guard;

void tw_guard_enter(tw_guard *guard, tw_arena *first, tw_arena *second);
void tw_guard_leave(tw_guard *guard);

#endif
