/* The time of the mesh: its queue, its sequencer, the MACs and the stream of their weights. */
#include "sim/machine.h"

#include <math.h>

/* Retires the instruction into the queue. The sequencer can issue it from `issue` on. */
static inline void enter_queue(tw_core *core)
{
    tw_pipeline *p = &core->pipeline;
    p->scalar = tw_later(p->scalar, p->left_queue[p->queued % TW_MESH_QUEUE_DEPTH]) + 1;
    p->issue = tw_later(p->issue, p->scalar);
}

static inline void leave_queue(tw_core *core, tw_cause cause)
{
    tw_pipeline *p = &core->pipeline;
    p->left_queue[p->queued++ % TW_MESH_QUEUE_DEPTH] = p->issue;
    tw_reach(core, cause, p->issue);
}

/* Waits for the scoreboard, and takes a cycle. */
static inline void issue_uop(tw_pipeline *p, uint32_t reads, int d, bool is_late)
{
    if (p->issue < p->mac_end + TW_MAC_LATENCY)
        for (uint32_t used = reads | 1u << d; used; used &= used - 1)
            p->issue = tw_later(p->issue, p->summed[__builtin_ctz(used)]);
    p->issue += p->issue == p->late_issue && reads & p->late_register;
    p->late_issue = ++p->issue;
    p->late_register = (uint32_t)is_late << d;
}

/* The last uop takes the LRM from the MACs for a cycle, if they are stepping. */
static void claim_lrm(tw_core *core)
{
    tw_pipeline *p = &core->pipeline;
    core->traffic.bytes[TW_LRM_CYCLES]++;
    if (p->issue < p->mac_start || p->issue >= p->mac_end)
        return;
    for (uint32_t left = p->mac_registers; left; left &= left - 1)
        p->summed[__builtin_ctz(left)]++;
    p->mesh_idle = tw_later(p->mesh_idle, p->mac_end++ + TW_MESH_DRAIN_CYCLES);
    tw_reach(core, TW_CAUSE_COMPUTE, p->mac_end);
}

static inline void finish_uops(tw_core *core, tw_cause cause)
{
    tw_pipeline *p = &core->pipeline;
    p->mesh_idle = tw_later(p->mesh_idle, p->issue - 1 + TW_MESH_DRAIN_CYCLES);
    leave_queue(core, cause);
}

static inline void require_words(tw_core *core, uint32_t registers)
{
    if (registers & core->masks.stale_words)
        tw_convert_masks(core, registers, 0);
}

static inline void write_words(tw_core *core, uint32_t registers)
{
    core->masks.stale_words &= ~registers;
    core->masks.current_predicates &= ~registers;
}

/* Has the mover convert what the instruction reads in the form that is not current. */
static void follow_masks(tw_core *core, const tw_mesh_work *work, uint32_t registers)
{
    tw_mask_forms *masks = &core->masks;
    bool is_partial = work->is_masked || work->bytes & (core->sim->plane_bytes - 1);
    bool copies_mask = work->is_copy && registers == 1 && masks->stale_words >> work->a & 1;
    uint32_t d = tw_registers_of(work->d, registers);
    uint32_t reads = (work->a < 0 || copies_mask ? 0 : tw_registers_of(work->a, registers)) |
                     (work->b < 0 ? 0 : tw_registers_of(work->b, registers)) |
                     (work->reads_d || (work->writes_words && is_partial) ? d : 0);
    tw_convert_masks(core, reads,
                     work->reads_predicates | (work->writes_predicate && is_partial ? d : 0));
    if (work->writes_predicate || copies_mask) {
        masks->stale_words |= d;
        masks->current_predicates |= d;
    } else if (work->writes_words) {
        write_words(core, d);
    }
}

