#include "base/names.h"

#include <string.h>

struct tw_name_slot {
    const char *name;
    void *value;
    unsigned last_suffix; /* so that claiming one name n times takes time n, not n^2 */
};

static struct tw_name_slot *slot_for(const tw_names *names, const char *name)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (const char *c = name; *c; c++)
        hash = (hash ^ (uint8_t)*c) * 0x100000001b3;
    for (size_t i = hash ^ (hash >> 32);; i++) {
        struct tw_name_slot *slot = &names->slots[i & (names->capacity - 1)];
        if (!slot->name || strcmp(slot->name, name) == 0)
            return slot;
    }
}

void *tw_names_find(const tw_names *names, const char *name)
{
    return names->capacity ? slot_for(names, name)->value : NULL;
}

static void grow(tw_arena *arena, tw_names *names)
{
    tw_names grown = {.count = names->count, .capacity = names->capacity ? 2 * names->capacity : 8};
    grown.slots = TW_NEW(arena, struct tw_name_slot, grown.capacity);
    for (size_t i = 0; i < names->capacity; i++)
        if (names->slots[i].name)
            *slot_for(&grown, names->slots[i].name) = names->slots[i];
    *names = grown;
}

void tw_names_put(tw_arena *arena, tw_names *names, const char *name, void *value)
{
    if (2 * names->count >= names->capacity)
        grow(arena, names);
    struct tw_name_slot *slot = slot_for(names, name);
    names->count += !slot->name;
    slot->name = name;
    slot->value = value;
}

const char *tw_names_claim(tw_arena *arena, tw_names *names, const char *name, void *value)
{
    const char *unique = tw_arena_copy(arena, name, strlen(name) + 1);
    while (tw_names_find(names, unique))
        unique = tw_arena_printf(arena, "%s_%u", name, ++slot_for(names, name)->last_suffix);
    tw_names_put(arena, names, unique, value);
    return unique;
}
