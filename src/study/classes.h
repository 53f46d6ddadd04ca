/* A list of a model's classes, and labels for a classifier: a subfolder for each class. */
#ifndef TW_STUDY_CLASSES_H
#define TW_STUDY_CLASSES_H

#include "study/lines.h"

/* A name a line, in the model's order. `class_count` is 0 if it is not known. In the guard. */
tw_status tw_class_names_read(const char *path, int64_t class_count, tw_arena *arena,
                              tw_lines *names, tw_error *err);
tw_status tw_class_named(const tw_lines *lines, const char *name, int64_t *label, tw_error *err);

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