void tw_time_mesh(tw_core *core, const tw_mesh_work *work)
{
    const tw_sim *sim = core->sim;
    tw_pipeline *p = &core->pipeline;
    uint32_t registers = (work->bytes + sim->plane_bytes - 1) >> sim->plane_shift;
    if (registers == 0) {
        tw_spend(core, TW_CAUSE_COMPUTE, 1);
        return;
    }
    if (core->masks.current_predicates || work->reads_predicates || work->writes_predicate)
        follow_masks(core, work, registers);
    enter_queue(core);
    uint32_t sources = (work->a < 0 ? 0 : 1u << work->a) | (work->b < 0 ? 0 : 1u << work->b);
    for (uint32_t k = 0; k < registers; k++) {
        bool is_partial = work->is_masked || (k + 1) << sim->plane_shift > work->bytes;
        uint32_t old = (uint32_t)(work->reads_d || (work->writes_words && is_partial)) << work->d;
        uint32_t plane = work->plane + k;
        if (work->uses_lrm && !work->writes_words && plane >= p->mac_first_plane &&
            plane < p->mac_end_plane)
            p->issue = tw_later(p->issue, p->mac_end);
        issue_uop(p, (sources | old) << k, work->d + (int)k, work->is_late);
        if (work->uses_lrm)
            claim_lrm(core);
        if (work->is_shift)
            tw_reach(core, TW_CAUSE_COMPUTE, p->issue);
        p->issue += work->more_turns;
    }
    finish_uops(core, work->is_shift ? TW_CAUSE_DATA_ARRAY : TW_CAUSE_COMPUTE);
}

void tw_time_pack(tw_core *core, int packed, int wide, int words)
{
    require_words(core, tw_registers_of(wide, 4 * words));
    write_words(core, tw_registers_of(packed, words));
    enter_queue(core);
    for (int pair = 0; pair < 2 * words; pair++)
        issue_uop(&core->pipeline, tw_registers_of(wide + 2 * pair, 2), packed + pair / 2, false);
    finish_uops(core, TW_CAUSE_COMPUTE);
}

void tw_time_unpack(tw_core *core, int wide, int packed, int words)
{
    require_words(core, tw_registers_of(packed, words));
    write_words(core, tw_registers_of(wide, 4 * words));
    enter_queue(core);
    for (int byte = 0; byte < 4 * words; byte++)
        issue_uop(&core->pipeline, 1u << (packed + byte / 4), wide + byte, false);
    finish_uops(core, TW_CAUSE_COMPUTE);
}

/* Queues the instruction along with its stream. Returns the stream's price. */
static tw_walk_price request_stream(tw_core *core, const tw_stream_work *stream)
{
    tw_pipeline *p = &core->pipeline;
    tw_walk_price price = tw_price_walk(&core->sim->hw, &core->walks, &stream->walk);
    uint64_t *begun = &p->stream_begun[p->streams++ % TW_STREAM_REQUESTS];
    p->scalar = tw_later(p->scalar, *begun);
    enter_queue(core);
    uint64_t requested = p->scalar - 1;
    p->next_round = fmax(p->next_round, (double)(requested + TW_STREAM_LEAD_CYCLES));
    *begun = (uint64_t)p->next_round - TW_L2_PORT_STAGES;
    p->next_store = requested + TW_WEIGHT_GUARD_CYCLES;
    p->weights_end = tw_later(p->weights_read > requested ? p->weights_end : 0, stream->end);
    core->traffic.bytes[TW_L2_ROUNDS] += price.rounds;
    tw_add_bytes(core, TW_L2_READ, price.words * TW_L2_WORD_BYTES);
    return price;
}

/*
 * Reads a stream beat by beat, as far ahead as the buffer allows, while the mesh takes its `steps`
 * at `pace` cycles each from `*start` on. Moves `*start` to the first, and returns the end.
 */
