/* The custom instructions of the mesh: the MAC, the group load and the neighbour shift. */
#include "sim/memory.h"
#include "sim/vector.h"

#include <stdlib.h>

enum { MAX_ACCUMULATORS = 8 };

typedef struct tap_window {
    int dy, dx, height, width;
} tap_window;

/* L2 bytes that are read once for each group: `count` pieces of `bytes`, `step` apart. */
typedef struct stream {
    uint32_t start, bytes, count;
    int32_t step, group_stride;
    uint32_t groups; /* 1 when all share it */
    uint32_t lanes;  /* of each of these */
} stream;

static void split_among_groups(tw_core *core, stream *s)
{
    const tw_sim *sim = core->sim;
    if (!core->groups || !core->group_rows || (uint64_t)core->groups * core->group_rows > sim->side)
        tw_core_fault(core, "illegal instruction: %u groups of %u rows do not fit a mesh of %u",
                      core->groups, core->group_rows, sim->side);
    s->groups = s->group_stride ? core->groups : 1;
    s->lanes = core->group_rows * sim->side * (s->group_stride ? 1 : core->groups);
}

/* Returns the address above all its bytes. */
static uint32_t require_l2(tw_core *core, const stream *s)
{
    int64_t along = (int64_t)s->step * (s->count - 1);
    int64_t across = (int64_t)s->group_stride * (s->groups - 1);
    int64_t low = s->start + (along < 0 ? along : 0) + (across < 0 ? across : 0);
    int64_t high = low + llabs(along) + llabs(across) + s->bytes;
    if (!tw_memory_holds(core, TW_L2, low, high))
        tw_core_fault(core, "bad address: the words from 0x%08x to 0x%08x are not all in L2",
                      (uint32_t)low, (uint32_t)high);
    return high;
}

static void watch_stream(tw_core *core, stream s)
{
    if (s.step == (int32_t)s.bytes) {
        s.bytes *= s.count;
        s.count = 1;
    }
    for (uint32_t g = 0; g < s.groups; g++)
        for (uint32_t i = 0; i < s.count; i++)
            tw_watch(core, s.start + g * (uint32_t)s.group_stride + i * (uint32_t)s.step, s.bytes,
                     false);
}

/* Checks and watches a stream of `words` words a piece, and describes it for its price. */
static tw_stream_work read_stream(tw_core *core, const stream *s, int words, bool is_4bit)
{
    /* The guard against stores takes every piece to be of the largest size. */
    uint32_t end = require_l2(core, s) - s->bytes + 4 * MAX_ACCUMULATORS;
    if (core->is_watched)
        watch_stream(core, *s);
    return (tw_stream_work){tw_weight_walk(s->start - TW_L2_BASE, words, is_4bit, (int)s->groups,
                                           s->group_stride, (int32_t)s->count, s->step),
                            end};
}

static const uint8_t *piece_of(const tw_core *core, const stream *s, uint32_t group, uint32_t index)
{
    return tw_host_address(
        core, TW_L2, s->start + group * (uint32_t)s->group_stride + index * (uint32_t)s->step);
}

static tap_window read_taps(tw_core *core)
{
    uint32_t csr = core->taps;
    tap_window t = {tw_signed_bits(csr, 8, 8), tw_signed_bits(csr, 0, 8),
                    (int)tw_bits(csr, 20, 4) + 1, (int)tw_bits(csr, 16, 4) + 1};
    int border = core->sim->hw.border_width;
    if (csr >> 24 || t.dy < -border || t.dx < -border || t.dy + t.height - 1 > border ||
        t.dx + t.width - 1 > border)
        tw_core_fault(core, "illegal instruction: the taps reach beyond the border width of %d",
                      border);
    return t;
}

/* Weights are read once, so they are seldom in the host's cache. */
static void prefetch_weights(const tw_core *core, const stream *s, uint32_t group, uint32_t first)
{
    /* After the last group come the first one's next weights, often in the next instruction. */
    if (group == s->groups) {
        group = 0;
        first = tw_min(first + TW_HOST_MAC_WORDS, s->count);
    }
    const uint8_t *at = piece_of(core, s, group, 0) + (ptrdiff_t)first * s->step;
    for (ptrdiff_t i = 0; i < tw_min(s->count, TW_HOST_MAC_WORDS); i++)
        __builtin_prefetch(at + i * s->step);
}

/* One group's lanes of a job, by the weights from the `first` on. */
static void multiply(tw_core *core, tw_mac_job job, const stream *weights, uint32_t group,
                     uint32_t first, bool is_4bit)
{
    uint8_t unpacked[TW_HOST_MAC_WORDS][4 * MAX_ACCUMULATORS];
    for (uint32_t i = 0; is_4bit && i < job.words; i++) {
        const uint8_t *pairs = piece_of(core, weights, group, first + i);
        for (int k = 0; k < 4 * job.accumulators; k++) {
            uint8_t nibble = pairs[k / 2] >> k % 2 * 4 & 15;
            unpacked[i][k] = job.signed_weights ? (nibble ^ 8) - 8 : nibble;
        }
    }
    prefetch_weights(core, weights, group + 1, first);
    job.weights = is_4bit ? *unpacked : piece_of(core, weights, group, first);
    job.weight_step = is_4bit ? (ptrdiff_t)sizeof *unpacked : weights->step;
    job.sums += group * job.lanes;
    job.data += 4 * group * job.lanes;
    (job.lanes % TW_HOST_MAC_LANES ? tw_host_portable.mac : core->sim->host->mac)(&job);
}

