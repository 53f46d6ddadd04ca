/* Random transfers, against a model that follows docs/isa.md and docs/timing.md element by element.
 */
#include "sim_bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char source[] = "#include <tilewright/dma.h>\n"
                             "void start(tw_transfer *t, void *to, void *from)\n"
                             "{ tw_dma(t, to, from); }\n"
                             "int probe(tw_transfer *t, void *to, void *from, volatile char *at,\n"
                             "          int writes)\n"
                             "{ tw_dma(t, to, from); return writes ? *at = 0 : *at; }\n";

enum { WINDOW = 1 << 15, DESCRIPTOR = 1 << 16, MOST_ELEMENTS = 1 << 13 };
/* Of the default hardware. */
#define L2_RATE (512 * 0.9)
#define EXT_RATE (128 / 1.7 * 0.8)
enum { L2_LATENCY = 7 };
enum { EXTERNAL, L2, LRM, HALO, MEMORIES };
static const uint32_t bases[MEMORIES] = {BENCH_BUFFER, TW_L2_BASE, TW_LRM_BASE, TW_HALO_BASE};

typedef struct model {
    uint64_t seed;
    int side;
    uint8_t bytes[MEMORIES][WINDOW];
    tw_transfer transfer;
    int memory[2];
    int64_t start[2];
    /* What the transfer did, by source and destination. */
    bool touched[2][MEMORIES][WINDOW], traced[2][MEMORIES][WINDOW];
    uint64_t paid[2];
    uint64_t issued_at, finished_at;
} model;

static built program;
static model m;

static int pick(int low, int high)
{
    return (int)random_between(&m.seed, low, high);
}

static int plane_bytes(int memory)
{
    int side = m.side + (memory == HALO ? 4 : 0);
    return 4 * side * side;
}

static int element_bytes(void)
{
    return (int)(m.transfer.format & 15);
}

static int random_stride(int memory, int contiguous)
{
    int size = element_bytes(), kind = pick(0, 11);
    int stride = kind < 5   ? contiguous
                 : kind < 6 ? 2 * contiguous
                 : kind < 8 ? plane_bytes(memory) * pick(1, 2) + size * pick(-1, 1) * pick(0, 1)
                 : kind < 9 ? size
                 : kind < 10 && memory < LRM ? pick(0, 200)
                                             : size * pick(0, 60);
    return pick(0, 11) ? stride : -stride;
}

/* False if it would not fit the windows. */
static bool invent_transfer(void)
{
    static const int ends[][2] = {{EXTERNAL, L2}, {L2, EXTERNAL}, {L2, LRM}, {L2, LRM},
                                  {LRM, L2},      {L2, HALO},     {HALO, L2}};
    tw_transfer *t = &m.transfer;
    memcpy(m.memory, ends[pick(0, COUNT(ends) - 1)], sizeof m.memory);
    fill_randomly(&m.seed, t, sizeof *t);
    int size = pick(0, 2) ? 4 : pick(1, 2), dims = pick(1, 4), elements = 1;
    bool broadcasts = m.memory[1] >= LRM && pick(0, 3) == 0;
    t->format = TW_TRANSFER_FORMAT(size, dims, pick(0, 2),
                                   (pick(0, 2) ? 0 : TW_TRANSFER_SKIP_PADDING) |
                                       (broadcasts ? TW_TRANSFER_BROADCAST : 0));
    t->copy_rows = pick(1, m.side / 2);
    t->copies = pick(1, m.side / t->copy_rows);
    int64_t low[2] = {0}, high[2] = {size, size + (broadcasts ? plane_bytes(HALO) : 0)};
    int contiguous[2] = {size, size};
    for (int d = 0; d < dims; d++) {
        int count = pick(0, 99) ? pick(1, pick(0, 3) ? 9 : 70) : 0, strides[2];
        for (int side = 0; side < 2; side++) {
            strides[side] = random_stride(m.memory[side], contiguous[side]);
            contiguous[side] = abs(strides[side] * count) % WINDOW;
            *(strides[side] < 0 ? &low[side] : &high[side]) += strides[side] * (count - !!count);
        }
        t->dims[d] = (struct tw_transfer_dim){count, strides[0], strides[1]};
        for (int b = 0; b < 2; b++)
            t->bounds[b].step[d] = pick(0, 1) ? 0 : pick(0, 3) ? pick(-1, 2) : elements;
        elements *= count;
    }
    for (int side = 0; side < 2; side++) {
        t->bounds[side].origin = pick(-3, 3);
        t->bounds[side].extent = pick(0, 1) ? pick(-1, 12) : pick(0, elements);
        if (high[side] - low[side] > WINDOW)
            return false;
        m.start[side] = pick((int)-low[side], (int)(WINDOW - high[side]));
        if (m.memory[side] >= LRM || pick(0, 3))
            m.start[side] -= m.start[side] % size;
        if (m.start[side] + low[side] < 0)
            return false;
    }
    return elements <= MOST_ELEMENTS;
}

