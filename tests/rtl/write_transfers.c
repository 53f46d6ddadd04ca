/*
 * Runs transfers on the simulator, and writes them and their results as a script for memory_bench.
 *
 *     write_transfers random SIDE BORDER L2_BYTES LRM_BYTES L2_EXTRA_LATENCY SEED BATCHES
 *     write_transfers network PROGRAM.qo TRANSFERS_OF_EACH_INSTRUCTION
 */
#include "base/file.h"
#include "memory_script.h"
#include "sim/machine.h"
#include "sim/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER 0x10000000u
enum { WINDOW = 1 << 15, MOST_ELEMENTS = 1 << 12, LONGEST_BATCH = 68, BATCHES_A_SWEEP = 16 };
enum { BATCHES_A_FAULT = 8, BETWEEN_PORTS = 4096 };

typedef struct order {
    tw_transfer transfer;
    uint32_t source, destination;
} order;

/* Starts a1 orders from a0 on. */
static const uint32_t starter[] = {
    0x07052603, /* lw a2, 112(a0) */
    0x07452683, /* lw a3, 116(a0) */
    0x68c5100b, /* tw.dma a0, a2, a3 */
    0x07850513, /* addi a0, a0, 120 */
    0xfff58593, /* addi a1, a1, -1 */
    0xfe0596e3, /* bnez a1, the start */
    0x00008067, /* ret */
};

static tw_hardware hw;
static tw_sim *judge;
static tw_error err;
static uint64_t seed;
static uint32_t buffer_bytes;
static tw_address_range *written;
static size_t written_count;

static void must(tw_status status)
{
    if (status == TW_OK)
        return;
    fprintf(stderr, "write_transfers: %s\n", err.message);
    exit(1);
}

static void *allocate(void *memory, size_t size)
{
    void *moved = realloc(memory, size);
    if (!moved)
        abort();
    return moved;
}

static int pick(int low, int high)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return low + (int)((seed >> 33) % (uint64_t)(high - low + 1));
}

static void fill_randomly(void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = (uint8_t)pick(0, 255);
}

static void emit(script_kind kind, uint32_t address, uint32_t value, const void *data, size_t size)
{
    fwrite(&(script_record){kind, address, value}, sizeof(script_record), 1, stdout);
    if (size)
        fwrite(data, size, 1, stdout);
}

static void set_randomly(uint32_t address, uint32_t size)
{
    uint8_t *bytes = memset(allocate(NULL, size), 0, size);
    fill_randomly(bytes, size);
    must(tw_sim_write(judge, address, bytes, size, &err));
    emit(SCRIPT_SET, address, size, bytes, size);
    free(bytes);
}

static void expect(uint32_t start, uint32_t end)
{
    start &= ~3u;
    uint32_t size = (end - start + 3) & ~3u;
    uint8_t *bytes = allocate(NULL, size);
    must(tw_sim_read(judge, start, bytes, size, &err));
    emit(SCRIPT_EXPECT, start, size, bytes, size);
    free(bytes);
}

static void note_write(void *context, const tw_sim_access *access)
{
    (void)context;
    /* The host cannot read the ring. Transfers from the halo bring it to L2. */
    if (!access->is_write || access->address >= TW_HALO_BASE)
        return;
    if ((written_count & (written_count - 1)) == 0)
        written = allocate(written, (2 * written_count + 1) * sizeof *written);
    written[written_count++] = (tw_address_range){access->address, access->address + access->bytes};
}

static uint64_t first_issue, last_finish;

static void note_time(void *context, const tw_sim_event *event)
{
    (void)context;
    if (strcmp(event->name, "dma_issue") == 0 && event->cycle < first_issue)
        first_issue = event->cycle;
    if (strcmp(event->name, "dma_finish") == 0)
        last_finish = event->cycle;
}

static uint32_t used_l2_bytes(void)
{
    return (uint32_t)hw.ocm_bytes - SCRIPT_SPARE_L2_BYTES;
}

_Static_assert(LONGEST_BATCH * sizeof(order) <= SCRIPT_SPARE_L2_BYTES, "a batch must fit");

