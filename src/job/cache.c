/* An entry is a file KEY.N for each part, and KEY.json, which has the note and the parts' hashes.
 */
#include "job/cache.h"

#include "base/drafts.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_BYTES ((int64_t)2 << 30)
enum { KEY_LENGTH = sizeof(tw_digest) - 1, NOTE = -1 };

/* The linker puts this at the start of the command or shared library that this code is in. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool hash_build_id(const char *notes, size_t size, tw_hasher *hasher)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        at += sizeof *note + (note->n_namesz + 3) / 4 * 4;
        if (note->n_type == NT_GNU_BUILD_ID) {
            tw_hasher_add(hasher, notes + at, note->n_descsz);
            return true;
        }
        at += (note->n_descsz + 3) / 4 * 4;
    }
    return false;
}

/* A version number would not do: it stays the same while the compiler is worked on. */
bool tw_cache_start_key(const char *kind, tw_hasher *hasher)
{
    *hasher = tw_hasher_new();
    tw_hasher_add_text(hasher, kind);
    const char *image = (const char *)&own_header;
    __asm__("" : "+r"(image)); /* or the compiler takes the header for all there is */
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(image + own_header.e_phoff);
    for (int i = 0; i < own_header.e_phnum; i++)
        if (segments[i].p_type == PT_NOTE &&
            hash_build_id(image + segments[i].p_offset, segments[i].p_filesz, hasher))
            return true;
    return false;
}

static tw_path part_path(const char *folder, const tw_digest *key, int part)
{
    char name[sizeof key->text + 16];
    if (part == NOTE)
        snprintf(name, sizeof name, "%s.json", key->text);
    else
        snprintf(name, sizeof name, "%s.%d", key->text, part);
    return tw_path_join(folder, name);
}

static bool read_part(const char *path, const char *sha256, tw_bytes *part)
{
    tw_error miss;
    if (!sha256 || tw_read_file(path, MOST_BYTES, part, &miss) != TW_OK)
        return false;
    if (strcmp(tw_digest_of(part->data, part->size).text, sha256) == 0)
        return true;
    free(part->data);
    return false;
}

void tw_hash_constants(const tw_graph *graph, tw_hasher *hasher)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->data)
            tw_hasher_add(hasher, graph->tensors[i]->data, tw_tensor_bytes(graph->tensors[i]));
}

bool tw_cache_find(const char *folder, const tw_digest *key, tw_bytes *parts, int count,
                   json_t **note)
{
    tw_error miss;
    if (tw_json_read(part_path(folder, key, NOTE).text, note, &miss) != TW_OK)
        return false;
    const json_t *hashes = json_object_get(*note, "parts");
    for (int i = 0; i < count; i++) {
        if (read_part(part_path(folder, key, i).text, json_string_value(json_array_get(hashes, i)),
                      &parts[i]))
            continue;
        while (i-- > 0)
            free(parts[i].data);
        json_decref(*note);
        return false;
    }
    for (int i = NOTE; i < count; i++)
        utimensat(AT_FDCWD, part_path(folder, key, i).text, NULL, 0);
    return true;
}

typedef struct cached_file {
    const char *name;
    int64_t size;
    time_t used;
} cached_file;

static int is_cache_file(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789abcdef") == KEY_LENGTH &&
           entry->d_name[KEY_LENGTH] == '.';
}

static int newest_first(const void *a, const void *b)
{
    time_t first = ((const cached_file *)a)->used, second = ((const cached_file *)b)->used;
    return (first < second) - (first > second);
}

static void evict_least_used(const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_cache_file, NULL);
    if (count < 0)
        return;
    cached_file *files = calloc((size_t)count + 1, sizeof *files);
    if (files) {
        for (int i = 0; i < count; i++) {
            struct stat info = {0};
            lstat(tw_path_join(folder, entries[i]->d_name).text, &info);
            files[i] = (cached_file){entries[i]->d_name, info.st_blocks * 512, info.st_mtime};
        }
        qsort(files, (size_t)count, sizeof *files, newest_first);
        int64_t total = 0;
        for (int i = 0; i < count; i++)
            if ((total += files[i].size) > MOST_BYTES)
                unlink(tw_path_join(folder, files[i].name).text);
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    free(files);
}

void tw_cache_store(const char *folder, const tw_digest *key, const tw_bytes *parts, int count,
                    json_t *note)
{
    tw_error skipped;
    tw_make_parents(part_path(folder, key, NOTE).text);
    json_t *hashes = json_array();
    if (json_object_set_new(note, "parts", hashes) != 0)
        return;
    for (int i = 0; i < count; i++) {
        const void *data = parts[i].data ? (const void *)parts[i].data : "";
        if (tw_write_file(part_path(folder, key, i).text, data, parts[i].size, &skipped) != TW_OK)
            return;
        json_array_append_new(hashes, json_string(tw_digest_of(data, parts[i].size).text));
    }
    tw_json_write(note, part_path(folder, key, NOTE).text, &skipped);
    evict_least_used(folder);
}

static bool pass_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const tw_recorder *recorder = context;
    tw_error cancelled;
    return tw_progress(recorder->outer, stage, done, total, &cancelled) == TW_OK;
}

static void record_warning(void *context, const char *message)
{
    tw_recorder *recorder = context;
#pragma omp critical(tw_recorder)
    json_array_append_new(json_object_get(recorder->note, "warnings"), tw_json_name(message));
    tw_warn(recorder->outer, "%s", message);
}

void tw_recorder_start(tw_recorder *recorder, const tw_observer *outer)
{
    *recorder = (tw_recorder){
        {pass_progress, record_warning, recorder}, outer, json_pack("{s[]}", "warnings")};
}

void tw_repeat_warnings(const json_t *note, const tw_observer *observer)
{
    const json_t *warnings = json_object_get(note, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        tw_warn(observer, "%s", tw_json_text(json_array_get(warnings, i)));
}