static uint8_t *touch(int side, int64_t offset)
{
    int memory = m.memory[side], width = m.side + 4;
    int cell = (int)(offset % plane_bytes(HALO) / 4), y = cell / width - 2, x = cell % width - 2;
    if (memory == HALO && y >= 0 && y < m.side && x >= 0 && x < m.side) {
        offset = offset / plane_bytes(HALO) * plane_bytes(LRM) + 4 * (y * m.side + x) + offset % 4;
        memory = LRM;
    }
    for (int i = 0; i < element_bytes(); i++)
        m.touched[side][memory][offset + i] = true;
    return &m.bytes[memory][offset];
}

/* Counts the units that an element adds to its stretch, in a transfer with external memory. */
typedef struct gauge {
    int64_t run_elements, last_unit;
} gauge;

static void measure(gauge *meter, int side, int64_t index, int64_t offset, bool moves)
{
    int unit = m.memory[side] == EXTERNAL ? 64 : 16;
    if (index % meter->run_elements == 0 || !moves)
        meter->last_unit = -1;
    for (int64_t u = offset / unit; moves && u <= (offset + element_bytes() - 1) / unit; u++) {
        m.paid[side] += u == meter->last_unit ? 0 : unit;
        meter->last_unit = u;
    }
}

static void model_transfer(void)
{
    const tw_transfer *t = &m.transfer;
    int dims = (int)(t->format >> 4 & 15), bounds = (int)(t->format >> 8 & 3);
    int copies = t->format & TW_TRANSFER_BROADCAST ? t->copies : 1;
    int64_t elements = 1, copy_bytes = 4 * t->copy_rows * (m.side + (m.memory[1] == HALO ? 4 : 0));
    gauge meters[2] = {{.run_elements = 1}, {.run_elements = 1}};
    for (int d = 0; d < dims; d++) {
        int strides[2] = {t->dims[d].source_stride, t->dims[d].destination_stride};
        for (int side = 0; side < 2; side++)
            if (meters[side].run_elements == elements &&
                strides[side] == elements * element_bytes())
                meters[side].run_elements *= t->dims[d].count;
        elements *= t->dims[d].count;
    }
    memset(m.touched, 0, sizeof m.touched);
    m.paid[0] = m.paid[1] = 0;
    for (int64_t index = 0; index < elements * copies; index++) {
        int64_t rest = index, at[2] = {m.start[0], m.start[1] + index / elements * copy_bytes};
        int64_t coordinates[2] = {t->bounds[0].origin, t->bounds[1].origin};
        for (int d = 0; d < dims; rest /= t->dims[d++].count) {
            int64_t i = rest % t->dims[d].count;
            at[0] += i * t->dims[d].source_stride;
            at[1] += i * t->dims[d].destination_stride;
            coordinates[0] += i * t->bounds[0].step[d];
            coordinates[1] += i * t->bounds[1].step[d];
        }
        bool is_data = true;
        for (int b = 0; b < 2 && b < bounds; b++)
            is_data &= coordinates[b] >= 0 && coordinates[b] < t->bounds[b].extent;
        bool writes = is_data || !(t->format & TW_TRANSFER_SKIP_PADDING);
        if (writes)
            memcpy(touch(1, at[1]), is_data ? touch(0, at[0]) : (void *)&t->fill, element_bytes());
        measure(&meters[0], 0, index, at[0], is_data);
        measure(&meters[1], 1, index, at[1], writes);
    }
}

