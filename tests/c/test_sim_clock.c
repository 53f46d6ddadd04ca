/*
 * The simulator's clock jumps from event to event. The one here is written from docs/timing.md
 * alone, and hands out every resource in every cycle. Both time random steps on contending cores.
 */
#include "sim/clock.h"
#include "sim_bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRANSFERS (TW_L2_BASE + (1 << 20))

enum { CORES = 4, OPS = 400, OPS_A_BARRIER = 150, ENGINES = 3, TURNAROUND = 4 };

/* A step as the slow clock runs it. */
typedef struct task {
    tw_step step;
    double done; /* from 0 to 1 */
    uint64_t starts, ends;
} task;

typedef struct engine {
    task *tasks[OPS];
    int count, flowing;
} engine;

typedef struct core {
    task tasks[2 * OPS];
    int count, next;
    engine engines[ENGINES];
    uint64_t end;
} core;

static struct {
    uint64_t seed, now;
    int cores, cluster_size;
    double rates[TW_RESOURCES];
    core core[CORES];
    FILE *text;
    tw_transfer transfers[CORES * OPS];
    int transfer_count;
} w;

static int pick(int low, int high)
{
    return (int)random_between(&w.seed, low, high);
}

static tw_step random_step(void)
{
    static const tw_port_id l2_ports[] = {TW_L2_WRITE, TW_L2_READ, TW_L2_READ, TW_L2_WRITE};
    int kind = pick(0, 9), queue = pick(0, 3), cycles = pick(1, pick(0, 1) ? 20 : 400);
    if (kind < 2)
        return (tw_step){TW_STEP_WAIT, queue, .value = pick(0, 2)};
    tw_step step = {kind < 6 ? TW_STEP_WORK : TW_STEP_TRANSFER, queue, .cycles = cycles,
                    .value = pick(4, 110), .tail = pick(2, 20)};
    uint64_t *use = step.traffic.bytes;
    use[TW_L2_ROUNDS] = pick(1, cycles);
    use[l2_ports[queue]] = (uint64_t)(w.rates[l2_ports[queue]] * pick(1, cycles));
    if (queue < TW_L2_TO_LRM)
        use[TW_EXT_READ + queue] = (uint64_t)(w.rates[TW_EXT_READ + queue] * pick(1, cycles));
    else
        use[TW_LRM_CYCLES] = pick(1, cycles);
    return step;
}

static void invent_steps(core *c)
{
    for (int i = 1; i <= OPS; i++)
        c->tasks[c->count++].step =
            i % OPS_A_BARRIER ? random_step() : (tw_step){.kind = TW_STEP_BARRIER};
    for (int queue = 0; queue < TW_QUEUE_COUNT; queue++)
        c->tasks[c->count++].step = (tw_step){TW_STEP_WAIT, .queue = queue};
}

static bool is_done(const task *t)
{
    return (1 - t->done) * (double)t->step.cycles < 1e-6;
}

static engine *engine_of(core *c, int queue)
{
    return &c->engines[queue < ENGINES ? queue : ENGINES - 1];
}

static uint32_t unfinished(core *c, int queue)
{
    const engine *e = engine_of(c, queue);
    uint32_t count = 0;
    for (int i = 0; i < e->count; i++)
        count += e->tasks[i]->step.queue == queue && (i >= e->flowing || e->tasks[i]->ends > w.now);
    return count;
}

static task *flowing_task(const engine *e)
{
    if (e->flowing == e->count)
        return NULL;
    task *t = e->tasks[e->flowing];
    const task *before = e->flowing ? e->tasks[e->flowing - 1] : NULL;
    bool turns = before ? before->step.queue != t->step.queue : t->step.queue == TW_LRM_TO_L2;
    if (turns && before && w.now < before->ends + TURNAROUND)
        return NULL;
    return w.now >= t->starts + turns ? t : NULL;
}

