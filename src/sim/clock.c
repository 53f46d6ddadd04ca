#include "sim/clock.h"

#include "machine/cost.h"

#include <math.h>
#include <string.h>

/* The order of service. */
enum { INSTRUCTIONS, EXTERNAL_TRANSFERS, LRM_TRANSFERS, PRIORITIES };

typedef struct flow_list {
    tw_flow *flows[2 * TW_CORE_LIMIT];
    int count;
} flow_list;

/* Fewer cycles of work than `negligible`, or bytes a cycle than `drop`, are a rounding error. */
static const double negligible = 1e-6, drop = 1e-12;

static void tell(const tw_clock *clock, tw_sim_event event)
{
    if (clock->options->on_event)
        clock->options->on_event(clock->options->context, &event);
}

static void note(const tw_clock *clock, int core, const char *name, uint32_t value)
{
    tell(clock, (tw_sim_event){core, clock->now, name, value});
}

static uint64_t deadline_after(const tw_clock *clock, uint64_t cycles)
{
    return cycles && cycles < UINT64_MAX - clock->now ? clock->now + cycles : UINT64_MAX;
}

void tw_clock_launch(tw_clock *clock, int core, uint32_t entry)
{
    tw_timeline *line = &clock->timelines[core];
    line->state = TW_CORE_RUNNING;
    line->next = line->count = 0;
    line->begun = line->released = line->draining = false;
    line->deadline = deadline_after(clock, clock->options->cycle_limit);
    line->flow.cluster = core / clock->cluster_size;
    line->awaited_at = 0;
    for (int q = 0; q < TW_QUEUE_COUNT; q++) {
        line->queues[q].count = 0;
        line->queues[q].finished = 0;
    }
    for (int e = 0; e < TW_ENGINE_COUNT; e++) {
        tw_dma_engine *engine = &line->engines[e];
        engine->oldest = engine->flowing = engine->end = 0;
        engine->last_queue = e;
        engine->last_finish = 0;
        engine->flow.cluster = line->flow.cluster;
    }
    note(clock, core, "launch", entry);
}