/* Saves or restores a group's sums in the PEs for which column `dx` is beyond the mesh. */
static inline void keep_edge(const tw_core *core, const tw_mac_job *job, uint32_t group, int dx,
                             bool restores)
{
    int side = (int)core->sim->side, lanes = (int)job->lanes;
    tw_word *kept = (tw_word *)core->scratch, *sums = job->sums + group * job->lanes;
    for (int x = dx < 0 ? 0 : side - dx, end = x + abs(dx); x < end; x++)
        for (int lane = x; lane < lanes; lane += side)
            for (int a = 0; a < job->accumulators; a++, kept++) {
                if (restores)
                    sums[a * job->sum_stride + lane] = *kept;
                else
                    *kept = sums[a * job->sum_stride + lane];
            }
}

/*
 * For taps in a PE's own row, and a ring of zeros. A tap reads the planes where they lie, so at the
 * edge it takes a word of another row for a zero, and those sums are put back.
 */
static void multiply_in_place(tw_core *core, tw_mac_job job, const stream *weights, uint32_t plane,
                              tap_window t, bool is_4bit)
{
    stream of_tap = *weights;
    of_tap.count /= t.width;
    of_tap.step = (int32_t)((uint32_t)weights->step * t.width);
    for (uint32_t first = 0; first < of_tap.count; first += TW_HOST_MAC_WORDS) {
        const uint8_t *data = tw_lrm_at(core, (plane + first) * core->sim->plane_bytes);
        job.words = tw_min(of_tap.count - first, TW_HOST_MAC_WORDS);
        for (uint32_t g = 0; g < weights->groups; g++)
            for (int dx = t.dx; dx < t.dx + t.width; dx++) {
                of_tap.start = weights->start + (dx - t.dx) * (uint32_t)weights->step;
                job.data = data + 4 * dx;
                keep_edge(core, &job, g, dx, false);
                multiply(core, job, &of_tap, g, first, is_4bit);
                keep_edge(core, &job, g, dx, true);
            }
    }
}

/* Lays each tap out as a plane of its own, so that the host's kernels need not know of taps. */
static void multiply_taps(tw_core *core, tw_mac_job job, const stream *weights, uint32_t plane,
                          tap_window t, bool is_4bit)
{
    const tw_sim *sim = core->sim;
    const tw_word *origin = NULL;
    int tap_count = t.height * t.width;
    job.data = core->scratch;
    for (uint32_t i = 0, staged = 0; i < weights->count; i++) {
        int tap = (int)(i % tap_count), dy = t.dy + tap / t.width, dx = t.dx + tap % t.width;
        if (tap == 0)
            origin = tw_mirror_plane(core, plane++);
        sim->host->copy_rows(core->scratch + staged * sim->plane_stride, 4 * sim->side,
                             origin + dy * (int)sim->halo_side + dx, 4 * sim->halo_side,
                             4 * sim->side, sim->side);
        if (++staged == TW_SCRATCH_PLANES || i + 1 == weights->count) {
            job.words = staged;
            for (uint32_t g = 0; g < weights->groups; g++)
                multiply(core, job, weights, g, i + 1 - staged, is_4bit);
            staged = 0;
        }
    }
}

/* The cells under the taps of `rows` mesh rows, as runs of the mesh and of the ring. */
static void watch_taps(tw_core *core, uint32_t plane, int rows, tap_window t)
{
    const tw_sim *sim = core->sim;
    int side = (int)sim->side, right = side + t.dx + t.width - 1;
    for (int y = t.dy; y < rows + t.dy + t.height - 1; y++) {
        uint32_t row = TW_HALO_BASE + plane * sim->halo_plane_bytes +
                       4 * ((y + TW_HALO_RING) * sim->halo_side + TW_HALO_RING);
        for (int x = t.dx, end; x < right; x = end) {
            end = x < 0 ? 0 : x < side ? side : right;
            end = end < right ? end : right;
            tw_watch(core, tw_resolve_halo(sim, row + 4 * x), 4 * (end - x), false);
        }
    }
}

/* Checks and watches the planes that a MAC reads, and returns the number of the first. */
static uint32_t read_planes(tw_core *core, uint32_t address, uint32_t words, tap_window t)
{
    const tw_sim *sim = core->sim;
    uint32_t plane = tw_require_planes(core, address, words);
    uint32_t rows = core->groups * core->group_rows;
    for (uint32_t i = 0; core->is_watched && i < words; i++) {
        if (core->taps)
            watch_taps(core, plane + i, (int)rows, t);
        else
            tw_watch(core, address + i * sim->plane_bytes, 4 * rows * sim->side, false);
    }
    return plane;
}

