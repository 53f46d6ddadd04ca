/*
 * Runs random programs on the simulator and on the RTL. Every register must take the same values in
 * the same order, and the memories must end the same. Prints each program's cycles on both.
 *
 *     lockstep FIRST_SEED COUNT [KEY=VALUE]...     a key of the hardware, or a device option
 */
#include "machine/disassemble.h"
#include "random_program.h"
#include "runtime/rtl_engine.h"
#include "sim/machine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* x0 to x31, and then v0 to v31. */
enum { FIRST_VECTOR = 32, REGISTERS = 64, MOST_PES = 1024, MOST_CHANGES = 1 << 14 };
enum { SHOWN_WORDS = 24 };

typedef struct change {
    uint64_t hash;
    uint32_t pc;
} change;

/* What one register took in the simulator, and how far the RTL has followed. */
typedef struct history {
    change changes[MOST_CHANGES];
    int count, followed;
    uint64_t in_sim, in_rtl;
} history;

typedef struct lockstep {
    tw_hardware hw;
    tw_device_options options;
    tw_sim *sim;
    void *rtl;
    uint64_t seed;
    uint32_t plane_bytes, words[MOST_PROGRAM_WORDS];
    history histories[REGISTERS];
    uint8_t earlier_predicates[32][MOST_PES / 8];
    bool is_following;
} lockstep;

static noreturn TW_PRINTF(2) void stop(const lockstep *l, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "seed %" PRIu64 ": ", l->seed);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

#define MUST(l, call)                   \
    do {                                \
        tw_error err;                   \
        if ((call) != TW_OK)            \
            stop(l, "%s", err.message); \
    } while (0)

static uint64_t hash_of(const void *data, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size / 4; i++)
        hash = (hash << 7 | hash >> 57) * 0x9e3779b97f4a7c15u + ((const uint32_t *)data)[i];
    return hash;
}

static uint64_t simulated_value(const lockstep *l, int number)
{
    const tw_core *core = l->sim->cores;
    return number < FIRST_VECTOR
               ? core->x[number]
               : hash_of(core->v + (number - FIRST_VECTOR) * l->plane_bytes, l->plane_bytes);
}

static void record(void *context, int core, uint32_t pc)
{
    lockstep *l = context;
    (void)core;
    for (int number = 0; l->is_following && number < REGISTERS; number++) {
        history *h = &l->histories[number];
        uint64_t value = simulated_value(l, number);
        if (value != h->in_sim)
            h->changes[h->count++] = (change){h->in_sim = value, pc};
    }
}

static noreturn void differ(const lockstep *l, int number)
{
    const history *h = &l->histories[number];
    int last = h->followed < h->count ? (int)(h->changes[h->followed].pc - TW_EXT_BASE) / 4 : -1;
    for (int i = last < SHOWN_WORDS ? 0 : last - SHOWN_WORDS; i <= last; i++) {
        char text[TW_DISASSEMBLY_BYTES];
        tw_disassemble(l->words[i], TW_EXT_BASE + 4 * i, text);
        fprintf(stderr, "%x  %s\n", TW_EXT_BASE + 4 * i, text);
    }
    stop(l, "%c%d differs %s", number < FIRST_VECTOR ? 'x' : 'v', number % 32,
         last < 0 ? "after its last write" : "at the last of these instructions");
}

static void expect(lockstep *l, int number, uint64_t value)
{
    history *h = &l->histories[number];
    if (value == h->in_rtl)
        return;
    if (h->followed == h->count || h->changes[h->followed].hash != value)
        differ(l, number);
    h->followed++;
    h->in_rtl = value;
}

static void follow(void *context, const tw_model_api *api, const tw_model *model,
                   const tw_model_cycle *cycle)
{
    lockstep *l = context;
    size_t mask_bytes = l->plane_bytes / 32;
    for (int i = 0; l->is_following && i < 2; i++)
        if (cycle->writes[i].is_valid)
            expect(l, cycle->writes[i].number, cycle->writes[i].value);
    for (int number = 0; number < 32; number++) {
        if (l->is_following && (cycle->words | cycle->predicates) >> number & 1) {
            uint32_t words[MOST_PES];
            memcpy(words, api->peek_words(model, number), l->plane_bytes);
            if (cycle->predicates >> number & 1)
                memcpy(words, l->earlier_predicates[number], mask_bytes);
            expect(l, FIRST_VECTOR + number, hash_of(words, l->plane_bytes));
        }
        memcpy(l->earlier_predicates[number], api->peek_predicates(model, number), mask_bytes);
    }
}

static const uint32_t memories[] = {EXTERNAL_DATA, TW_L2_BASE, TW_LRM_BASE};

