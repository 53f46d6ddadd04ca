/*
 * Every source is compiled by a clang of its own, and lld joins the objects. A file of the support
 * library (device/lib) is compiled only after a link has shown that the program needs it.
 */
#include "toolchain/toolchain.h"

#include "toolchain/find.h"
#include "toolchain/floating_point.h"

#include <stdlib.h>
#include <string.h>
#include <tilewright/isa.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const char *const fixed_flags[] = {
    "--target=riscv32-unknown-elf", "-mabi=ilp32", "-mrvv-vector-bits=zvl", "-O2", "-ffreestanding",
    "-nostdlibinc", "-msmall-data-limit=0", "-fno-stack-protector", "-fno-crash-diagnostics",
    "-fdebug-compilation-dir=.",
    /* A table would sit in external memory, a hundred cycles away. */
    "-fno-jump-tables",
    /* Packing a few scalars into a vector crosses PEs, which costs more than it saves. */
    "-fno-slp-vectorize",
    /* For gdb's backtraces through code that has no other debug information. */
    "-fforce-dwarf-frame"};

/* Debug information gives faults and profiles their lines, and entry points their parameters. */
static const char *const hand_written_flags[] = {"-gdwarf-4", "-DTW_HAND_WRITTEN"};

/* Nothing runs before an entry point or after it, so no global may need that. */
static const char *const cpp_flags[] = {"-xc++",
                                        "-std=gnu++20",
                                        "-nostdinc++",
                                        "-fno-exceptions",
                                        "-fno-rtti",
                                        "-fno-threadsafe-statics",
                                        "-fno-c++-static-destructors",
                                        "-Werror=global-constructors",
                                        "-Wno-pragma-once-outside-header"};

/*
 * Variables in L2 get addresses and nothing else: no segment loads them. The names of profile
 * regions are not loaded either, and are known by their offsets.
 */
#define LINKER_SCRIPT                                                                             \
    "PHDRS { code PT_LOAD FLAGS(5); constants PT_LOAD FLAGS(4); data PT_LOAD FLAGS(6); }\n"       \
    "SECTIONS {\n"                                                                                \
    "  .l2 %#x (NOLOAD) : { *(.l2 .bss.l2) } :NONE\n"                                             \
    "  .text %#x : ALIGN(64) { *(.text .text.*) } :code\n"                                        \
    "  .rodata : ALIGN(64) { *(.rodata .rodata.* .srodata .srodata.*) } :constants\n"             \
    "  .data : ALIGN(64) { *(.data .data.* .sdata .sdata.*) } :data\n"                            \
    "  .bss : ALIGN(64) { *(.bss .bss.* .sbss .sbss.* COMMON) } :data\n"                          \
    "  .regions 0 (INFO) : { *(.regions) }\n"                                                     \
    "  .init_array : { *(.init_array .init_array.*) } :data\n"                                    \
    "  /DISCARD/ : { *(.comment .eh_frame .note.*) }\n"                                           \
    "}\n"                                                                                         \
    "ASSERT(SIZEOF(.init_array) == 0, \"a global variable needs a constructor, and nothing runs " \
    "before an entry point: make it constexpr, or a local variable\")\n"                          \
    "PROVIDE(_start = ADDR(.text)); ENTRY(_start)\n"

static const char metadata_source[] = ".section " TW_MANIFEST_SECTION ", \"\", @progbits\n"
                                      ".incbin \"tilewright/metadata.json\"\n";

typedef struct builder {
    const tw_build *build;
    tw_bytes *elf, *assembly;
    tw_workspace space;
    tw_tools tools;
    tw_command compile; /* what all compilations start with */
    tw_command *steps;  /* those that have yet to run */
    int step_count;
    tw_command objects, listings; /* lists of paths */
    tw_command
        *inquiries; /* which would give the assembly of users' sources, to explain a failure */
    int inquiry_count;
} builder;

#define TEXT(b, ...) tw_arena_printf(&(b)->space.arena, __VA_ARGS__)