static void count_mac_events(tw_core *core, const stream *weights, int accumulators, tap_window t)
{
    uint64_t *events = core->tally.events;
    uint64_t reads = (uint64_t)weights->count * weights->groups * weights->lanes, hops = 0;
    for (int y = t.dy; y < t.dy + t.height; y++)
        for (int x = t.dx; x < t.dx + t.width; x++)
            hops += abs(y) + abs(x);
    events[TW_EVENT_MAC] += reads * 4 * accumulators;
    events[TW_EVENT_LRM_READ_BYTE] += reads * 4;
    events[TW_EVENT_HOP] += hops ? reads / (t.height * t.width) * hops : 0;
}

void tw_execute_mac(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    uint32_t shape = core->x[in->word >> 27], words = tw_bits(shape, 0, 16);
    bool is_4bit = shape & TW_MAC_4BIT_WEIGHTS;
    tw_mac_job job = {.sums = (tw_word *)tw_register(core, in->rd),
                      .sum_stride = sim->pes,
                      .accumulators = (int)tw_bits(shape, 16, 4) + 1,
                      .data_stride = sim->plane_stride,
                      .signed_data = shape & TW_MAC_SIGNED_DATA,
                      .signed_weights = shape & TW_MAC_SIGNED_WEIGHTS};
    if (job.accumulators > MAX_ACCUMULATORS || shape >= 2 * TW_MAC_4BIT_WEIGHTS)
        tw_core_fault(core, "illegal instruction: 0x%08x is not a MAC shape", shape);
    if (is_4bit && !sim->hw.four_bit_weights)
        tw_core_illegal(core, "this hardware has no 4-bit weights");
    tw_require_registers(core, in->rd, job.accumulators);
    tap_window t = read_taps(core);
    stream weights = {.start = core->x[in->rs2],
                      .bytes = job.accumulators * (is_4bit ? 2 : 4),
                      .count = words * t.height * t.width,
                      .step = (int32_t)core->weight_step,
                      .group_stride = (int32_t)core->weight_group_stride};
    split_among_groups(core, &weights);
    uint32_t plane = read_planes(core, core->x[in->rs1], words, t);
    if (words == 0) {
        tw_spend(core, TW_CAUSE_COMPUTE, 1);
        return;
    }
    tw_stream_work streamed = read_stream(core, &weights, job.accumulators, is_4bit);

    job.lanes = weights.lanes;
    if (!core->taps || (t.height == 1 && t.dy == 0 && !core->has_written_ring))
        multiply_in_place(core, job, &weights, plane, t, is_4bit);
    else
        multiply_taps(core, job, &weights, plane, t, is_4bit);

    count_mac_events(core, &weights, job.accumulators, t);
    tw_time_mac(core, &(tw_mac_work){in->rd, job.accumulators, plane, words, weights.count},
                &streamed);
}

void tw_execute_load_groups(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    uint32_t registers = (in->word >> 25) + 1;
    tw_require_registers(core, in->rd, registers);
    stream words = {.start = core->x[in->rs1],
                    .bytes = 4 * registers,
                    .count = 1,
                    .group_stride = (int32_t)core->x[in->rs2]};
    split_among_groups(core, &words);
    tw_stream_work streamed = read_stream(core, &words, (int)registers, false);
    for (uint32_t j = 0; j < registers; j++)
        sim->host->splat_groups((tw_word *)tw_register(core, in->rd + j), words.lanes,
                                piece_of(core, &words, 0, 0) + 4 * j, words.group_stride,
                                words.groups);
    core->tally.events[TW_EVENT_LANE_OP] += registers * words.groups * words.lanes;
    tw_time_groups(core, in->rd, registers, words.groups * words.lanes < sim->pes, &streamed);
}

void tw_execute_shift(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    int dy = tw_signed_bits(core->x[in->rs2], 8, 8), dx = tw_signed_bits(core->x[in->rs2], 0, 8);
    int side = (int)sim->side, rows = side - abs(dy), columns = side - abs(dx);
    int hops = abs(dy) + abs(dx);
    if (rows > 0 && columns > 0) {
        const tw_word *source = memcpy(core->scratch, tw_register(core, in->rs1), sim->plane_bytes);
        int first = (dy < 0 ? -dy : 0) * side + (dx < 0 ? -dx : 0);
        sim->host->copy_rows((tw_word *)tw_register(core, in->rd) + first, 4 * side,
                             source + first + dy * side + dx, 4 * side, 4 * columns, rows);
        core->tally.events[TW_EVENT_HOP] += (uint64_t)rows * columns * hops;
    }
    tw_time_mesh(core, &(tw_mesh_work){.a = in->rs1,
                                       .b = -1,
                                       .d = in->rd,
                                       .bytes = sim->plane_bytes,
                                       .reads_d = true,
                                       .writes_words = true,
                                       .more_turns = hops,
                                       .is_shift = true});
}