static bool run(const order *orders, int count)
{
    uint32_t at = TW_L2_BASE + used_l2_bytes();
    must(tw_sim_write(judge, at, orders, count * sizeof *orders, &err));
    must(tw_sim_launch(judge, 0, TW_EXT_BASE, (uint32_t[]){at, count}, 2, &err));
    written_count = 0;
    first_issue = UINT64_MAX;
    bool has_run = tw_sim_run(judge, NULL, &err) == TW_OK;
    for (const order *o = orders; o < orders + count; o++)
        emit(SCRIPT_TRANSFER, o->destination, o->source, &o->transfer, sizeof o->transfer);
    emit(has_run ? SCRIPT_FINISH : SCRIPT_FAULT, 0, (uint32_t)(last_finish - first_issue), NULL, 0);
    for (size_t i = 0; has_run && i < written_count; i++)
        expect(written[i].start, written[i].end);
    return has_run;
}

static void start_judge(void)
{
    static tw_segment segment = {TW_EXT_BASE, sizeof starter, (const uint8_t *)starter,
                                 sizeof starter};
    static tw_program program = {.segments = &segment,
                                 .segment_count = 1,
                                 .code_start = TW_EXT_BASE,
                                 .code_end = TW_EXT_BASE + sizeof starter,
                                 .code = (const uint8_t *)starter};
    tw_sim_options options = {.on_access = note_write, .on_event = note_time};
    must(tw_sim_create(&hw, &options, &judge, &err));
    must(tw_sim_load(judge, &program, 0, &err));
    must(tw_sim_map(judge, BUFFER, buffer_bytes, &err));
}

/* Random transfers */

static const uint32_t bases[] = {BUFFER, TW_L2_BASE, TW_LRM_BASE, TW_HALO_BASE};

static int plane_bytes(tw_memory memory)
{
    int side = hw.mesh_side + (memory == TW_HALO ? 2 * TW_HALO_RING : 0);
    return 4 * side * side;
}

static int window_planes(void)
{
    int planes = WINDOW / plane_bytes(TW_LRM), most = hw.lrm_bytes / 4 - SCRIPT_SPARE_PLANES;
    return planes < most ? planes : most;
}

static int window_bytes(tw_memory memory)
{
    return memory < TW_LRM ? WINDOW : window_planes() * plane_bytes(memory);
}

static int random_stride(tw_memory memory, int size, int contiguous)
{
    int kind = pick(0, 12);
    int stride = kind < 5    ? contiguous
                 : kind < 6  ? 2 * contiguous
                 : kind < 8  ? plane_bytes(memory) * pick(1, 2) + size * pick(-1, 1) * pick(0, 1)
                 : kind < 9  ? size * pick(0, 1)
                 : kind < 10 ? 4 * (hw.mesh_side + (memory == TW_HALO ? 2 * TW_HALO_RING : 0))
                 : kind < 11 && memory < TW_LRM ? pick(0, 600)
                                                : size * pick(0, 60);
    return pick(0, 11) ? stride : -stride;
}

/* False if it would not fit the windows. */
static bool invent(order *o, const tw_memory ends[2])
{
    tw_transfer *t = &o->transfer;
    fill_randomly(t, sizeof *t);
    int size = pick(0, 2) ? 4 : pick(1, 2), dims = pick(1, 4), elements = 1;
    bool broadcasts = ends[1] >= TW_LRM && pick(0, 2) == 0;
    t->format = TW_TRANSFER_FORMAT(size, dims, pick(0, 2),
                                   (pick(0, 2) ? 0 : TW_TRANSFER_SKIP_PADDING) |
                                       (broadcasts ? TW_TRANSFER_BROADCAST : 0));
    t->copy_rows = pick(1, hw.mesh_side / 2 + 1);
    t->copies = pick(1, (hw.mesh_side - 1) / t->copy_rows + 1);
    int low[2] = {0}, high[2] = {size, size + (broadcasts ? plane_bytes(TW_HALO) : 0)};
    int contiguous[2] = {size, size}, starts[2];
    for (int d = 0; d < dims; d++) {
        int count = pick(0, 99) ? pick(1, pick(0, 3) ? 9 : pick(0, 2) ? 70 : 700) : 0, strides[2];
        for (int end = 0; end < 2; end++) {
            strides[end] = random_stride(ends[end], size, contiguous[end]);
            contiguous[end] = abs(strides[end] * count) % WINDOW;
            *(strides[end] < 0 ? &low[end] : &high[end]) += strides[end] * (count - !!count);
        }
        t->dims[d] = (struct tw_transfer_dim){count, strides[0], strides[1]};
        for (int b = 0; b < 2; b++)
            t->bounds[b].step[d] = pick(0, 1) ? 0 : pick(0, 3) ? pick(-1, 2) : elements;
        elements *= count;
        if (elements > MOST_ELEMENTS)
            return false;
    }
    for (int end = 0; end < 2; end++) {
        t->bounds[end].origin = pick(-3, 3);
        t->bounds[end].extent = pick(0, 1) ? pick(-1, 12) : pick(0, elements);
        if (high[end] - low[end] > window_bytes(ends[end]))
            return false;
        starts[end] = pick(-low[end], window_bytes(ends[end]) - high[end]);
        if (ends[end] >= TW_LRM || pick(0, 3))
            starts[end] -= starts[end] % size;
        if (end == 1 && broadcasts && pick(0, 1))
            starts[end] -= starts[end] % plane_bytes(ends[end]);
        if (starts[end] + low[end] < 0)
            return false;
    }
    o->source = bases[ends[0]] + starts[0];
    o->destination = bases[ends[1]] + starts[1];
    return true;
}

