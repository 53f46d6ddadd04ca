/* The mesh's custom instructions and look-ups in LRM, against their definitions. */
#include "sim_bench.h"

#include <stdio.h>
#include <string.h>

/* Each function takes eight registers from planes 0 to 7, changes them, and puts them back. */
static const char source[] =
    "#include <tilewright/dma.h>\n"
    "#include <tilewright/bytes.h>\n"
    "#define FUNCTION(name, instruction) void name(int a, int b, int c, int *csrs) {\\\n"
    "  tw_set_groups(csrs[0], csrs[1]); tw_set_weight_strides(csrs[2], csrs[3]);\\\n"
    "  tw_set_taps(csrs[4]);\\\n"
    "  __asm__ volatile(\"vl8re32.v v8, (%3)\\n\" instruction \"\\nvs8r.v v8, (%3)\"\\\n"
    "    :: \"r\"(a), \"r\"(b), \"r\"(c), \"r\"(tw_plane(0)) : \"memory\"); }\n"
    "FUNCTION(mac, \".insn r4 0x0b, 0, 0, v8, %0, %1, %2\")\n"
    "FUNCTION(load3, \".insn r 0x2b, 0, 2, v8, %0, %1\")\n"
    "FUNCTION(shift, \".insn r 0x2b, 2, 0, v8, v9, %0\")\n"
    "FUNCTION(shift_in_place, \".insn r 0x2b, 2, 0, v8, v8, %0\")\n"
    "FUNCTION(look_up, \"vsetvli x0, %1, e32, m2, tu, mu\\nvluxei32.v v8, (%0), v8\")\n"
    "#define BYTES(type) void bytes_##type(void) {\\\n"
    "  tw_vec2 words = tw_narrow_##type(tw_load8(tw_plane(0)));\\\n"
    "  tw_vec larger = tw_max_##type(TW_PART(words, 0), TW_PART(words, 1));\\\n"
    "  tw_store2(tw_plane(0), words); tw_store4(tw_plane(4), tw_widen_##type(larger)); }\n"
    "BYTES(u8) BYTES(i8)\n"
    "void table(const int32_t *plane, int entries)\n"
    "{ tw_store4(tw_plane(0), tw_table(plane, tw_load4(tw_plane(0)), entries)); }\n"
    "void copy(void *to, void *from, int bytes) { tw_copy(to, from, bytes); }\n";

enum {
    PLANES = 48,
    MOST_PES = 1024,
    MOST_CELLS = 36 * 36,
    L2_BYTES = 1 << 19,
    CSRS = 1 << 19,
    STAGE = 1 << 20
};

typedef struct bench {
    uint64_t seed;
    int side, pes;
    built program;
    tw_sim *sim;
    uint32_t cells[PLANES * MOST_CELLS]; /* the halo's layout */
    uint8_t l2[L2_BYTES];
    uint32_t registers[8 * MOST_PES];
    struct {
        int groups, rows, step, group_stride, taps;
    } csrs;
} bench;

static bench b;

static int pick(int low, int high)
{
    return (int)random_between(&b.seed, low, high);
}

static uint32_t plane_address(int plane)
{
    return TW_LRM_BASE + 4 * b.pes * plane;
}

static uint32_t *cell(int plane, int y, int x)
{
    return &b.cells[(plane * (b.side + 4) + y + 2) * (b.side + 4) + x + 2];
}

static void next_trial(void)
{
    b.csrs.rows = pick(0, 1) ? b.side : pick(1, b.side);
    b.csrs.groups = pick(1, b.side / b.csrs.rows);
    b.csrs.step = pick(0, 1) ? 32 : pick(-40, 40);
    b.csrs.group_stride = pick(0, 3) ? pick(-4000, 4000) : 0;
    b.csrs.taps = 0;
    fill_randomly(&b.seed, b.registers, 32 * b.pes);
}

/* Call this before the model changes the registers. */
static void run(const char *function, uint32_t x, uint32_t y, uint32_t z)
{
    write_memory(b.sim, TW_LRM_BASE, b.registers, 32 * b.pes);
    write_memory(b.sim, TW_L2_BASE + CSRS, &b.csrs, sizeof b.csrs);
    CALL(b.sim, b.program.program, function, x, y, z, TW_L2_BASE + CSRS);
}

static void expect_registers(void)
{
    static uint32_t found[8 * MOST_PES];
    read_memory(b.sim, TW_LRM_BASE, found, 32 * b.pes);
    assert_true(memcmp(found, b.registers, 32 * b.pes) == 0);
}

static int number(uint32_t bits, int width, bool is_signed)
{
    int value = (int)(bits & ((1 << width) - 1));
    return is_signed && value >> (width - 1) ? value - (1 << width) : value;
}

