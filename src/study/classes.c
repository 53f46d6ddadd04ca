/* A folder's class is its line in a list of names, or its number, or its place in sorted order. */
#include "study/classes.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct tw_class_folders {
    const char *folder;
    char **names; /* sorted */
    int64_t *labels;
    int count;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void list_subfolders(tw_class_folders *c, tw_arena *arena)
{
    char *pattern = TW_NEW(arena, char, 2 * strlen(c->folder) + sizeof "/*"), *end = pattern;
    for (const char *letter = c->folder; *letter; *end++ = *letter++)
        if (strchr("\\*?[", *letter))
            *end++ = '\\';
    memcpy(end, "/*", sizeof "/*");
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (tw_is_folder(found.gl_pathv[i])) {
            char *name = tw_arena_printf(arena, "%s", basename(found.gl_pathv[i]));
            *TW_PUSH(arena, c->names, c->count) = name;
        }
    globfree(&found);
    if (c->count)
        qsort(c->names, (size_t)c->count, sizeof *c->names, compare_names);
}

static bool are_numbers(const tw_class_folders *c)
{
    for (int i = 0; i < c->count; i++)
        if (c->names[i][strspn(c->names[i], "0123456789")])
            return false;
    return true;
}

/* A line may go on after the name, as in "n01440764 tench, Tinca tinca". Whole lines come first. */
tw_status tw_class_named(const tw_lines *lines, const char *name, int64_t *label, tw_error *err)
{
    size_t length = strlen(name);
    for (int strictness = 2; strictness >= 0; strictness--) {
        int matches = 0;
        for (int i = 0; i < lines->count; i++) {
            const char *line = lines->items[i];
            if ((strictness == 2 ? strncmp : strncasecmp)(line, name, length) != 0 ||
                !strchr(strictness ? "" : " \t,;:", line[length]))
                continue;
            if (matches++)
                return tw_fail(err, TW_ERROR_INPUT, "lines %lld and %d both name '%s'",
                               (long long)*label + 1, i + 1, name);
            *label = i;
        }
        if (matches)
            return TW_OK;
    }
    return tw_fail(err, TW_ERROR_INPUT, "no line names '%s'", name);
}

tw_status tw_class_names_read(const char *path, int64_t class_count, tw_arena *arena,
                              tw_lines *names, tw_error *err)
{
    TW_TRY(tw_read_lines(path, arena, names, err));
    int kept = 0;
    for (int i = 0; i < names->count; i++)
        if (*names->items[i])
            names->items[kept++] = names->items[i];
    names->count = kept;
    if (class_count && names->count != class_count)
        return tw_fail(err, TW_ERROR_INPUT, "%s names %d classes, and the model has %lld", path,
                       names->count, (long long)class_count);
    return TW_OK;
}

static tw_status label_by_list(tw_class_folders *c, const char *path, int64_t class_count,
                               tw_arena *arena, tw_error *err)
{
    tw_lines names;
    TW_TRY(tw_class_names_read(path, class_count, arena, &names, err));
    for (int i = 0; i < c->count; i++)
        if (tw_class_named(&names, c->names[i], &c->labels[i], err) != TW_OK)
            return tw_error_wrap(err, "%s, for the class folders", path);
    return TW_OK;
}

tw_status tw_class_folders_open(const char *folder, const char *names_path, int64_t class_count,
                                tw_arena *arena, tw_class_folders **out, tw_error *err)
{
    tw_class_folders *c = TW_NEW(arena, tw_class_folders, 1);
    c->folder = folder;
    list_subfolders(c, arena);
    c->labels = TW_NEW(arena, int64_t, c->count + 1);
    bool numbered = are_numbers(c);
    *out = c->count > 1 || (c->count == 1 && (numbered || names_path)) ? c : NULL;
    if (!*out)
        return TW_OK;
    if (names_path)
        return label_by_list(c, names_path, class_count, arena, err);
    if (!numbered && c->count != class_count)
        return tw_fail(err, TW_ERROR_INPUT,
                       "%s has %d folders, and the model has %lld classes: name each folder by its "
                       "class's number, list the classes in order with --classes, or use --labels "
                       "none",
                       folder, c->count, (long long)class_count);
    for (int i = 0; i < c->count; i++) {
        c->labels[i] = numbered ? strtoll(c->names[i], NULL, 10) : i;
        if (c->labels[i] >= class_count)
            return tw_fail(err, TW_ERROR_INPUT,
                           "%s has a folder '%s', and the model's classes are 0 to %lld: list them "
                           "in order with --classes",
                           folder, c->names[i], (long long)class_count - 1);
    }
    return TW_OK;
}

tw_status tw_class_of(const tw_class_folders *classes, const char *path, int64_t *label,
                      tw_error *err)
{
    const char *below = tw_path_below(classes->folder, path);
    size_t length = strcspn(below, "/");
    for (int i = 0; below[length] && i < classes->count; i++)
        if (strncmp(classes->names[i], below, length) == 0 && !classes->names[i][length]) {
            *label = classes->labels[i];
            return TW_OK;
        }
    return tw_fail(err, TW_ERROR_INPUT, "%s is in no class's folder (see --labels none)", path);
}
