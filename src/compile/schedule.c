/*
 * Loads start in the order in which they are needed, each as soon as its slot is free. A rough
 * clock tells whether starting one early would keep the core waiting for a store.
 */
#include "compile/schedule.h"

#include "compile/tile.h"
#include "machine/cost.h"

#include <math.h>
#include <tilewright/isa.h>

typedef struct copy_queue {
    const tw_copy *copies;
    int count, started, awaited;
    double *finish; /* of each copy, by the rough clock */
    const tw_port *port;
    tw_scheduled_kind start, await;
} copy_queue;

typedef struct scheduler {
    tw_plan *plan;
    copy_queue loads, stores;
    double now;
} scheduler;

static void add(scheduler *s, tw_scheduled action)
{
    *TW_PUSH(s->plan->arena, s->plan->actions, s->plan->action_count) = action;
}

static void start_next(scheduler *s, copy_queue *q)
{
    const tw_copy *copy = &q->copies[q->started];
    /* Its latency passes while the one before it flows. */
    double bytes = copy->element_bytes,
           begin = s->now + tw_ext_transfer_delay(s->plan->hw, q->port);
    begin = q->started ? fmax(begin, q->finish[q->started - 1]) : begin;
    for (int d = 0; d < copy->dim_count; d++)
        bytes *= (double)copy->dims[d].count;
    q->finish[q->started++] = begin + bytes / tw_port_rate(s->plan->hw, q->port);
    /* A full queue holds the core until its oldest transfer is done. */
    q->awaited = (int)tw_max(q->awaited, q->started - TW_QUEUE_DEPTH);
    add(s, (tw_scheduled){q->start, .copy = copy});
}

static void await(scheduler *s, copy_queue *q, int index)
{
    if (index < q->awaited)
        return;
    q->awaited = index + 1;
    s->now = fmax(s->now, q->finish[index]);
    add(s, (tw_scheduled){q->await, .unfinished = q->started - q->awaited});
}

/* The latest store that may still be reading these bytes of L2, or -1. */
static int store_reading(const scheduler *s, int64_t from, int64_t to)
{
    for (int i = s->stores.started - 1; i >= s->stores.awaited; i--)
        if (s->stores.copies[i].l2 < to && from < s->stores.copies[i].l2_end)
            return i;
    return -1;
}

static void start_loads(scheduler *s, int run)
{
    copy_queue *loads = &s->loads;
    while (loads->started < loads->count) {
        const tw_copy *load = &loads->copies[loads->started];
        if (load->ready > run)
            return;
        int store = (int)tw_max(load->after, store_reading(s, load->l2, load->l2_end));
        bool would_wait = (store >= s->stores.awaited && s->stores.finish[store] > s->now) ||
                          loads->started - loads->awaited == TW_QUEUE_DEPTH;
        if (would_wait && load->run > run)
            return;
        await(s, &s->stores, store);
        start_next(s, loads);
    }
}

static copy_queue open_queue(const tw_plan *plan, const tw_copy *copies, int count, bool stores)
{
    return (copy_queue){.copies = copies,
                        .count = count,
                        .finish = TW_NEW(plan->arena, double, count),
                        .port = stores ? &plan->hw->ext_write : &plan->hw->ext_read,
                        .start = stores ? TW_ACTION_STORE : TW_ACTION_LOAD,
                        .await = stores ? TW_ACTION_AWAIT_STORES : TW_ACTION_AWAIT_LOADS};
}

double tw_schedule_plan(tw_plan *plan)
{
    plan->actions = NULL;
    plan->action_count = 0;
    tw_copies copies = tw_list_copies(plan);
    scheduler s = {.plan = plan,
                   .loads = open_queue(plan, copies.loads, copies.load_count, false),
                   .stores = open_queue(plan, copies.stores, copies.store_count, true)};
    int needed = 0;
    for (int i = 0; i < copies.run_count; i++) {
        const tw_kernel_call *run = &copies.runs[i];
        const tw_planned_kernel *kernel = plan->kernels[run->kernel];
        if (run->first == 0)
            add(&s, (tw_scheduled){TW_ACTION_ENTER, .run = run});
        start_loads(&s, i);
        while (needed < copies.load_count && copies.loads[needed].run == i)
            needed++;
        await(&s, &s.loads, needed - 1);
        await(&s, &s.stores, store_reading(&s, run->written_from, run->written_to));
        start_loads(&s, i); /* the waits may have cleared the way for more */

        add(&s, (tw_scheduled){TW_ACTION_RUN, .run = run});
        s.now += kernel->estimated_cycles * (double)(run->last - run->first) /
                 (double)tw_steps_inside(kernel, -1);
        while (s.stores.started < copies.store_count && copies.stores[s.stores.started].run == i)
            start_next(&s, &s.stores);
        if (kernel->call && (i + 1 == copies.run_count || run[1].kernel != run->kernel)) {
            add(&s, (tw_scheduled){TW_ACTION_CALL, .run = run});
            s.loads.awaited = s.loads.started;
            s.stores.awaited = s.stores.started;
        }
    }
    await(&s, &s.stores, copies.store_count - 1);
    return s.now;
}