static void open_barriers(void)
{
    for (int first = 0; first < w.cores; first += w.cluster_size) {
        int arrived = 0;
        for (core *c = w.core + first; c < w.core + first + w.cluster_size; c++)
            arrived += c->next < c->count && c->tasks[c->next].step.kind == TW_STEP_BARRIER;
        for (int i = 0; arrived == w.cluster_size && i < arrived; i++)
            w.core[first + i].next++;
    }
}

/* Goes past all that is over, and returns whether the core has more to do. */
static bool settle(core *c)
{
    for (engine *e = c->engines; e < c->engines + ENGINES; e++) {
        if (e->flowing == e->count || !is_done(e->tasks[e->flowing]))
            continue;
        uint64_t before = e->flowing ? e->tasks[e->flowing - 1]->ends : 0;
        task *t = e->tasks[e->flowing++];
        t->ends = w.now + t->step.tail > before ? w.now + t->step.tail : before;
    }
    for (; c->next < c->count; c->next++, c->end = w.now) {
        task *t = &c->tasks[c->next];
        const tw_step *step = &t->step;
        if (step->kind == TW_STEP_WORK       ? !is_done(t)
            : step->kind == TW_STEP_TRANSFER ? unfinished(c, step->queue) == TW_QUEUE_DEPTH
            : step->kind == TW_STEP_WAIT     ? unfinished(c, step->queue) > step->value
                                             : true)
            return true;
        if (step->kind == TW_STEP_TRANSFER) {
            engine *e = engine_of(c, step->queue);
            t->starts = w.now + step->value;
            e->tasks[e->count++] = t;
        }
    }
    return false;
}

typedef struct eater {
    task *task;
    double *pots[TW_RESOURCES];
    double most, hunger; /* its bytes at its busiest port, and those of them that it still wants */
} eater;

static double appetite(const eater *e, int resource)
{
    return e->hunger > 0 ? (double)e->task->step.traffic.bytes[resource] / e->most : 0;
}

/* Tasks of one priority take equal helpings, round after round, until none can take more. */
static void serve(eater *eaters, int count)
{
    for (;;) {
        double helping = INFINITY;
        for (eater *e = eaters; e < eaters + count; e++)
            for (int r = 0; r < TW_RESOURCES; r++)
                if (e->hunger < 1e-11 || (appetite(e, r) > 0 && *e->pots[r] < 1e-11))
                    e->hunger = 0;
        for (const eater *e = eaters; e < eaters + count; e++) {
            for (int r = 0; r < TW_RESOURCES; r++) {
                double all = 0;
                for (const eater *other = eaters; other < eaters + count; other++)
                    all += other->pots[r] == e->pots[r] ? appetite(other, r) : 0;
                if (appetite(e, r) > 0)
                    helping = fmin(helping, fmin(e->hunger, *e->pots[r] / all));
            }
        }
        if (helping == INFINITY)
            return;
        for (eater *e = eaters; e < eaters + count; e++) {
            if (e->hunger <= 0)
                continue;
            for (int r = 0; r < TW_RESOURCES; r++)
                *e->pots[r] -= helping * appetite(e, r);
            e->hunger -= helping;
            e->task->done += helping / e->most;
        }
    }
}

static void tick(void)
{
    double supply[CORES][TW_RESOURCES];
    eater eaters[3][2 * CORES];
    int counts[3] = {0};
    for (int i = 0; i < w.cores; i++) {
        core *c = &w.core[i];
        memcpy(supply[i], w.rates, sizeof w.rates);
        bool works = c->next < c->count && c->tasks[c->next].step.kind == TW_STEP_WORK;
        task *tasks[] = {works ? &c->tasks[c->next] : NULL, flowing_task(&c->engines[0]),
                         flowing_task(&c->engines[1]), flowing_task(&c->engines[2])};
        static const int priorities[] = {0, 1, 1, 2};
        for (int k = 0; k < COUNT(tasks); k++) {
            if (!tasks[k])
                continue;
            eater *e = &eaters[priorities[k]][counts[priorities[k]]++];
            *e = (eater){.task = tasks[k]};
            for (int r = 0; r < TW_RESOURCES; r++) {
                bool is_external = r == TW_EXT_READ || r == TW_EXT_WRITE;
                e->pots[r] = &supply[is_external          ? 0
                                     : r == TW_LRM_CYCLES ? i
                                                          : i / w.cluster_size][r];
                e->most = fmax(e->most, (double)e->task->step.traffic.bytes[r]);
            }
            e->hunger = e->most * fmin(1.0 / (double)e->task->step.cycles, 1 - e->task->done);
        }
    }
    for (int priority = 0; priority < 3; priority++)
        serve(eaters[priority], counts[priority]);
}