/* Breaks a rule, or goes beyond a memory, unless by chance it does no harm. */
static void spoil(order *o)
{
    tw_transfer *t = &o->transfer;
    uint32_t *end = pick(0, 1) ? &o->source : &o->destination;
    switch (pick(0, 6)) {
    case 0:
        t->format ^= (uint32_t[]){1, 8, 0x80, 0x1000, 0x80000000}[pick(0, 4)];
        break;
    case 1:
        t->dims[0].count = -pick(1, 5);
        break;
    case 2:
        t->format |= TW_TRANSFER_BROADCAST;
        t->copies = pick(0, 1) ? pick(-1, 0) : hw.mesh_side / t->copy_rows + 2;
        break;
    case 3:
        o->source = o->destination;
        break;
    case 4:
        *end += *end >= TW_LRM_BASE;
        break;
    default:
        *end -= WINDOW;
    }
}

static void set_windows(void)
{
    for (tw_memory memory = TW_EXTERNAL; memory < TW_HALO; memory++)
        set_randomly(bases[memory], window_bytes(memory));
    /* The ring, which only a transfer reaches: rows and columns, before and after the mesh. */
    int side = hw.mesh_side, border = hw.border_width, row = 4 * (side + 2 * TW_HALO_RING);
    order ring = {.transfer = {.format = TW_TRANSFER_FORMAT(4, 3, 0, 0),
                               .dims = {{side + 2 * border, 4, 4},
                                        {side + 2 * border, 4, row},
                                        {window_planes(), 4, plane_bytes(TW_HALO)}}},
                  .source = TW_L2_BASE,
                  .destination = TW_HALO_BASE + (TW_HALO_RING - border) * (row + 4)};
    run(&ring, 1);
    set_randomly(TW_LRM_BASE, window_bytes(TW_LRM));
}

static void write_random(int batches)
{
    static const tw_memory ends[][2] = {
        {TW_EXTERNAL, TW_L2}, {TW_L2, TW_EXTERNAL}, {TW_L2, TW_LRM}, {TW_L2, TW_LRM},
        {TW_LRM, TW_L2},      {TW_L2, TW_HALO},     {TW_HALO, TW_L2}};
    enum { EXTERNAL_ENDS = 2, ENDS = sizeof ends / sizeof *ends };
    buffer_bytes = WINDOW;
    start_judge();
    set_windows();
    for (int batch = 1; batch <= batches; batch++) {
        /* Those of one engine run in order, and so cannot race. */
        order orders[LONGEST_BATCH];
        int count = pick(0, 40) == 0 ? LONGEST_BATCH : pick(0, 1) ? 1 : pick(2, 6);
        int kind = pick(0, ENDS - 1);
        for (int i = 0; i < count; i++) {
            kind = kind >= EXTERNAL_ENDS && pick(0, 2) == 0 ? pick(EXTERNAL_ENDS, ENDS - 1) : kind;
            while (!invent(&orders[i], ends[kind])) {
            }
        }
        if (batch % BATCHES_A_FAULT == 0)
            spoil(&orders[count - 1]);
        if (!run(orders, count))
            set_windows();
        for (tw_memory m = TW_EXTERNAL; batch % BATCHES_A_SWEEP == 1 && m < TW_HALO; m++)
            expect(bases[m], bases[m] + window_bytes(m));
    }
}