static int lanes(void)
{
    return m.side * m.side < 128 ? m.side * m.side : 128;
}

/* A transfer with the LRM as its beats see it. Copies are a fifth dimension, or go all at once. */
typedef struct box {
    int counts[5], strides[2][5], bits[5], beats;
} box;

static box box_of_transfer(void)
{
    const tw_transfer *t = &m.transfer;
    box b = {.counts = {1, 1, 1, 1, 1}, .beats = 1};
    int plane = plane_bytes(LRM), reach = (int)m.start[1] % plane, free_lanes = lanes();
    for (int d = 0; d < (int)(t->format >> 4 & 15); d++) {
        b.counts[d] = t->dims[d].count;
        b.strides[0][d] = t->dims[d].source_stride;
        b.strides[1][d] = t->dims[d].destination_stride;
        reach += (b.counts[d] - 1) * (b.strides[1][d] & (plane - 1));
    }
    b.strides[1][4] = 4 * t->copy_rows * (m.side + (m.memory[1] == HALO ? 4 : 0));
    if (t->format & TW_TRANSFER_BROADCAST && (m.memory[1] == HALO || reach >= b.strides[1][4]))
        b.counts[4] = t->copies;
    for (int d = 0; d < 5; d++) {
        for (; 1 << b.bits[d] < b.counts[d] && free_lanes > 1; free_lanes /= 2)
            b.bits[d]++;
        b.beats *= (b.counts[d] + (1 << b.bits[d]) - 1) >> b.bits[d];
    }
    return b;
}

/* -1 for a lane that is idle. */
static int lane_offset(const box *b, int side, int beat, int lane)
{
    int offset = (int)m.start[side];
    for (int d = 0; d < 5; lane >>= b->bits[d++]) {
        int size = 1 << b->bits[d], turns = (b->counts[d] + size - 1) / size;
        int index = beat % turns * size + lane % size;
        if (index >= b->counts[d])
            return -1;
        offset += index * b->strides[side][d];
        beat /= turns;
    }
    return lane ? -1 : offset;
}

/* The most different words in one bank or on one bus, among `bytes` from each offset on. */
static int count_rounds(int memory, const int *offsets, int count, int bytes, uint64_t *words)
{
    static int seen[WINDOW], stamp;
    int loads[8 * 36] = {0}, rounds = 1, width = m.side + 4;
    stamp++;
    for (int i = 0; i < count * bytes; i++) {
        int word = (offsets[i / bytes] + i % bytes) / (memory == L2 ? 16 : 4);
        if (offsets[i / bytes] < 0 || seen[word] == stamp)
            continue;
        seen[word] = stamp;
        int bank = memory == L2 ? word % (m.side == 4   ? 5
                                          : m.side == 8 ? 17
                                                        : 37)
                   : memory == LRM
                       ? word % lanes()
                       : word / width % width % (lanes() / m.side) * width + word % width;
        rounds += ++loads[bank] > rounds;
        ++*words;
    }
    return rounds;
}

