#include "runtime/rtl_build.h"

#include "base/digest.h"
#include "base/drafts.h"
#include "base/process.h"
#include "machine/cost.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define TEXT(...) tw_arena_printf(&b->space.arena, __VA_ARGS__)

enum { LEAST_MESH_SIDE = 4, LEAST_LINE_BYTES = 8, MOST_LINE_BYTES = 512, MOST_L2_LATENCY = 64 };

/* Loops over PEs and lanes stay loops, which keeps the C++ small whatever the mesh. */
static const char *const verilator_flags[] = {"--cc",
                                              "--exe",
                                              "--top-module",
                                              "tw_top",
                                              "-O3",
                                              "--assert",
                                              "-Wno-fatal",
                                              "--x-assign",
                                              "fast",
                                              "-fno-dfg",
                                              "--expand-limit",
                                              "4",
                                              "--output-split",
                                              "100000",
                                              "--output-split-cfuncs",
                                              "500",
                                              "-CFLAGS",
                                              "-fPIC -fvisibility=hidden",
                                              "-LDFLAGS",
                                              "-shared",
                                              "-o",
                                              "model.so"};

/* Some builds of Verilator name the compiler of the machine that made them. */
static const char *const make_flags[] = {"-f",       "Vtw_top.mk", "CXX=c++",
                                         "LINK=c++", "AR=ar",      "OPT_FAST=-O1"};

typedef struct rtl_build {
    tw_workspace space;
    tw_build_file *files;
    tw_command parameters;
    int lock; /* on the cache's entry, so that a model is built once; -1 for none */
} rtl_build;

static const char *unbuildable(const tw_hardware *hw)
{
    if (hw->cores > 1 || hw->clusters > 1)
        return "more than one core";
    if (hw->mesh_side < LEAST_MESH_SIDE)
        return "a mesh of 2";
    if (hw->ecc)
        return "ecc";
    if (hw->infinite_bandwidth)
        return "infinite-bw";
    if (hw->ocm_write.latency)
        return "an ocm-write-latency other than 0";
    if (hw->ocm_read.latency > MOST_L2_LATENCY)
        return "an ocm-read-latency above 64";
    if (tw_port_rate(hw, &hw->ocm_read) > TW_L2_BYTES_PER_CYCLE ||
        tw_port_rate(hw, &hw->ocm_write) > TW_L2_BYTES_PER_CYCLE)
        return "an L2 bandwidth above 512 bytes a cycle";
    if (hw->fetch_line_bytes < LEAST_LINE_BYTES || hw->fetch_line_bytes > MOST_LINE_BYTES)
        return "a fetch-line-size outside 8 to 512 bytes";
    if (hw->fetch_cache_bytes < 2 * hw->fetch_line_bytes ||
        hw->fetch_cache_bytes < tw_fetch_block_bytes(hw))
        return "a fetch cache of one line, or smaller than its burst";
    return NULL;
}

static void list_parameters(rtl_build *b, const tw_hardware *hw, const tw_device_options *options)
{
    const struct {
        const char *name;
        int64_t value;
    } parameters[] = {{"Side", hw->mesh_side},
                      {"Macs", hw->macs_per_pe},
                      {"Border", hw->border_width},
                      {"LrmBytes", hw->lrm_bytes},
                      {"L2Bytes", hw->ocm_bytes},
                      {"L2ExtraLatency", hw->ocm_read.latency},
                      {"FourBitWeights", hw->four_bit_weights},
                      {"FetchCacheBytes", hw->fetch_cache_bytes},
                      {"FetchLineBytes", hw->fetch_line_bytes},
                      {"FetchBurstLines", tw_fetch_block_bytes(hw) / hw->fetch_line_bytes}};
    for (int i = 0; i < COUNT(verilator_flags); i++)
        tw_command_add(&b->space, &b->parameters, verilator_flags[i]);
    for (int i = 0; i < COUNT(parameters); i++)
        tw_command_add(&b->space, &b->parameters,
                       TEXT("-G%s=%lld", parameters[i].name, (long long)parameters[i].value));
    /* Older Verilators must unroll the loop over a PE's MAC lanes. */
    tw_command_add(&b->space, &b->parameters, "--unroll-count");
    tw_command_add(&b->space, &b->parameters, hw->macs_per_pe > 16 ? "8" : "5");
    tw_command_add(&b->space, &b->parameters, "--x-initial");
    tw_command_add(&b->space, &b->parameters, options->random_init ? "unique" : "fast");
    if (*options->waves)
        tw_command_add(&b->space, &b->parameters, "--trace-fst");
}

static tw_status read_sources(rtl_build *b, tw_error *err)
{
    const char *folder = getenv("TILEWRIGHT_RTL");
    b->files = TW_NEW(&b->space.arena, tw_build_file, tw_rtl_file_count);
    for (int i = 0; i < tw_rtl_file_count; i++) {
        tw_build_file *file = &b->files[i];
        *file = tw_rtl_files[i];
        if (!folder || !*folder)
            continue;
        char *text;
        if (tw_workspace_read_text(&b->space, TEXT("%s/%s", folder, file->name), &text, err))
            return tw_error_wrap(err, "TILEWRIGHT_RTL");
        file->data = text;
        file->size = strlen(text);
    }
    return TW_OK;
}