static void add(builder *b, tw_command *command, const char *word)
{
    tw_command_add(&b->space, command, word);
}

static bool ends_in(const char *name, const char *extension)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, extension) == 0;
}

bool tw_is_cpp_file(const char *name)
{
    static const char *const extensions[] = {".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx"};
    for (int i = 0; i < COUNT(extensions); i++)
        if (ends_in(name, extensions[i]))
            return true;
    return false;
}

bool tw_is_source_file(const char *name)
{
    return *name != '-' && (ends_in(name, ".c") || ends_in(name, ".S") || tw_is_cpp_file(name));
}

static tw_status write_text(builder *b, const char *name, const char *text, tw_error *err)
{
    return tw_workspace_write(&b->space, name, text, strlen(text), err);
}

static tw_status write_metadata(builder *b, tw_error *err)
{
    const char *path = tw_workspace_path(&b->space, "tilewright/metadata.json");
    tw_manifest manifest = b->build->manifest;
    manifest.tilewright = TW_VERSION;
    manifest.toolchain = TEXT(b, "clang %s", b->tools.version);
    manifest.hardware = *b->build->hardware;
    json_t *json = tw_manifest_to_json(&manifest);
    bool written = json && json_dump_file(json, path, JSON_COMPACT) == 0;
    json_decref(json);
    return written ? TW_OK : tw_fail(err, TW_ERROR_IO, "cannot write %s", path);
}

static tw_status write_files(builder *b, const tw_build_file *files, int count, tw_error *err)
{
    for (int i = 0; i < count; i++)
        TW_TRY(tw_workspace_write(&b->space, files[i].name, files[i].data, files[i].size, err));
    return TW_OK;
}

static void prepare_compile_command(builder *b)
{
    const tw_hardware *hw = b->build->hardware;
    tw_command *c = &b->compile;
    *c = tw_command_copy(&b->space, &b->tools.clang);
    for (int i = 0; i < COUNT(fixed_flags); i++)
        add(b, c, fixed_flags[i]);
    add(b, c, TEXT(b, "-march=rv32im_zve32x_zvl%db", 32 * tw_hardware_pes(hw)));
    add(b, c, TEXT(b, "-DTW_MESH_SIDE=%d", hw->mesh_side));
    add(b, c, TEXT(b, "-DTW_LRM_PLANES=%d", (int)(hw->lrm_bytes / 4)));
    add(b, c, TEXT(b, "-I%s", b->space.folder));
    add(b, c, TEXT(b, "-I%s/libc", b->space.folder));
    add(b, c, TEXT(b, "-ffile-prefix-map=%s/=", b->space.folder));
}

/* Queues a compilation of `source`, and puts the path of its result in `results`. */
static void queue(builder *b, const tw_command *compile, const char *source, tw_command *results)
{
    bool is_listing = results == &b->listings;
    const char *result =
        TEXT(b, "%s/%d.%s", b->space.folder, results->word_count, is_listing ? "s" : "o");
    tw_command step = tw_command_copy(&b->space, compile);
    if (is_listing) {
        add(b, &step, "-fno-integrated-as"); /* leaves .incbin as a line, not as its data */
        add(b, &step, "-w");
    }
    add(b, &step, is_listing ? "-S" : "-c");
    add(b, &step, source);
    add(b, &step, "-o");
    add(b, &step, result);
    add(b, results, result);
    *TW_PUSH(&b->space.arena, b->steps, b->step_count) = step;
}

/* With sources in both languages, a -std option is for those that it fits. */
static bool is_flag_for(const char *flag, bool is_cpp)
{
    if (strncmp(flag, "-std=", strlen("-std=")) == 0)
        return is_cpp == (strstr(flag, "++") != NULL);
    return !tw_is_source_file(flag);
}