static int local_cycles(void)
{
    box b = box_of_transfer();
    int rounds[2] = {0}, in_l2 = m.memory[1] == L2;
    m.paid[0] = m.paid[1] = 0;
    for (int i = 0; i < 2 * b.beats; i++) {
        int side = i % 2, offsets[128], parts = 1;
        for (int lane = 0; lane < lanes(); lane++) {
            offsets[lane] = lane_offset(&b, side, i / 2, lane);
            parts = offsets[lane] > 0 && offsets[lane] % element_bytes() ? 4 : parts;
        }
        for (int part = 0; part < parts; part++)
            rounds[side] += count_rounds(m.memory[side], offsets + part * lanes() / parts,
                                         lanes() / parts, element_bytes(), &m.paid[side]);
    }
    m.paid[in_l2] *= 16;
    double flow = fmax(fmax(rounds[0], rounds[1]), ceil((double)m.paid[in_l2] / L2_RATE - 1e-6));
    int last_beat = b.beats ? (int)fmin(rounds[0], rounds[1]) / b.beats - 1 : 1;
    return 9 + in_l2 + (int)flow + last_beat + 9 + L2_LATENCY;
}

static int external_cycles(void)
{
    const tw_transfer *t = &m.transfer;
    int in_l2 = m.memory[1] == L2, size = element_bytes(), pieces = 1, bits = (int)m.start[in_l2];
    bool is_run = t->dims[0].source_stride == size && t->dims[0].destination_stride == size;
    for (int b = 0; b < (int)(t->format >> 8 & 3); b++)
        is_run &= t->bounds[b].step[0] == 0;
    for (int d = 1; d < (int)(t->format >> 4 & 15); d++) {
        pieces *= t->dims[d].count;
        if (t->dims[d].count > 1)
            bits |= in_l2 ? t->dims[d].destination_stride : t->dims[d].source_stride;
    }
    int most = is_run ? (bits % 4 ? 2 : 4) * lanes() / size : 1;
    pieces *= (t->dims[0].count + most - 1) / most;
    pieces += pieces == 0;
    int delay = 0, flow = pieces;
    if (m.paid[!in_l2]) {
        delay = in_l2 ? 100 : 100 + L2_LATENCY + 1;
        flow += (pieces - 1) / 64 * ((in_l2 ? 102 : 103) - 64);
    }
    double bytes = fmax((double)m.paid[!in_l2] / EXT_RATE, (double)m.paid[in_l2] / L2_RATE);
    return 4 + delay + (int)fmax(flow, ceil(bytes - 1e-6)) + 2;
}

static void check_price(tw_sim *sim)
{
    bool is_local = m.memory[0] != EXTERNAL && m.memory[1] != EXTERNAL;
    int cycles = is_local ? local_cycles() : external_cycles();
    uint64_t paid[MEMORIES][2] = {{512, 0}, {sizeof m.transfer, 0}}; /* the code, the descriptor */
    for (int side = 0; side < 2; side++)
        paid[m.memory[side]][side] += m.paid[side];
    tw_counters counters = tw_sim_counters(sim, 0);
    assert_int_equal(counters.events[TW_EVENT_EXT_READ_BYTE], paid[EXTERNAL][0]);
    assert_int_equal(counters.events[TW_EVENT_EXT_WRITE_BYTE], paid[EXTERNAL][1]);
    assert_int_equal(counters.events[TW_EVENT_L2_READ_BYTE], paid[L2][0]);
    assert_int_equal(counters.events[TW_EVENT_L2_WRITE_BYTE], paid[L2][1]);
    /* The description comes from L2 first. Where the buses do not divide the rows of a halo plane,
     * the simulator goes by the first beat. */
    if (m.side != 8 || (m.memory[0] != HALO && m.memory[1] != HALO))
        assert_int_equal(m.finished_at - m.issued_at, L2_LATENCY + cycles);
}

static void on_event(void *context, const tw_sim_event *event)
{
    (void)context;
    if (strcmp(event->name, "dma_issue") == 0)
        m.issued_at = event->cycle;
    if (strcmp(event->name, "dma_finish") == 0)
        m.finished_at = event->cycle;
}

