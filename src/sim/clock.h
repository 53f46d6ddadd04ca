/*
 * Time, apart from execution. A core turns its instructions into steps, each priced as if the core
 * had the memories to itself. The clock plays every core's steps and transfers against each other
 * under rule 7, and finds the stalls. It jumps from one change of rates to the next.
 */
#ifndef TW_SIM_CLOCK_H
#define TW_SIM_CLOCK_H

#include "sim/sim.h"

enum { TW_QUEUE_COUNT = 4, TW_CORE_LIMIT = TW_MAX_CORES * TW_MAX_CLUSTERS };

typedef enum tw_port_id { TW_L2_READ, TW_L2_WRITE, TW_EXT_READ, TW_EXT_WRITE, TW_PORTS } tw_port_id;

/*
 * Beside bytes at the ports, work takes rounds of the cluster's L2, cycles of the core's LRM, and
 * time on the bus of a DRAM, which is counted as the bytes that could have passed.
 */
enum {
    TW_L2_ROUNDS = TW_PORTS,
    TW_DRAM_BUS,
    TW_SHARED_RESOURCES,
    TW_LRM_CYCLES = TW_SHARED_RESOURCES
};
enum { TW_RESOURCES = TW_LRM_CYCLES + 1 };

/* What is used of each. */
typedef struct tw_traffic {
    uint64_t bytes[TW_RESOURCES];
} tw_traffic;

typedef enum tw_step_kind {
    TW_STEP_WORK,     /* instructions without traffic, or one whose traffic is spread evenly */
    TW_STEP_TRANSFER, /* joins `queue`; flows after `value` cycles or more, and ends `tail` later */
    TW_STEP_WAIT,     /* until `queue` holds at most `value` transfers */
    TW_STEP_BARRIER,
    TW_STEP_PAUSE,
    TW_STEP_NOTE,   /* only the event `note`, with `value` */
    TW_STEP_RETURN, /* starts the drain timeout */
    TW_STEP_END,
    TW_STEP_FAULT
} tw_step_kind;

typedef struct tw_step {
    uint8_t kind, queue;
    uint8_t cause; /* of any cycles that it takes beyond `cycles` */
    uint32_t pc, region, value, tail;
    uint64_t cycles;
    tw_traffic traffic;
    const char *note;
} tw_step;

/* Work under way. At full speed it gets one cycle further in each cycle. */
typedef struct tw_flow {
    double left, speed;
    double demand[TW_RESOURCES]; /* in a cycle, at full speed */
    int cluster;
} tw_flow;

typedef struct tw_dma_queue {
    int count; /* unfinished */
    uint64_t finished;
    uint64_t finished_at[TW_QUEUE_DEPTH]; /* of the latest, by their number */
} tw_dma_queue;

/* An engine has the number of its queue, but for the last, which serves both of the LRM's. */
enum { TW_ENGINE_COUNT = TW_L2_TO_LRM + 1, TW_ENGINE_DEPTH = 2 * TW_QUEUE_DEPTH };

/* It runs transfers in order. One flows at a time, while earlier ones drain from its pipeline. */
typedef struct tw_dma_engine {
    struct tw_queued_transfer {
        tw_traffic traffic;
        uint64_t cycles;
        uint64_t due; /* the earliest start of its flow, and after the flow its finish */
        uint32_t tail;
        uint8_t queue;
    } transfers[TW_ENGINE_DEPTH];
    unsigned oldest, flowing, end; /* these count on, and wrap */
    uint8_t last_queue;
    uint64_t last_finish;
    tw_flow flow;
} tw_dma_engine;

enum { TW_STEP_CAPACITY = 4096 };

/* A core as the clock sees it. */
typedef struct tw_timeline {
    tw_core_state state;
    tw_step *steps; /* those from `next` to `count` are still to be played */
    int next, count;
    bool begun;    /* steps[next] has, at cycle `since` */
    bool released; /* from the barrier or the pause that it is in */
    bool draining;
    uint64_t since, deadline;
    tw_flow flow;
    tw_dma_queue queues[TW_QUEUE_COUNT];
    tw_dma_engine engines[TW_ENGINE_COUNT];
    /* When the transfer that the last wait, or wait for room, was for had finished; or 0. */
    uint64_t awaited_at;
} tw_timeline;

typedef struct tw_clock {
    uint64_t now;
    double rates[TW_SHARED_RESOURCES];
    double mixed_share; /* of TW_DRAM_BUS, while it turns between reads and writes */
    int core_count, cluster_size;
    tw_timeline *timelines;
    const tw_sim_options *options;
    void (*on_stall)(void *context, int core, const tw_step *step, uint64_t cycles);
    void *context;
} tw_clock;

typedef enum tw_clock_stop {
    TW_CLOCK_STARVED, /* `*core` has no steps left */
    TW_CLOCK_FAULT,   /* `*core` is at a TW_STEP_FAULT */
    TW_CLOCK_OVERDUE, /* `*core` is at its deadline */
    TW_CLOCK_REACHED,
    TW_CLOCK_SETTLED /* no core can go on */
} tw_clock_stop;

tw_clock_stop tw_clock_advance(tw_clock *clock, uint64_t until, int *core);

void tw_clock_launch(tw_clock *clock, int core, uint32_t entry);
void tw_clock_resume(tw_clock *clock, int core);

#endif