static void fill_memories(lockstep *l)
{
    uint32_t bytes = data_bytes(&l->hw), *noise = malloc(bytes);
    uint64_t seed = l->seed;
    for (int i = 0; noise && i < 3; i++) {
        for (uint32_t word = 0; word < bytes / 4; word++)
            noise[word] = word % 16 == 15 ? 0x80000000u : next_random(&seed);
        MUST(l, tw_sim_write(l->sim, memories[i], noise, bytes, &err));
        MUST(l, tw_rtl_engine.write(l->rtl, memories[i], noise, bytes, &err));
    }
    free(noise);
}

static void compare_memories(lockstep *l)
{
    uint32_t bytes = data_bytes(&l->hw);
    uint8_t *simulated = malloc(2 * (size_t)bytes), *real = simulated + bytes;
    for (int i = 0; simulated && i < 3; i++) {
        MUST(l, tw_sim_read(l->sim, memories[i], simulated, bytes, &err));
        MUST(l, tw_rtl_engine.read(l->rtl, memories[i], real, bytes, &err));
        for (uint32_t at = 0; at < bytes; at++)
            if (simulated[at] != real[at])
                stop(l, "memory differs at 0x%08x", memories[i] + at);
    }
    free(simulated);
}

static void run_both(lockstep *l, int count)
{
    static tw_segment segment;
    static tw_program program;
    const uint8_t *code = (const uint8_t *)l->words;
    segment = (tw_segment){TW_EXT_BASE, sizeof l->words, code, sizeof l->words};
    program = (tw_program){.segments = &segment,
                           .segment_count = 1,
                           .code_start = TW_EXT_BASE,
                           .code_end = TW_EXT_BASE + 4 * count,
                           .code = code};
    MUST(l, tw_sim_load(l->sim, &program, 0, &err));
    MUST(l, tw_sim_launch(l->sim, 0, TW_EXT_BASE, NULL, 0, &err));
    for (int number = 0; number < REGISTERS; number++) {
        history *h = &l->histories[number];
        h->count = h->followed = 0;
        h->in_sim = h->in_rtl = simulated_value(l, number);
    }
    MUST(l, tw_sim_run(l->sim, NULL, &err));

    tw_run_end end;
    MUST(l, tw_rtl_engine.load(l->rtl, &program, 0, &err));
    MUST(l, tw_rtl_engine.launch(l->rtl, 0, TW_EXT_BASE, NULL, 0, &err));
    MUST(l, tw_rtl_engine.run(l->rtl, UINT64_MAX, &end, NULL, &err));
    for (int number = 0; number < REGISTERS; number++)
        if (l->histories[number].followed != l->histories[number].count)
            differ(l, number);
}

static void open_both(lockstep *l, char **settings, int count)
{
    enum { CYCLE_LIMIT = 4000000 };
    l->hw = tw_hardware_default();
    tw_device_options_init(&l->options);
    l->options.cycle_limit = CYCLE_LIMIT;
    for (int i = 0; i < count; i++) {
        char *value = strchr(settings[i], '=');
        if (!value)
            stop(l, "'%s' is not KEY=VALUE", settings[i]);
        *value++ = 0;
        tw_error ignored;
        if (strcmp(settings[i], "mesh") == 0)
            l->hw.mesh_side = (int)strtol(value, NULL, 10);
        else if (tw_hardware_configure(&l->hw, settings[i], value, &ignored) != TW_OK)
            MUST(l, tw_device_options_set(&l->options, settings[i], value, &err));
    }
    l->plane_bytes = 4 * tw_hardware_pes(&l->hw);
    tw_sim_options options = {.profile_pcs = true, .on_instruction = record, .context = l};
    MUST(l, tw_sim_create(&l->hw, &options, &l->sim, &err));
    MUST(l, tw_rtl_engine.open(&(tw_engine_setup){.hardware = &l->hw, .options = &l->options},
                               &l->rtl, &err));
    tw_rtl_watch(l->rtl, follow, l);
    MUST(l, tw_sim_map(l->sim, EXTERNAL_DATA, data_bytes(&l->hw), &err));
    MUST(l, tw_rtl_engine.map(l->rtl, EXTERNAL_DATA, data_bytes(&l->hw), &err));
}

int main(int argc, char **argv)
{
    static lockstep l;
    if (argc < 3) {
        fputs("usage: lockstep FIRST_SEED COUNT [KEY=VALUE]...\n", stderr);
        return 2;
    }
    l.seed = strtoull(argv[1], NULL, 10);
    uint64_t end = l.seed + strtoull(argv[2], NULL, 10);
    open_both(&l, argv + 3, argc - 3);
    fill_memories(&l);
    run_both(&l, write_clearing_program(&l.hw, l.words));
    for (l.is_following = true; l.seed < end; l.seed++) {
        fill_memories(&l);
        run_both(&l, write_random_program(&l.hw, l.seed, l.words));
        compare_memories(&l);
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", l.seed, tw_sim_cycles(l.sim),
               tw_rtl_engine.cycles(l.rtl));
    }
    tw_rtl_engine.close(l.rtl);
    tw_sim_free(l.sim);
    return 0;
}
