/* Builds a kernel from users' sources: the smaller products first, to be carried by the last. */
#include "runtime/kernel.h"
#include "toolchain/toolchain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const own_flags[] = {"-DTW_NAMED_REGIONS"};
enum { OWN_FLAG_COUNT = sizeof own_flags / sizeof *own_flags };

typedef struct kernel_build {
    tw_arena arena;
    const char *const *arguments;
    int argument_count;
    bool every_product;
    tw_build build;
    tw_bytes smaller[TW_MAX_PRODUCTS - 1];
    tw_build_file files[TW_MAX_PRODUCTS]; /* those programs, and the source that includes them */
    const char *left_out;                 /* a warning, held back until the build has succeeded */
    tw_bytes elf;
} kernel_build;

static tw_status check_source(const char *path, tw_error *err)
{
    if (!tw_is_source_file(path))
        return tw_fail(err, TW_ERROR_INPUT, "%s: a source's name must end in .c, .cpp, .hpp or .S",
                       path);
    if (access(path, R_OK) != 0)
        return tw_fail(err, TW_ERROR_INPUT, "%s: %s", path, strerror(errno));
    return TW_OK;
}

static tw_status gather_flags(kernel_build *k, tw_error *err)
{
    const char **flags = TW_NEW(&k->arena, const char *, OWN_FLAG_COUNT + k->argument_count);
    memcpy(flags, own_flags, sizeof own_flags);
    int sources = 0;
    for (int i = 0; i < k->argument_count; i++) {
        flags[OWN_FLAG_COUNT + i] = k->arguments[i];
        if (*k->arguments[i] != '-') {
            TW_TRY(check_source(k->arguments[i], err));
            sources++;
        }
    }
    k->build.flags = flags;
    k->build.flag_count = OWN_FLAG_COUNT + k->argument_count;
    return sources ? TW_OK : tw_fail(err, TW_ERROR_INPUT, "a kernel needs a source file");
}

/* Sources may insist on a larger mesh, so a product that does not compile is only left out. */
static tw_status build_smaller_products(kernel_build *k, tw_error *err)
{
    tw_observer quiet = k->build.observer ? *k->build.observer : (tw_observer){0};
    quiet.warning = NULL;
    tw_hardware hw = *k->build.hardware;
    tw_build build = k->build;
    build.hardware = &hw;
    build.observer = &quiet;

    const char *source = "";
    int count = 0;
    while ((hw.mesh_side /= 2) >= TW_SMALLEST_PRODUCT_SIDE) {
        const char *product = tw_hardware_product(&hw);
        tw_bytes *elf = &k->smaller[count];
        tw_status status = tw_toolchain_build(&build, elf, NULL, err);
        if (status == TW_ERROR_TOOLCHAIN) {
            k->left_out = tw_arena_printf(&k->arena, "the kernel will not run on %s or below: %s",
                                          product, err->message);
            break;
        }
        TW_TRY(status);
        const char *name = tw_arena_printf(&k->arena, "tilewright/%s.elf", product);
        k->files[count++] = (tw_build_file){name, elf->data, elf->size};
        source = tw_arena_printf(&k->arena,
                                 "%s.section \"" TW_PRODUCT_SECTION_PREFIX "%s\", \"\", @progbits\n"
                                 ".balign 16\n.incbin \"%s\"\n",
                                 source, product, name);
    }
    k->files[count++] = (tw_build_file){"tilewright/products.S", source, strlen(source)};
    k->build.files = k->files;
    k->build.file_count = count;
    return TW_OK;
}

static tw_status build_all(kernel_build *k, tw_error *err)
{
    TW_GUARD(&k->arena, err);
    TW_TRY(tw_hardware_validate(k->build.hardware, err));
    TW_TRY(gather_flags(k, err));
    if (k->every_product)
        TW_TRY(build_smaller_products(k, err));
    TW_TRY(tw_toolchain_build(&k->build, &k->elf, NULL, err));
    if (k->left_out)
        tw_warn(k->build.observer, "%s", k->left_out);
    return TW_OK;
}

tw_status tw_kernel_build(const char *const *arguments, int count, const tw_hardware *hw,
                          bool every_product, const tw_observer *observer, tw_kernel **out,
                          tw_error *err)
{
    kernel_build k = {.arguments = arguments,
                      .argument_count = count,
                      .every_product = every_product,
                      .build = {.hardware = hw, .observer = observer}};
    tw_status status = build_all(&k, err);
    for (int i = 0; i < TW_MAX_PRODUCTS - 1; i++)
        free(k.smaller[i].data);
    tw_arena_free(&k.arena);
    TW_TRY(status);

    tw_kernel *kernel;
    TW_TRY(tw_kernel_from_bytes(k.elf, &kernel, err));
    status = tw_program_fits(kernel->programs[0], hw, err);
    if (status != TW_OK) {
        tw_kernel_free(kernel);
        return status;
    }
    *out = kernel;
    return TW_OK;
}
