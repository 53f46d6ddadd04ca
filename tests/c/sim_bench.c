#include "sim_bench.h"

#include "toolchain/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tw_hardware hardware_with(const char *settings)
{
    tw_hardware hw = tw_hardware_default();
    tw_error err;
    char key[48], value[48];
    for (int used; sscanf(settings, " %47[^=]=%47s%n", key, value, &used) == 2; settings += used) {
        if (strcmp(key, "mesh") == 0)
            hw.mesh_side = (int)strtol(value, NULL, 10);
        else
            assert_ok(tw_hardware_configure(&hw, key, value, &err), &err);
    }
    return hw;
}

built build_program(const char *settings, const char *name, const char *source)
{
    tw_hardware hw = hardware_with(settings);
    tw_build_file file = {name, source, strlen(source)};
    tw_build build = {.hardware = &hw, .files = &file, .file_count = 1};
    built made = {0};
    tw_error err;
    assert_ok(tw_toolchain_build(&build, &made.elf, NULL, &err), &err);
    assert_ok(tw_program_load(made.elf.data, made.elf.size, &made.program, &err), &err);
    return made;
}

void free_built(built *program)
{
    tw_program_free(program->program);
    free(program->elf.data);
}

tw_program program_of_words(const uint32_t *words, size_t count, tw_segment *segment)
{
    uint32_t size = 4 * count;
    *segment = (tw_segment){TW_EXT_BASE, size, (const uint8_t *)words, size};
    return (tw_program){.segments = segment,
                        .segment_count = 1,
                        .entry = TW_EXT_BASE,
                        .code_start = TW_EXT_BASE,
                        .code_end = TW_EXT_BASE + size,
                        .code = segment->data};
}

tw_sim *start_bench(const char *settings, const tw_sim_options *options, const tw_program *program)
{
    tw_hardware hw = hardware_with(settings);
    tw_sim *sim;
    tw_error err;
    assert_ok(tw_sim_create(&hw, options, &sim, &err), &err);
    assert_ok(tw_sim_load(sim, program, 0, &err), &err);
    assert_ok(tw_sim_map(sim, BENCH_BUFFER, BENCH_BUFFER_BYTES, &err), &err);
    return sim;
}

tw_status try_call(tw_sim *sim, const tw_program *program, const char *name,
                   const uint32_t arguments[8], tw_error *err)
{
    const tw_symbol *symbol = name ? tw_program_symbol(program, name) : NULL;
    if (name && !symbol)
        fail_msg("no function %s", name);
    TW_TRY(tw_sim_launch(sim, TW_ALL_CORES, symbol ? symbol->address : program->entry, arguments, 8,
                         err));
    return tw_sim_run(sim, NULL, err);
}

uint32_t call(tw_sim *sim, const tw_program *program, const char *name, const uint32_t arguments[8])
{
    tw_error err;
    assert_ok(try_call(sim, program, name, arguments, &err), &err);
    return tw_sim_result(sim, 0);
}

void write_memory(tw_sim *sim, uint32_t address, const void *data, size_t size)
{
    tw_error err;
    assert_ok(tw_sim_write(sim, address, data, size, &err), &err);
}

void read_memory(tw_sim *sim, uint32_t address, void *data, size_t size)
{
    tw_error err;
    assert_ok(tw_sim_read(sim, address, data, size, &err), &err);
}

void fill_randomly(uint64_t *seed, void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = random_between(seed, 0, 255);
}

tw_bytes run_on_file(const char *command, const void *input, size_t size)
{
    char path[] = "/tmp/tilewright-test-XXXXXX", line[512];
    int file = mkstemp(path);
    assert_true(file >= 0 && write(file, input, size) == (ssize_t)size);
    assert_true(chmod(path, 0700) == 0 && close(file) == 0);
    snprintf(line, sizeof line, command, path);
    char *text = NULL, piece[4096];
    size_t length = 0;
    FILE *from = popen(line, "r"), *to = open_memstream(&text, &length);
    for (size_t count; from && to && (count = fread(piece, 1, sizeof piece, from)) > 0;)
        fwrite(piece, 1, count, to);
    int status = from ? pclose(from) : -1;
    unlink(path);
    if (!to || fclose(to) != 0 || status != 0)
        fail_msg("status %d from: %s", status, line);
    return (tw_bytes){(uint8_t *)text, length};
}