static void run_slowly(void)
{
    for (;; w.now++) {
        bool busy = false;
        for (int i = 0; i < w.cores; i++)
            busy |= settle(&w.core[i]);
        if (!busy)
            return;
        open_barriers();
        for (int i = 0; i < w.cores; i++)
            settle(&w.core[i]);
        tick();
    }
}

static void ignore_stall(void *context, int index, const tw_step *step, uint64_t cycles)
{
    (void)context, (void)index, (void)step, (void)cycles;
}

static uint64_t run_quickly(void)
{
    static tw_timeline lines[CORES];
    static tw_step steps[CORES][2 * OPS];
    tw_clock clock = {.core_count = w.cores,
                      .cluster_size = w.cluster_size,
                      .timelines = lines,
                      .options = &(tw_sim_options){0},
                      .on_stall = ignore_stall};
    memcpy(clock.rates, w.rates, sizeof clock.rates);
    for (int i = 0; i < w.cores; i++) {
        lines[i].steps = steps[i];
        tw_clock_launch(&clock, i, 0);
        for (int k = 0; k < w.core[i].count; k++)
            steps[i][lines[i].count++] = w.core[i].tasks[k].step;
        steps[i][lines[i].count++] = (tw_step){.kind = TW_STEP_END};
    }
    int stopped;
    assert_int_equal(tw_clock_advance(&clock, UINT64_MAX, &stopped), TW_CLOCK_SETTLED);
    return clock.now;
}

static void start_world(uint64_t seed, int cores, int clusters)
{
    memset(&w, 0, sizeof w);
    w.seed = seed;
    w.cluster_size = cores;
    w.cores = cores * clusters;
}

static void check(uint64_t seed, int cores, int clusters, double l2_rate)
{
    start_world(seed, cores, clusters);
    w.rates[TW_L2_READ] = w.rates[TW_L2_WRITE] = l2_rate;
    w.rates[TW_EXT_READ] = w.rates[TW_EXT_WRITE] = 128 / 1.7 * 0.8;
    w.rates[TW_L2_ROUNDS] = w.rates[TW_LRM_CYCLES] = 1;
    for (int i = 0; i < w.cores; i++)
        invent_steps(&w.core[i]);
    run_slowly();
    assert_int_equal(run_quickly(), w.now);
}

static void both_clocks_agree(void **state)
{
    (void)state;
    check(1, 1, 1, 460.8);
    check(2, 1, 1, 135);
    check(3, 2, 1, 460.8);
    check(4, 4, 1, 460.8);
    check(5, 2, 2, 210);
    check(6, 1, 3, 460.8);
}

static void set(const char *name, uint32_t value)
{
    fprintf(w.text, "lui %s, %%hi(%u); addi %s, %s, %%lo(%u)\n", name, value, name, name, value);
}

static void add_transfer(void)
{
    static const char *const ends[] = {"a2, a0", "a0, a2", "a0, a1", "a1, a0"};
    int queue = pick(0, 3), words = 16 * pick(1, queue < 2 ? 200 : 2000);
    w.transfers[w.transfer_count] =
        (tw_transfer){TW_TRANSFER_FORMAT(4, 1, 0, 0), .dims = {{words, 4, 4}}};
    set("t0", TRANSFERS + w.transfer_count++ * sizeof(tw_transfer));
    fprintf(w.text, ".insn r4 0x0b, 1, 0, x0, t0, %s\n", ends[queue]);
}