static tw_digest key_of(const rtl_build *b)
{
    tw_hasher hasher = tw_hasher_new();
    for (int i = 0; i < tw_rtl_file_count; i++)
        tw_hasher_add(&hasher, b->files[i].data, b->files[i].size);
    for (int i = 0; i < b->parameters.word_count; i++)
        tw_hasher_add_text(&hasher, b->parameters.words[i]);
    return tw_hasher_finish(&hasher);
}

/* Tools say what went wrong first, and then much else. */
static const char *first_error(const char *output)
{
    const char *error = strcasestr(output, "error");
    if (!error)
        return output;
    while (error > output && error[-1] != '\n')
        error--;
    return error;
}

static tw_status run_tool(rtl_build *b, tw_command *command, const char *package, tw_error *err)
{
    tw_status status = tw_workspace_run(&b->space, command, 1, err);
    if (status == TW_ERROR_TOOLCHAIN)
        return tw_error_wrap(err, "the engine 'rtl' needs the package %s", package);
    if (status == TW_OK && command->failed)
        return tw_fail(err, TW_ERROR_TOOLCHAIN,
                       "the RTL did not build; that takes the packages verilator (5.006 or later), "
                       "g++ and make, and for waves zlib1g-dev and liblz4-dev:\n%s",
                       first_error(command->output));
    return status;
}

static tw_status compile_model(rtl_build *b, tw_error *err)
{
    tw_workspace *space = &b->space;
    for (int i = 0; i < tw_rtl_file_count; i++)
        TW_TRY(
            tw_workspace_write(space, b->files[i].name, b->files[i].data, b->files[i].size, err));

    const char *verilator = getenv("TILEWRIGHT_VERILATOR");
    const char *const sources[] = {"--Mdir",
                                   tw_workspace_path(space, "built"),
                                   tw_workspace_path(space, "sim/model.vlt"),
                                   "-F",
                                   tw_workspace_path(space, "memory.f"),
                                   "-F",
                                   tw_workspace_path(space, "core.f"),
                                   tw_workspace_path(space, "sim/model.cpp")};
    tw_command verilate = {0}, make = {0};
    tw_command_add(space, &verilate, verilator && *verilator ? verilator : "verilator");
    for (int i = 0; i < b->parameters.word_count; i++)
        tw_command_add(space, &verilate, b->parameters.words[i]);
    for (int i = 0; i < COUNT(sources); i++)
        tw_command_add(space, &verilate, sources[i]);
    TW_TRY(run_tool(b, &verilate, "verilator", err));

    tw_command_add(space, &make, "make");
    tw_command_add(space, &make, TEXT("-sC%s/built", space->folder));
    tw_command_add(space, &make, TEXT("-j%ld", sysconf(_SC_NPROCESSORS_ONLN)));
    for (int i = 0; i < COUNT(make_flags); i++)
        tw_command_add(space, &make, make_flags[i]);
    return run_tool(b, &make, "make", err);
}

static const tw_model_api *load_model(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, TW_MODEL_SYMBOL) : NULL;
}

/* Losing the copy only costs time. */
static void keep_copy(const char *from, const char *to)
{
    tw_bytes bytes;
    tw_error ignored;
    if (tw_read_file(from, SIZE_MAX / 2, &bytes, &ignored) != TW_OK)
        return;
    tw_write_file(to, bytes.data, bytes.size, &ignored);
    free(bytes.data);
}

static tw_status find_or_build(rtl_build *b, const tw_hardware *hw,
                               const tw_device_options *options, const tw_model_api **api,
                               tw_error *err)
{
    TW_GUARD(&b->space.arena, err);
    TW_TRY(tw_workspace_open(&b->space, err));
    TW_TRY(read_sources(b, err));
    list_parameters(b, hw, options);

    tw_path cache = tw_user_cache();
    const char *cached = *cache.text ? TEXT("%s/rtl/%s.so", cache.text, key_of(b).text) : NULL;
    if (cached) {
        tw_make_parents(cached);
        b->lock = open(TEXT("%s.lock", cached), O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        if (b->lock >= 0)
            flock(b->lock, LOCK_EX);
        if ((*api = load_model(cached)))
            return TW_OK;
    }
    TW_TRY(compile_model(b, err));
    const char *built = tw_workspace_path(&b->space, "built/model.so");
    if (cached)
        keep_copy(built, cached);
    if ((cached && (*api = load_model(cached))) || (*api = load_model(built)))
        return TW_OK;
    return tw_fail(err, TW_ERROR_TOOLCHAIN, "the RTL's model did not load: %s", dlerror());
}

tw_status tw_rtl_build(const tw_hardware *hw, const tw_device_options *options,
                       const tw_observer *observer, const tw_model_api **api, tw_error *err)
{
    const char *lacking = unbuildable(hw);
    if (lacking)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the RTL cannot have %s", lacking);
    rtl_build b = {.space = {.observer = observer}, .lock = -1};
    tw_status status = find_or_build(&b, hw, options, api, err);
    if (b.lock >= 0)
        close(b.lock);
    tw_workspace_close(&b.space);
    return status;
}
