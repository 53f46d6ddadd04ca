/* Labels for a classifier: a subfolder for each class. */
#ifndef TW_STUDY_CLASSES_H
#define TW_STUDY_CLASSES_H

#include "base/arena.h"

typedef struct tw_class_folders tw_class_folders;

/*
 * Gives NULL when `folder` is not laid out by class. `names_path` may be NULL, or a file that names
 * the classes in order. Inside the arena's guard.
 */
tw_status tw_class_folders_open(const char *folder, const char *names_path, int64_t class_count,
                                tw_arena *arena, tw_class_folders **out, tw_error *err);

tw_status tw_class_of(const tw_class_folders *classes, const char *path, int64_t *label,
                      tw_error *err);

#endif
