/* Drives clang and lld to build device programs. The headers of device/ are carried inside. */
#ifndef TW_TOOLCHAIN_TOOLCHAIN_H
#define TW_TOOLCHAIN_TOOLCHAIN_H

#include "base/file.h"
#include "machine/hardware.h"
#include "program/manifest.h"

/* A file in the build's private folder. A source is compiled, and any other can be included. */
typedef struct tw_build_file {
    const char *name;
    const void *data;
    size_t size;
} tw_build_file;

typedef struct tw_build {
    const tw_hardware *hardware; /* gives VLEN and the macros TW_MESH_SIDE and TW_LRM_PLANES */
    const tw_build_file *files;  /* that folder is also searched by #include and .incbin */
    int file_count;
    const char *const *flags; /* further arguments for clang, such as users' source paths */
    int flag_count;
    tw_manifest manifest;        /* all but its versions and hardware, which the build adds */
    const tw_observer *observer; /* gets the compiler's warnings, and can cancel; may be NULL */
} tw_build;

/*
 * The name, before its extension, of the file that calls a network's custom ops. Like the sources
 * among `flags` it holds users' code, and so gets debug information and the macro TW_HAND_WRITTEN.
 */
#define TW_CALLS_FILE "tilewright/calls_to_users"

/* The files of device/, by their names under it. */
extern const tw_build_file tw_device_files[];
extern const int tw_device_file_count;

/* Whether it is named as C++, be it a source or a header. */
bool tw_is_cpp_file(const char *name);
/* Whether it is that, *.c or *.S, and is no flag. */
bool tw_is_source_file(const char *name);

/* `assembly` may be NULL. Failures quote the compiler. */
tw_status tw_toolchain_build(const tw_build *build, tw_bytes *elf, tw_bytes *assembly,
                             tw_error *err);

#endif