/* The transfers of a network */

typedef struct recorder {
    tw_sim *sim;
    const tw_program *program;
    int *seen, most; /* by instruction */
} recorder;

static uint32_t relocated(uint32_t address)
{
    return tw_memory_near(address) == TW_EXTERNAL ? address + BUFFER : address;
}

static void replay(void *context, const tw_sim_access *access)
{
    recorder *r = context;
    uint32_t word, offset = access->pc - r->program->code_start;
    memcpy(&word, r->program->code + offset, sizeof word);
    bool is_dma = (word & 0x707f) == (1 << 12 | TW_OPCODE_CUSTOM0);
    if (!is_dma || access->is_transfer || r->seen[offset / 4]++ >= r->most)
        return;
    const uint32_t *x = r->sim->cores[access->core].x;
    order o = {.source = relocated(x[word >> 20 & 31]), .destination = relocated(x[word >> 27])};
    must(tw_sim_read(r->sim, access->address, &o.transfer, sizeof o.transfer, &err));
    if (!run(&o, 1))
        must(TW_ERROR_FAULT);
}

static void write_network(const char *path, int most)
{
    tw_bytes elf;
    tw_program *program;
    must(tw_read_file(path, INT32_MAX, &elf, &err));
    must(tw_program_load(elf.data, elf.size, &program, &err));
    const tw_entry *entry = tw_program_network(program);
    hw = program->manifest->hardware;

    uint32_t *ports = allocate(NULL, entry->port_count * sizeof *ports), end = program->ext_end;
    for (int i = 0; i < entry->port_count; i++) {
        ports[i] = (end + BETWEEN_PORTS) & -BETWEEN_PORTS;
        end = ports[i] + tw_port_bytes(&entry->ports[i]);
    }
    buffer_bytes = (end + BETWEEN_PORTS) & -BETWEEN_PORTS;
    start_judge();
    set_randomly(BUFFER, buffer_bytes);
    set_randomly(TW_L2_BASE, used_l2_bytes());
    set_randomly(TW_LRM_BASE, hw.lrm_bytes * tw_hardware_pes(&hw));

    recorder r = {.program = program, .most = most};
    r.seen = calloc((program->code_end - program->code_start) / 4, sizeof *r.seen);
    must(tw_sim_create(&hw, &(tw_sim_options){.on_access = replay, .context = &r}, &r.sim, &err));
    must(tw_sim_load(r.sim, program, 0, &err));
    must(tw_sim_map(r.sim, ports[0], end - ports[0], &err));
    must(tw_sim_launch(r.sim, TW_ALL_CORES, tw_program_symbol(program, entry->function)->address,
                       ports, entry->port_count, &err));
    must(tw_sim_run(r.sim, NULL, &err));
    expect(BUFFER, BUFFER + buffer_bytes);
    expect(TW_L2_BASE, TW_L2_BASE + used_l2_bytes());
    expect(TW_LRM_BASE, TW_LRM_BASE + hw.lrm_bytes * tw_hardware_pes(&hw));
    tw_sim_free(r.sim);
    tw_program_free(program);
    free(r.seen);
    free(ports);
    free(elf.data);
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
    if (argc == 9 && strcmp(argv[1], "random") == 0) {
        hw = tw_hardware_default();
        hw.mesh_side = number(argv[2]);
        hw.border_width = number(argv[3]);
        hw.ocm_bytes = number(argv[4]);
        hw.lrm_bytes = number(argv[5]);
        hw.ocm_read.latency = number(argv[6]);
        seed = (uint64_t)number(argv[7]);
        write_random(number(argv[8]));
    } else if (argc == 4 && strcmp(argv[1], "network") == 0) {
        write_network(argv[2], number(argv[3]));
    } else {
        fprintf(stderr, "write_transfers: see the top of its source for the arguments\n");
        return 2;
    }
    emit(SCRIPT_END, 0, 0, NULL, 0);
    tw_sim_free(judge);
    free(written);
    return 0;
}