static void check_mac(void)
{
    int height = 1, width = 1, dy = 0, dx = 0;
    if (pick(0, 2) == 0) {
        bool is_one_row = pick(0, 1);
        dy = is_one_row ? 0 : pick(-2, 2);
        dx = pick(-2, 2);
        height = is_one_row ? 1 : pick(1, 3 - dy);
        width = pick(1, 3 - dx);
        b.csrs.taps = (int)TW_TAPS(height, width, dy, dx);
    }
    int words = pick(0, height > 1 ? 8 : PLANES - 8), plane = pick(8, PLANES - words);
    int accumulators = pick(0, 1) ? 8 : pick(1, 8), start = L2_BYTES / 2 + pick(0, 99);
    uint32_t flags = pick(0, 7) << 20;
    run("mac", plane_address(plane), TW_L2_BASE + start, TW_MAC_SHAPE(words, accumulators, flags));

    int bits = flags & TW_MAC_4BIT_WEIGHTS ? 4 : 8, taps = height * width;
    for (int pe = 0; pe < b.csrs.groups * b.csrs.rows * b.side; pe++) {
        int y = pe / b.side, x = pe % b.side;
        for (int i = 0; i < words * taps; i++) {
            uint32_t word = *cell(plane + i / taps, y + dy + i % taps / width, x + dx + i % width);
            int at = start + y / b.csrs.rows * b.csrs.group_stride + i * b.csrs.step;
            for (int k = 0; k < 4 * accumulators; k++)
                b.registers[k / 4 * b.pes + pe] +=
                    number(word >> k % 4 * 8, 8, flags & TW_MAC_SIGNED_DATA) *
                    number(b.l2[at + k * bits / 8] >> k * bits % 8, bits,
                           flags & TW_MAC_SIGNED_WEIGHTS);
        }
    }
    assert_int_equal(tw_sim_counters(b.sim, 0).events[TW_EVENT_MAC],
                     b.csrs.groups * b.csrs.rows * b.side * words * taps * 4 * accumulators);
}

static void check_group_load(void)
{
    int start = L2_BYTES / 2 + pick(0, 99), stride = b.csrs.group_stride;
    run("load3", TW_L2_BASE + start, stride, 0);
    for (int pe = 0; pe < b.csrs.groups * b.csrs.rows * b.side; pe++)
        for (int j = 0; j < 3; j++)
            memcpy(&b.registers[j * b.pes + pe],
                   &b.l2[start + pe / b.side / b.csrs.rows * stride + 4 * j], 4);
}

static void check_shift(void)
{
    int dy = pick(-b.side, b.side), dx = pick(-b.side, b.side), in_place = pick(0, 1);
    run(in_place ? "shift_in_place" : "shift", TW_OFFSET(dy, dx), 0, 0);
    uint32_t old[MOST_PES];
    memcpy(old, b.registers + (in_place ? 0 : b.pes), 4 * b.pes);
    for (int pe = 0; pe < b.pes; pe++) {
        int y = pe / b.side + dy, x = pe % b.side + dx;
        if (y >= 0 && y < b.side && x >= 0 && x < b.side)
            b.registers[pe] = old[y * b.side + x];
    }
}

/* Makes some rows of each plane alike, as a table's are, by the host's writes or by DMA. */
static void spread_table(void)
{
    int rows = pick(0, 1) ? b.side : pick(0, b.side), by_dma = pick(0, 1);
    for (int plane = pick(8, PLANES); plane < PLANES; plane++) {
        uint32_t words[MOST_PES], word = pick(0, INT32_MAX);
        for (int pe = 0; pe < b.pes; pe++)
            *cell(plane, pe / b.side, pe % b.side) = words[pe] = word + (pe >= rows * b.side) * pe;
        write_memory(b.sim, by_dma ? TW_L2_BASE + STAGE : plane_address(plane), words, 4 * b.pes);
        if (by_dma)
            CALL(b.sim, b.program.program, "copy", plane_address(plane), TW_L2_BASE + STAGE,
                 4 * b.pes);
    }
}

static void check_look_up(void)
{
    spread_table();
    int first = pick(8, PLANES - 1);
    int count = pick(0, 2 * b.pes), stray = pick(0, 1) ? pick(0, count) : -1;
    for (int i = 0; i < count; i++)
        b.registers[i] = 4 * ((pick(first, PLANES - 1) - 20) * b.pes + (i + (i == stray)) % b.pes);
    run("look_up", plane_address(20), count, 0);
    for (int i = 0; i < count; i++) {
        int word = 20 * b.pes + (int32_t)b.registers[i] / 4;
        b.registers[i] = *cell(word / b.pes, word % b.pes / b.side, word % b.side);
    }
}