void tw_clock_resume(tw_clock *clock, int core)
{
    tw_timeline *line = &clock->timelines[core];
    if (line->state != TW_CORE_PAUSED)
        return;
    line->state = TW_CORE_RUNNING;
    line->released = true;
    note(clock, core, "resume", 0);
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void start_flow(tw_flow *flow, uint64_t cycles, const tw_traffic *traffic)
{
    flow->left = (double)cycles;
    double per_cycle = cycles ? 1 / flow->left : 0;
    for (int resource = 0; resource < TW_RESOURCES; resource++)
        flow->demand[resource] = (double)(int64_t)traffic->bytes[resource] * per_cycle;
}

static struct tw_queued_transfer *transfer_at(tw_dma_engine *engine, unsigned number)
{
    return &engine->transfers[number % TW_ENGINE_DEPTH];
}

static void start_transfer(tw_dma_engine *engine)
{
    struct tw_queued_transfer *next = transfer_at(engine, engine->flowing);
    if (next->queue != engine->last_queue)
        next->due = later(next->due + 1, engine->last_finish + TW_TURNAROUND_CYCLES);
    engine->last_queue = next->queue;
    start_flow(&engine->flow, next->cycles, &next->traffic);
}

static void add_transfer(const tw_clock *clock, tw_timeline *line, const tw_step *step)
{
    tw_dma_engine *engine = &line->engines[step->queue < TW_L2_TO_LRM ? step->queue : TW_L2_TO_LRM];
    *transfer_at(engine, engine->end) = (struct tw_queued_transfer){
        step->traffic, step->cycles, clock->now + step->value, step->tail, step->queue};
    if (engine->end++ == engine->flowing)
        start_transfer(engine);
}

/* When a queue that holds at most `unfinished` transfers came to do so. */
static uint64_t finish_of(const tw_dma_queue *queue, uint32_t unfinished)
{
    uint64_t since = unfinished - queue->count; /* how many have finished after that one */
    if (since >= queue->finished || since >= TW_QUEUE_DEPTH)
        return 0;
    return queue->finished_at[(queue->finished - 1 - since) % TW_QUEUE_DEPTH];
}

static void retire_transfers(const tw_clock *clock, int core)
{
    tw_timeline *line = &clock->timelines[core];
    for (tw_dma_engine *engine = line->engines; engine < line->engines + TW_ENGINE_COUNT;
         engine++) {
        if (engine->flowing != engine->end && engine->flow.left <= negligible) {
            struct tw_queued_transfer *flowed = transfer_at(engine, engine->flowing);
            engine->last_finish = flowed->due =
                later(clock->now + flowed->tail, engine->last_finish);
            if (++engine->flowing != engine->end)
                start_transfer(engine);
        }
        for (; engine->oldest != engine->flowing; engine->oldest++) {
            const struct tw_queued_transfer *oldest = transfer_at(engine, engine->oldest);
            if (oldest->due > clock->now)
                break;
            tw_dma_queue *queue = &line->queues[oldest->queue];
            queue->finished_at[queue->finished++ % TW_QUEUE_DEPTH] = clock->now;
            queue->count--;
            note(clock, core, "dma_finish", oldest->queue);
        }
    }
}

static bool at_barrier(const tw_timeline *line)
{
    return line->begun && !line->released && line->steps[line->next].kind == TW_STEP_BARRIER;
}

/* True if every core of the cluster that has not ended was at the barrier. */
static bool open_barrier(tw_clock *clock, int cluster)
{
    tw_timeline *lines = &clock->timelines[cluster * clock->cluster_size];
    for (int i = 0; i < clock->cluster_size; i++)
        if (lines[i].state != TW_CORE_IDLE && !at_barrier(&lines[i]))
            return false;
    for (int i = 0; i < clock->cluster_size; i++)
        lines[i].released = lines[i].state != TW_CORE_IDLE;
    return true;
}

/* Does what a step does as the core reaches it. True if that has freed other cores. */
static bool begin_step(tw_clock *clock, int core, const tw_step *step)
{
    tw_timeline *line = &clock->timelines[core];
    line->begun = true;
    line->since = clock->now;
    switch (step->kind) {
    case TW_STEP_WORK:
        start_flow(&line->flow, step->cycles, &step->traffic);
        return false;
    case TW_STEP_BARRIER:
        note(clock, core, "barrier", 0);
        return open_barrier(clock, line->flow.cluster);
    case TW_STEP_PAUSE:
        note(clock, core, "interrupt", step->value);
        line->state = TW_CORE_PAUSED;
        return false;
    case TW_STEP_NOTE:
        note(clock, core, step->note, step->value);
        return false;
    case TW_STEP_RETURN: {
        note(clock, core, "return", step->value);
        uint64_t deadline = deadline_after(clock, clock->options->drain_timeout);
        line->draining = deadline < line->deadline;
        line->deadline = line->draining ? deadline : line->deadline;
        return false;
    }
    case TW_STEP_END:
        line->state = TW_CORE_IDLE;
        return open_barrier(clock, line->flow.cluster);
    default:
        return false;
    }
}

/* False if the step needs more time. */
static bool finish_step(tw_clock *clock, int core, const tw_step *step)
{
    tw_timeline *line = &clock->timelines[core];
    tw_dma_queue *queue = &line->queues[step->queue];
    uint64_t stall = clock->now - line->since;
    switch (step->kind) {
    case TW_STEP_WORK:
        if (line->flow.left > negligible)
            return false;
        stall -= step->cycles;
        break;
    case TW_STEP_TRANSFER:
        if (queue->count == TW_QUEUE_DEPTH)
            return false;
        note(clock, core, "dma_issue", step->queue);
        line->awaited_at = finish_of(queue, TW_QUEUE_DEPTH - 1);
        queue->count++;
        add_transfer(clock, line, step);
        break;
    case TW_STEP_WAIT:
        if ((uint32_t)queue->count > step->value)
            return false;
        line->awaited_at = finish_of(queue, step->value);
        break;
    case TW_STEP_BARRIER:
    case TW_STEP_PAUSE:
        if (!line->released)
            return false;
        line->released = false;
        break;
    default:
        break;
    }
    if (stall)
        clock->on_stall(clock->context, core, step, stall);
    if (stall && (step->kind == TW_STEP_WAIT || step->kind == TW_STEP_TRANSFER)) {
        const char *name = step->cause == TW_CAUSE_DATA_OCM ? "stall_ocm" : "stall_external";
        tell(clock,
             (tw_sim_event){core, line->since, name, stall < UINT32_MAX ? stall : UINT32_MAX});
    }
    line->begun = false;
    if (++line->next == line->count)
        line->next = line->count = 0;
    return true;
}

/* Plays all that takes no more time. TW_CLOCK_REACHED means that time must pass. */
static tw_clock_stop play_steps(tw_clock *clock, int *stopped)
{
    bool any_can_go_on = false;
    for (int core = 0; core < clock->core_count; core++) {
        tw_timeline *line = &clock->timelines[core];
        bool freed_others = false;
        *stopped = core;
        while (line->state == TW_CORE_RUNNING) {
            if (line->count == 0)
                return TW_CLOCK_STARVED;
            const tw_step *step = &line->steps[line->next];
            if (step->kind == TW_STEP_FAULT)
                return TW_CLOCK_FAULT;
            if (!line->begun)
                freed_others |= begin_step(clock, core, step);
            if (!finish_step(clock, core, step))
                break;
        }
        any_can_go_on |= line->state == TW_CORE_RUNNING && !at_barrier(line);
        if (freed_others)
            core = -1;
    }
    return any_can_go_on ? TW_CLOCK_REACHED : TW_CLOCK_SETTLED;
}

/* What every shared resource gives in a cycle. Each cluster has an L2 of its own. */
enum { SUPPLIES = TW_SHARED_RESOURCES * TW_MAX_CLUSTERS };

static int supply_of(const tw_flow *flow, int port)
{
    bool is_external = port == TW_EXT_READ || port == TW_EXT_WRITE || port == TW_DRAM_BUS;
    return is_external ? port : TW_SHARED_RESOURCES * flow->cluster + port;
}

/* Gives every flow the speed that it wants, if there is enough for that. */
static bool serve_all(const flow_list *list, double supply[SUPPLIES])
{
    double left[SUPPLIES];
    bool is_enough = true;
    memcpy(left, supply, sizeof left);
    for (int i = 0; i < list->count; i++) {
        const tw_flow *flow = list->flows[i];
        for (int port = 0; port < TW_SHARED_RESOURCES; port++)
            is_enough &= (left[supply_of(flow, port)] -= flow->speed * flow->demand[port]) > -drop;
    }
    if (is_enough)
        memcpy(supply, left, sizeof left);
    return is_enough;
}

/* The same for a flow that has its class to itself, which is the usual case. */
static void serve_one(tw_flow *flow, double supply[SUPPLIES])
{
    for (int port = 0; port < TW_SHARED_RESOURCES; port++) {
        double left = supply[supply_of(flow, port)];
        if (flow->speed * flow->demand[port] > left + drop && flow->demand[port] > 0)
            flow->speed = left > drop ? left / flow->demand[port] : 0;
    }
    for (int port = 0; port < TW_SHARED_RESOURCES; port++)
        supply[supply_of(flow, port)] -= flow->speed * flow->demand[port];
}

/* A flow that can still take more. Its share is counted in bytes at its busiest port. */
typedef struct claim {
    tw_flow *flow;
    double wanted_speed, speed_per_byte;
} claim;

/* Raises all shares together until a flow is content or a port runs dry. */
static void raise_shares(const claim *claims, int count, double supply[SUPPLIES])
{
    double load[SUPPLIES] = {0}, rise = INFINITY;
    for (const claim *c = claims; c < claims + count; c++) {
        double room = (c->wanted_speed - c->flow->speed) / c->speed_per_byte;
        rise = room < rise ? room : rise;
        for (int port = 0; port < TW_SHARED_RESOURCES; port++)
            load[supply_of(c->flow, port)] += c->flow->demand[port] * c->speed_per_byte;
    }
    for (int i = 0; i < SUPPLIES; i++)
        if (load[i] > 0 && supply[i] < rise * load[i])
            rise = supply[i] > 0 ? supply[i] / load[i] : 0;
    for (int i = 0; i < SUPPLIES; i++)
        supply[i] -= rise * load[i];
    for (const claim *c = claims; c < claims + count; c++)
        c->flow->speed += rise * c->speed_per_byte;
}

static bool can_rise(const claim *c, const double supply[SUPPLIES])
{
    if (c->flow->speed >= c->wanted_speed * (1 - 1e-12)) {
        c->flow->speed = c->wanted_speed;
        return false;
    }
    for (int port = 0; port < TW_SHARED_RESOURCES; port++)
        if (c->flow->demand[port] > 0 && supply[supply_of(c->flow, port)] < drop)
            return false;
    return true;
}

/* Equal shares, where what one flow cannot use goes to the others. */
static void share_equally(const flow_list *list, double supply[SUPPLIES])
{
    claim claims[2 * TW_CORE_LIMIT];
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        tw_flow *flow = list->flows[i];
        double most = 0;
        for (int port = 0; port < TW_SHARED_RESOURCES; port++)
            most = flow->demand[port] > most ? flow->demand[port] : most;
        if (most > 0) {
            claims[count++] = (claim){flow, flow->speed, 1 / most};
            flow->speed = 0;
        }
    }
    while (count > 0) {
        raise_shares(claims, count, supply);
        for (int i = count; i-- > 0;)
            if (!can_rise(&claims[i], supply))
                claims[i] = claims[--count];
    }
}

