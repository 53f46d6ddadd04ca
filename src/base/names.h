/* A hash table from names to pointers, in an arena. Add to it only under TW_GUARD. */
#ifndef TW_BASE_NAMES_H
#define TW_BASE_NAMES_H

#include "base/arena.h"

/* A zeroed struct is an empty table. */
typedef struct tw_names {
    struct tw_name_slot *slots;
    size_t count, capacity;
} tw_names;

void *tw_names_find(const tw_names *names, const char *name);

/* Keeps `name` itself, not a copy. A NULL value frees the name. */
void tw_names_put(tw_arena *arena, tw_names *names, const char *name, void *value);

/* Enters and returns a copy of `name`, with a number after it when it is taken. */
const char *tw_names_claim(tw_arena *arena, tw_names *names, const char *name, void *value);

#endif