static int clamp(int value, int low, int high)
{
    return value < low ? low : value > high ? high : value;
}

static void check_bytes(void)
{
    bool is_signed = pick(0, 1);
    int low = is_signed ? -128 : 0;
    for (int i = 0; i < 8 * b.pes; i++)
        b.registers[i] = pick(0, 3) ? pick(-300, 300) : (int32_t)b.registers[i];
    run(is_signed ? "bytes_i8" : "bytes_u8", 0, 0, 0);
    for (int pe = 0; pe < b.pes; pe++) {
        uint32_t words[2] = {0};
        for (int byte = 0; byte < 4; byte++) {
            uint32_t *upper = &b.registers[(4 + byte) * b.pes + pe];
            int first = clamp((int32_t)b.registers[byte * b.pes + pe], low, low + 255);
            int second = clamp((int32_t)*upper, low, low + 255);
            words[0] |= ((uint32_t)first & 0xff) << 8 * byte;
            words[1] |= ((uint32_t)second & 0xff) << 8 * byte;
            *upper = first > second ? first : second;
        }
        b.registers[pe] = words[0];
        b.registers[b.pes + pe] = words[1];
    }
}

static void check_table(void)
{
    spread_table();
    int first = pick(8, PLANES - 1), entries = pick(1, PLANES - first);
    for (int i = 0; i < 4 * b.pes; i++)
        b.registers[i] = pick(0, 3) ? pick(-3, entries + 3) : (int32_t)b.registers[i];
    run("table", plane_address(first), entries, 0);
    for (int i = 0; i < 4 * b.pes; i++)
        b.registers[i] = *cell(first + clamp((int32_t)b.registers[i], 0, entries - 1),
                               i % b.pes / b.side, i % b.side);
}

static void fill_mesh_alone(void)
{
    memset(b.cells, 0, sizeof b.cells);
    for (int plane = 0; plane < PLANES; plane++)
        for (int y = 0; y < b.side; y++) {
            fill_randomly(&b.seed, cell(plane, y, 0), 4 * b.side);
            write_memory(b.sim, plane_address(plane) + 4 * y * b.side, cell(plane, y, 0),
                         4 * b.side);
        }
}

static void fill_mesh_and_ring(void)
{
    int bytes = 4 * PLANES * (b.side + 4) * (b.side + 4);
    fill_randomly(&b.seed, b.cells, bytes);
    write_memory(b.sim, TW_L2_BASE, b.cells, bytes);
    CALL(b.sim, b.program.program, "copy", TW_HALO_BASE, TW_L2_BASE, bytes);
}

static void check_mesh(int side, int trials, void (*fill)(void))
{
    char settings[16];
    snprintf(settings, sizeof settings, "mesh=%d", side);
    b.side = side;
    b.pes = side * side;
    b.program = build_program(settings, "mesh.c", source);
    const char *const paths[] = {"portable", NULL};
    for (int path = 0; path < COUNT(paths); path++) {
        b.sim = start_bench(settings, &(tw_sim_options){.simd = paths[path]}, b.program.program);
        fill();
        fill_randomly(&b.seed, b.l2, L2_BYTES);
        /* The upper half is mostly small, as trained weights are. */
        for (int i = L2_BYTES / 2; i < L2_BYTES; i++)
            b.l2[i] = pick(0, 7) ? (int8_t)b.l2[i] / 3 : b.l2[i];
        write_memory(b.sim, TW_L2_BASE, b.l2, L2_BYTES);
        void (*const checks[])(void) = {check_mac,     check_group_load, check_shift,
                                        check_look_up, check_bytes,      check_table};
        const int kinds = sizeof checks / sizeof *checks;
        for (int trial = 0; trial < kinds * trials; trial++) {
            next_trial();
            checks[trial % kinds]();
            expect_registers();
        }
        tw_sim_free(b.sim);
    }
    free_built(&b.program);
}

static void every_mesh_follows_the_definitions(void **state)
{
    (void)state;
    check_mesh(4, 200, fill_mesh_and_ring);
    check_mesh(8, 400, fill_mesh_and_ring);
    check_mesh(16, 100, fill_mesh_and_ring);
    check_mesh(32, 50, fill_mesh_and_ring);
}

/* The simulator has a quicker way with taps while the ring is all zero. */
static void so_does_one_whose_ring_was_never_written(void **state)
{
    (void)state;
    check_mesh(4, 200, fill_mesh_alone);
    check_mesh(8, 200, fill_mesh_alone);
    check_mesh(32, 50, fill_mesh_alone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_mesh_follows_the_definitions),
                                       cmocka_unit_test(so_does_one_whose_ring_was_never_written)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