static void queue_source(builder *b, const char *source, bool is_hand_written)
{
    const tw_build *build = b->build;
    bool is_cpp = tw_is_cpp_file(source);
    tw_command compile = tw_command_copy(&b->space, &b->compile);
    for (int i = 0; is_hand_written && i < COUNT(hand_written_flags); i++)
        add(b, &compile, hand_written_flags[i]);
    /* Our own code comes in the order that its registers were counted in. */
    if (!is_hand_written && ends_in(source, ".c")) {
        add(b, &compile, "-mllvm");
        add(b, &compile, "-enable-misched=false");
    }
    for (int i = 0; is_cpp && i < COUNT(cpp_flags); i++)
        add(b, &compile, cpp_flags[i]);
    for (int i = 0; i < build->flag_count; i++)
        if (is_flag_for(build->flags[i], is_cpp))
            add(b, &compile, build->flags[i]);
    queue(b, &compile, source, &b->objects);
    if (ends_in(source, ".S"))
        return;
    if (b->assembly)
        queue(b, &compile, source, &b->listings);
    if (is_hand_written) {
        const char *words[] = {"-S", "-fverbose-asm", source, "-o",
                               tw_workspace_path(&b->space, "tilewright/inquiry.s")};
        for (int i = 0; i < COUNT(words); i++)
            add(b, &compile, words[i]);
        *TW_PUSH(&b->space.arena, b->inquiries, b->inquiry_count) = compile;
    }
}

static void queue_program(builder *b)
{
    const tw_build *build = b->build;
    for (int i = 0; i < build->file_count; i++) {
        const char *name = build->files[i].name;
        if (tw_is_source_file(name))
            queue_source(b, tw_workspace_path(&b->space, name),
                         strncmp(name, TW_CALLS_FILE, strlen(TW_CALLS_FILE)) == 0);
    }
    for (int i = 0; i < build->flag_count; i++)
        if (tw_is_source_file(build->flags[i]))
            queue_source(b, build->flags[i], true);
    queue(b, &b->compile, tw_workspace_path(&b->space, "tilewright/metadata.S"), &b->objects);
}

/* Whether a source has a function of the name of any symbol that the linker missed. */
static bool has_missing_symbol(builder *b, const char *source, const char *linker_output)
{
    static const char marker[] = "undefined symbol: ";
    for (const char *name = linker_output; (name = strstr(name, marker));) {
        name += strlen(marker);
        int length = (int)strcspn(name, "\n");
        if (strstr(source, TEXT(b, "%.*s(", length, name)) ||
            strstr(source, TEXT(b, "(%.*s)(", length, name)))
            return true;
    }
    return false;
}

/* Hidden symbols end up local, so the library's functions are not taken for entry points. */
static void queue_support(builder *b, const char *linker_output, bool *is_built)
{
    tw_command compile = tw_command_copy(&b->space, &b->compile);
    add(b, &compile, "-fvisibility=hidden");
    for (int i = 0; i < tw_device_file_count; i++) {
        const tw_build_file *file = &tw_device_files[i];
        if (!is_built[i] && tw_is_source_file(file->name) &&
            has_missing_symbol(b, file->data, linker_output)) {
            is_built[i] = true;
            queue(b, &compile, tw_workspace_path(&b->space, file->name), &b->objects);
        }
    }
}

static tw_status run_queued(builder *b, tw_error *err)
{
    TW_TRY(tw_workspace_run(&b->space, b->steps, b->step_count, err));
    for (int i = 0; i < b->step_count; i++) {
        if (b->steps[i].failed)
            return tw_fail(err, TW_ERROR_TOOLCHAIN, "clang failed:\n%s", b->steps[i].output);
        if (*b->steps[i].output)
            tw_warn(b->build->observer, "%s", b->steps[i].output);
    }
    b->steps = NULL;
    b->step_count = 0;
    return TW_OK;
}

static void add_for_lld(builder *b, tw_command *link, const char *word)
{
    if (b->tools.links_by_driver)
        add(b, link, "-Xlinker");
    add(b, link, word);
}