/* A transfer gets the cycles of the LRM that its core's instructions leave. */
static void yield_to_pes(tw_clock *clock)
{
    for (tw_timeline *line = clock->timelines; line < clock->timelines + clock->core_count;
         line++) {
        tw_flow *transfer = &line->engines[TW_L2_TO_LRM].flow;
        if (line->state == TW_CORE_IDLE || line->steps[line->next].kind != TW_STEP_WORK)
            continue;
        double left = 1 - line->flow.speed * line->flow.demand[TW_LRM_CYCLES];
        if (transfer->speed * transfer->demand[TW_LRM_CYCLES] > left + drop)
            transfer->speed = left > drop ? left / transfer->demand[TW_LRM_CYCLES] : 0;
    }
}

static bool any_asks_for(const flow_list lists[PRIORITIES], tw_port_id port)
{
    for (const flow_list *list = lists; list < lists + LRM_TRANSFERS; list++)
        for (int i = 0; i < list->count; i++)
            if (list->flows[i]->demand[port] > 0)
                return true;
    return false;
}

static void set_speeds(tw_clock *clock, const flow_list lists[PRIORITIES])
{
    double supply[SUPPLIES];
    for (int cluster = 0; cluster < TW_MAX_CLUSTERS; cluster++)
        memcpy(supply + cluster * TW_SHARED_RESOURCES, clock->rates, sizeof clock->rates);
    if (supply[TW_DRAM_BUS] > 0 && any_asks_for(lists, TW_EXT_READ) &&
        any_asks_for(lists, TW_EXT_WRITE))
        supply[TW_DRAM_BUS] *= clock->mixed_share;
    for (const flow_list *list = lists; list < lists + PRIORITIES; list++) {
        if (list == &lists[LRM_TRANSFERS] && list->count)
            yield_to_pes(clock);
        if (list->count == 1)
            serve_one(list->flows[0], supply);
        else if (list->count && !serve_all(list, supply))
            share_equally(list, supply);
    }
}