static void on_access(void *context, const tw_sim_access *access)
{
    (void)context;
    int memory = MEMORIES - 1;
    while (access->address < bases[memory])
        memory--;
    if (access->is_transfer)
        memset(&m.traced[access->is_write][memory][access->address - bases[memory]], true,
               access->bytes);
}

static tw_sim *start(const char *settings, const tw_sim_options *options)
{
    tw_sim *sim = start_bench(settings, options, program.program);
    m.side = hardware_with(settings).mesh_side;
    memset(m.bytes[HALO], 0, WINDOW);
    for (int memory = 0; memory < HALO; memory++) {
        fill_randomly(&m.seed, m.bytes[memory], WINDOW);
        write_memory(sim, bases[memory], m.bytes[memory], WINDOW);
    }
    return sim;
}

static void prepare(tw_sim *sim)
{
    while (!invent_transfer()) {
    }
    write_memory(sim, TW_L2_BASE + DESCRIPTOR, &m.transfer, sizeof m.transfer);
    memset(m.traced, 0, sizeof m.traced);
    model_transfer();
}

#define ARGUMENTS \
    TW_L2_BASE + DESCRIPTOR, bases[m.memory[1]] + m.start[1], bases[m.memory[0]] + m.start[0]

static void data_prices_and_traces_follow_the_model(void **state)
{
    (void)state;
    static uint8_t bytes[WINDOW];
    const char *const meshes[] = {"mesh=4", "mesh=8", "mesh=8", "mesh=32"};
    for (int round = 0; round < COUNT(meshes); round++) {
        tw_sim_options options = {
            .simd = round == 1 ? "portable" : NULL, .on_access = on_access, .on_event = on_event};
        tw_sim *sim = start(meshes[round], &options);
        for (int trial = 0; trial < 4000; trial++) {
            prepare(sim);
            CALL(sim, program.program, "start", ARGUMENTS);
            for (int memory = 0; memory < HALO; memory++) {
                read_memory(sim, bases[memory], bytes, WINDOW);
                assert_true(memcmp(bytes, m.bytes[memory], WINDOW) == 0);
            }
            assert_true(memcmp(m.traced, m.touched, sizeof m.traced) == 0);
            check_price(sim);
        }
        tw_sim_free(sim);
    }
}

static void races_are_exact_to_the_byte(void **state)
{
    (void)state;
    tw_sim *sim = start("mesh=8", &(tw_sim_options){.check_races = true});
    int races = 0, near_misses = 0;
    for (int trial = 0; trial < 4000; trial++) {
        prepare(sim);
        int side = pick(0, 1), memory = m.memory[side] == HALO ? LRM : m.memory[side];
        const bool *touched = m.touched[side][memory];
        int at = pick(0, WINDOW - 1), writes = pick(0, 1);
        const bool *found = memchr(touched + at, true, WINDOW - at);
        found = found ? found : memchr(touched, true, WINDOW);
        at = found ? abs((int)(found - touched) + pick(-2, 5)) % WINDOW : at;
        bool is_race = m.touched[1][memory][at] || (writes && m.touched[0][memory][at]);
        tw_error err;
        tw_status status =
            TRY_CALL(sim, program.program, "probe", &err, ARGUMENTS, bases[memory] + at, writes);
        if (is_race)
            assert_refused(status, &err, "DMA race");
        else
            assert_ok(status, &err);
        races += is_race;
        near_misses += found && !touched[at];
    }
    assert_true(races > 500 && near_misses > 500);
    tw_sim_free(sim);
}

int main(void)
{
    program = build_program("", "dma.c", source);
    const struct CMUnitTest tests[] = {cmocka_unit_test(data_prices_and_traces_follow_the_model),
                                       cmocka_unit_test(races_are_exact_to_the_byte)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free_built(&program);
    return failures;
}