static tw_status run_linker(builder *b, tw_command *link, tw_error *err)
{
    *link = tw_command_copy(&b->space, &b->tools.linker);
    add_for_lld(b, link, TEXT(b, "--script=%s/tilewright/program.ld", b->space.folder));
    add_for_lld(b, link, "--nmagic");
    add_for_lld(b, link, "--discard-locals");
    for (int i = 0; i < b->objects.word_count; i++)
        add_for_lld(b, link, b->objects.words[i]);
    add(b, link, "-o");
    add(b, link, tw_workspace_path(&b->space, "tilewright/program.elf"));
    return tw_workspace_run(&b->space, link, 1, err);
}

static tw_status refuse_floating_point(builder *b, tw_error *err)
{
    const char *place = NULL;
    for (int i = 0; !place && i < b->inquiry_count; i++) {
        tw_command *inquiry = &b->inquiries[i];
        char *assembly;
        TW_TRY(tw_workspace_run(&b->space, inquiry, 1, err));
        TW_TRY(tw_workspace_read_text(&b->space, inquiry->words[inquiry->word_count - 1], &assembly,
                                      err));
        place = tw_find_floating_point(&b->space.arena, assembly);
    }
    tw_error_set(err, TW_ERROR_TOOLCHAIN,
                 "the code computes with float or double, and the processor has no floating "
                 "point: use integers or <tilewright/fixed.h>");
    return place ? tw_error_wrap(err, "%s", place) : TW_ERROR_TOOLCHAIN;
}

static tw_status link_program(builder *b, tw_error *err)
{
    bool *is_built = TW_NEW(&b->space.arena, bool, tw_device_file_count);
    for (;;) {
        tw_command link;
        TW_TRY(run_linker(b, &link, err));
        if (!link.failed)
            return TW_OK;
        if (tw_misses_floating_point(link.output))
            return refuse_floating_point(b, err);
        queue_support(b, link.output, is_built);
        if (b->step_count == 0)
            return tw_fail(err, TW_ERROR_TOOLCHAIN, "lld failed:\n%s", link.output);
        TW_TRY(run_queued(b, err));
    }
}

static tw_status collect(builder *b, tw_error *err)
{
    const char *listing = "";
    for (int i = 0; i < b->listings.word_count; i++) {
        char *text;
        TW_TRY(tw_workspace_read_text(&b->space, b->listings.words[i], &text, err));
        listing = TEXT(b, "%s%s", listing, text);
    }
    TW_TRY(tw_read_file(tw_workspace_path(&b->space, "tilewright/program.elf"), TW_L2_BASE, b->elf,
                        err));
    if (!b->assembly)
        return TW_OK;
    *b->assembly = (tw_bytes){(uint8_t *)strdup(listing), strlen(listing)};
    if (b->assembly->data)
        return TW_OK;
    free(b->elf->data);
    *b->elf = *b->assembly = (tw_bytes){0};
    return tw_out_of_memory(err);
}

static tw_status build_program(builder *b, tw_error *err)
{
    TW_GUARD(&b->space.arena, err);
    TW_TRY(tw_workspace_open(&b->space, err));
    TW_TRY(tw_tools_find(&b->space, &b->tools, err));
    TW_TRY(write_files(b, tw_device_files, tw_device_file_count, err));
    TW_TRY(write_files(b, b->build->files, b->build->file_count, err));
    TW_TRY(write_text(b, "tilewright/program.ld", TEXT(b, LINKER_SCRIPT, TW_L2_BASE, TW_EXT_BASE),
                      err));
    TW_TRY(write_text(b, "tilewright/metadata.S", metadata_source, err));
    TW_TRY(write_metadata(b, err));
    prepare_compile_command(b);
    queue_program(b);
    TW_TRY(run_queued(b, err));
    TW_TRY(link_program(b, err));
    return collect(b, err);
}

tw_status tw_toolchain_build(const tw_build *build, tw_bytes *elf, tw_bytes *assembly,
                             tw_error *err)
{
    builder b = {
        .build = build, .elf = elf, .assembly = assembly, .space.observer = build->observer};
    tw_status status = build_program(&b, err);
    tw_workspace_close(&b.space);
    return status;
}
