/* One entry point of a language model's program, as a fixed-point graph with caches. */
#ifndef TW_LANGUAGE_ENTRY_H
#define TW_LANGUAGE_ENTRY_H

#include "fixed/fixed.h"
#include "language/recipe.h"

/* The inputs before the caches. The last is there only if it has a choice to make. */
enum { TW_TOKENS_PORT, TW_POSITION_PORT, TW_LAST_ROW_PORT };

typedef struct tw_entry_shape {
    int64_t context, places; /* the caches have `places`, which may be a little more */
    int64_t rows;
    bool gives_all_rows; /* of logits, and not just one */
} tw_entry_shape;

/* Its first output is the logits. Free `*out` after a failure too. */
tw_status tw_lower_entry(const char *path, const tw_recipe *recipe, tw_entry_shape shape,
                         const tw_observer *observer, tw_fx_graph **out, tw_error *err);

#endif