static void add_instruction(void)
{
    int kind = pick(0, 11), words = 16 * pick(1, 512), port = pick(0, 1) + (pick(0, 5) ? 0 : 2);
    if (kind < 4) {
        add_transfer();
    } else if (kind < 6) {
        int queue = pick(0, 3), unfinished = pick(0, 2);
        fprintf(w.text, "li t0, %d; .insn r 0x2b, 1, %d, x0, t0, x0\n", unfinished, queue);
    } else if (kind < 8) {
        set("t0", words);
        fprintf(w.text, "vsetvli x0, t0, e32, m8, ta, ma; v%ce32.v v8, (%s)\n",
                port % 2 ? 's' : 'l', port < TW_EXT_READ ? "a0" : "a2");
    } else if (kind < 10) {
        int groups = pick(1, 31), planes = pick(1, 20);
        set("t0", TW_MAC_SHAPE(planes, 8, 0));
        fprintf(w.text, "csrwi 0x801, %d; .insn r4 0x0b, 0, 0, v8, a1, a0, t0\n", groups);
    } else {
        for (int i = pick(1, 6); i > 0; i--) {
            fprintf(w.text, "%s t0, (a0); div t0, t0, t0\n", i % 2 ? "sw" : "lw");
        }
    }
}

static void write_core(int index)
{
    fprintf(w.text, ".globl core%d; core%d:\n", index, index);
    fputs("csrwi 0x800, 1; li t0, 32; csrw 0x802, t0; li t0, 1024; csrw 0x803, t0\n", w.text);
    for (int i = 1; i <= OPS; i++) {
        add_instruction();
        if (i % OPS_A_BARRIER)
            continue;
        fputs(".insn r 0x2b, 3, 0, x0, x0, x0\n", w.text);
    }
    fputs("ret\n", w.text);
}

static uint64_t run_simulator(const char *settings, const tw_program *program, int threads,
                              uint64_t ends[CORES])
{
    tw_sim *sim = start_bench(settings, &(tw_sim_options){.threads = threads}, program);
    tw_error err;
    for (int i = 0; i < w.cores; i++) {
        char name[16];
        snprintf(name, sizeof name, "core%d", i);
        uint32_t arguments[] = {TW_L2_BASE, TW_LRM_BASE, BENCH_BUFFER};
        assert_ok(
            tw_sim_launch(sim, i, tw_program_symbol(program, name)->address, arguments, 3, &err),
            &err);
    }
    assert_ok(tw_sim_run(sim, NULL, &err), &err);
    for (int i = 0; i < w.cores; i++)
        ends[i] = tw_sim_counters(sim, i).total;
    uint64_t cycles = tw_sim_cycles(sim);
    tw_sim_free(sim);
    return cycles;
}

static void check_threads(uint64_t seed, int cores, int clusters)
{
    start_world(seed, cores, clusters);
    char settings[128], *text;
    size_t size;
    snprintf(settings, sizeof settings, "cores=%d clusters=%d", cores, clusters);
    w.text = open_memstream(&text, &size);
    for (int i = 0; i < w.cores; i++)
        write_core(i);
    fclose(w.text);
    built program = build_program("", "cores.S", text);
    free(text);
    /* A segment in L2 reaches every cluster. */
    tw_segment segments[] = {
        program.program->segments[0],
        {TRANSFERS, sizeof w.transfers, (uint8_t *)w.transfers, sizeof w.transfers}};
    program.program->segments = segments;
    program.program->segment_count = COUNT(segments);

    uint64_t ends[CORES], threaded[CORES];
    uint64_t cycles = run_simulator(settings, program.program, 1, ends);
    assert_int_equal(cycles, run_simulator(settings, program.program, 3, threaded));
    assert_memory_equal(ends, threaded, w.cores * sizeof *ends);
    free_built(&program);
}

static void host_threads_change_no_cycles(void **state)
{
    (void)state;
    check_threads(3, 2, 1);
    check_threads(4, 4, 1);
    check_threads(5, 2, 2);
    check_threads(6, 1, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_clocks_agree),
                                       cmocka_unit_test(host_threads_change_no_cycles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