static void enlist(flow_list *list, tw_flow *flow)
{
    flow->speed = flow->left >= 1 ? 1 : flow->left;
    list->flows[list->count++] = flow;
}

/* Lists what is flowing now, and returns when a transfer next starts or finishes, or `until`. */
static uint64_t list_flows(tw_clock *clock, flow_list lists[PRIORITIES], uint64_t until)
{
    for (int priority = 0; priority < PRIORITIES; priority++)
        lists[priority].count = 0;
    for (int core = 0; core < clock->core_count; core++) {
        tw_timeline *line = &clock->timelines[core];
        if (line->state == TW_CORE_IDLE)
            continue;
        if (line->steps[line->next].kind == TW_STEP_WORK)
            enlist(&lists[INSTRUCTIONS], &line->flow);
        for (int e = 0; e < TW_ENGINE_COUNT; e++) {
            tw_dma_engine *engine = &line->engines[e];
            if (engine->oldest != engine->flowing)
                until = earlier(until, transfer_at(engine, engine->oldest)->due);
            if (engine->flowing == engine->end)
                continue;
            uint64_t start = transfer_at(engine, engine->flowing)->due;
            if (start > clock->now)
                until = earlier(until, start);
            else
                enlist(&lists[e < TW_L2_TO_LRM ? EXTERNAL_TRANSFERS : LRM_TRANSFERS],
                       &engine->flow);
        }
    }
    return until;
}

/* Moves on to the next cycle at which anything starts or ends, or to `until`. */
static void pass_time(tw_clock *clock, uint64_t until)
{
    flow_list lists[PRIORITIES];
    uint64_t cycles = list_flows(clock, lists, until) - clock->now;
    set_speeds(clock, lists);
    for (const flow_list *list = lists; list < lists + PRIORITIES; list++) {
        for (int i = 0; i < list->count; i++) {
            const tw_flow *flow = list->flows[i];
            /* A last cycle that is not full comes on its own, to leave the rest to others. */
            if (flow->left <= flow->speed * (double)cycles)
                cycles = flow->speed > 0 ? (uint64_t)(flow->left / flow->speed + 1e-9) : 0;
        }
    }
    cycles += cycles == 0;
    for (const flow_list *list = lists; list < lists + PRIORITIES; list++)
        for (int i = 0; i < list->count; i++)
            list->flows[i]->left -= list->flows[i]->speed * (double)cycles;
    clock->now += cycles;
    for (int core = 0; core < clock->core_count; core++)
        if (clock->timelines[core].state != TW_CORE_IDLE)
            retire_transfers(clock, core);
}

tw_clock_stop tw_clock_advance(tw_clock *clock, uint64_t until, int *core)
{
    for (;;) {
        tw_clock_stop stop = play_steps(clock, core);
        if (stop != TW_CLOCK_REACHED || clock->now >= until)
            return stop;
        uint64_t limit = until;
        for (*core = 0; *core < clock->core_count; ++*core) {
            const tw_timeline *line = &clock->timelines[*core];
            if (line->state != TW_CORE_RUNNING)
                continue;
            if (line->deadline <= clock->now)
                return TW_CLOCK_OVERDUE;
            limit = earlier(limit, line->deadline);
        }
        pass_time(clock, limit);
    }
}