static uint64_t flow(tw_core *core, tw_walk_price price, uint32_t steps, uint32_t pace,
                     uint64_t *start)
{
    const tw_sim *sim = core->sim;
    tw_pipeline *p = &core->pipeline;
    uint32_t buffered = sim->l2_latency + TW_STREAM_SPARE_BEATS;
    buffered = buffered < TW_STREAM_RING ? buffered : TW_STREAM_RING;
    double reading = fmax((double)price.rounds / sim->clock.rates[TW_L2_ROUNDS],
                          (double)(price.words * TW_L2_WORD_BYTES) / sim->clock.rates[TW_L2_READ]);
    double beat_cycles = reading / (double)price.beats, round = p->next_round;
    /* Full beats hold a power of two of steps. A step may also take two beats. */
    uint32_t halves = price.beats > steps ? 2 : 1, beat_steps = 1;
    while (beat_steps * price.beats < steps)
        beat_steps *= 2;

    uint64_t now = *start;
    for (uint32_t beat = 1, left = steps; beat <= price.beats; beat++, p->beats++) {
        uint64_t room = p->beat_used[(p->beats - buffered) % TW_STREAM_RING];
        round = fmax(round, (double)(room + TW_L2_PORT_STAGES)) + beat_cycles;
        uint64_t arrival = (uint64_t)round - 1 + sim->l2_latency + TW_STREAM_TAIL_CYCLES;
        uint32_t taken = beat % halves ? 0 : left < beat_steps ? left : beat_steps;
        now = tw_later(now, arrival);
        if (left == steps)
            *start = now;
        left -= taken;
        now += (uint64_t)taken * pace;
        p->beat_used[p->beats % TW_STREAM_RING] = taken ? now - pace : now;
    }
    p->next_round = round;
    p->weights_read = (uint64_t)round + sim->l2_latency;
    return now;
}

/* The lanes of the MACs take the work's steps, for `cause`. */
static void step_lanes(tw_core *core, const tw_mac_work *work, const tw_stream_work *weights,
                       tw_cause cause)
{
    tw_pipeline *p = &core->pipeline;
    uint32_t pace = tw_mac_cycles_per_word(&core->sim->hw, work->accumulators);
    uint32_t registers = tw_registers_of(work->d, work->accumulators);
    write_words(core, registers);
    tw_walk_price price = request_stream(core, weights);
    p->issue = tw_later(p->issue + 1, p->mac_end);
    leave_queue(core, TW_CAUSE_COMPUTE);

    uint64_t stepping = (uint64_t)work->steps * pace;
    p->mac_start = p->issue;
    p->mac_end = flow(core, price, work->steps, pace, &p->mac_start);
    p->mac_registers = registers;
    p->mac_first_plane = work->plane;
    p->mac_end_plane = work->plane + work->words;
    for (int j = 0; j < work->accumulators; j++)
        p->summed[work->d + j] = p->mac_end - 1 + TW_MAC_LATENCY;
    p->mesh_idle = p->mac_end - 1 + TW_MESH_DRAIN_CYCLES;
    tw_reach(core, TW_CAUSE_DATA_OCM, p->mac_end - stepping);
    tw_reach(core, cause, p->mac_end);
}

void tw_time_mac(tw_core *core, const tw_mac_work *work, const tw_stream_work *weights)
{
    require_words(core, tw_registers_of(work->d, work->accumulators));
    step_lanes(core, work, weights, TW_CAUSE_MAC);
    /* An LRM word holds an even plane and the next. */
    core->traffic.bytes[TW_LRM_CYCLES] += (work->plane + work->words + 1) / 2 - work->plane / 2;
}

void tw_time_groups(tw_core *core, int d, uint32_t registers, bool is_partial,
                    const tw_stream_work *words)
{
    if (is_partial)
        require_words(core, tw_registers_of(d, registers));
    step_lanes(core, &(tw_mac_work){.d = d, .accumulators = (int)registers, .steps = 1}, words,
               TW_CAUSE_COMPUTE);
}

uint32_t tw_time_dma(tw_core *core)
{
    const tw_sim *sim = core->sim;
    tw_pipeline *p = &core->pipeline;
    uint32_t rounds = tw_lane_count(&sim->hw) * 4 < (int)sizeof(tw_transfer) ? 2 : 1;
    uint64_t *released = &p->released[p->transfers++ % TW_HELD_TRANSFERS];
    p->scalar = tw_later(tw_later(p->scalar, p->next_dma), *released) + rounds - 1;
    enter_queue(core);
    p->next_dma = p->scalar + 1;
    uint64_t described = p->scalar + 1 + sim->l2_latency;
    p->issue = tw_later(p->issue, p->mac_end) + 1;
    p->mesh_idle = tw_later(p->mesh_idle, p->issue);
    *released = p->issue + 1;
    leave_queue(core, TW_CAUSE_COMPUTE);
    core->traffic.bytes[TW_L2_ROUNDS] += rounds;
    return described > p->issue ? described - p->issue : 0;
}
