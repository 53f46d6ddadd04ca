/* Which of a detector's classes each category of a COCO file is. */
#ifndef TW_STUDY_NUMBERING_H
#define TW_STUDY_NUMBERING_H

#include "base/arena.h"

/* Those that a user can name, in the order below. */
#define TW_NUMBERINGS "auto, order, ids, coco"

typedef enum tw_numbering_kind {
    TW_NUMBERING_UNSAID,
    TW_NUMBERING_ORDER, /* of the categories' ids */
    TW_NUMBERING_IDS,
    TW_NUMBERING_COCO, /* by name, among COCO's 80 classes in their usual order */
    TW_NUMBERING_NAMES /* by name, in the user's list */
} tw_numbering_kind;

typedef struct tw_numbering {
    tw_numbering_kind kind;
    const char *names_path; /* for TW_NUMBERING_NAMES */
    bool is_assumed;        /* the user did not say, and another kind would fit too */
} tw_numbering;

typedef struct tw_category {
    double id;
    const char *name;
    int label;
} tw_category;

const char *tw_numbering_name(tw_numbering_kind kind);
/* For people: "in the order of their ids". */
const char *tw_numbering_meaning(const char *name);

/* Labels `categories`, which are sorted by id, and settles a kind left unsaid. In the guard. */
tw_status tw_number_categories(tw_numbering *numbering, tw_category *categories, int count,
                               int class_count, tw_arena *arena, tw_error *err);

#endif
