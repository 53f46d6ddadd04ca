/*
 * The simulator: a machine that runs programs and counts their cycles under docs/timing.md.
 *
 *     create, load, map and write the inputs, launch, run, read the outputs and the profile
 *
 * Cores are numbered cluster * cores + core, as in mhartid. Results and cycles depend on nothing
 * but the hardware, the program and its inputs. One thread at a time may use a machine.
 */
#ifndef TW_SIM_SIM_H
#define TW_SIM_SIM_H

#include "machine/power.h"
#include "program/program.h"

#include <tilewright/isa.h>

typedef struct tw_sim tw_sim;

enum { TW_ALL_CORES = -1, TW_MAP_GRANULE = 64 };

/* A contiguous run of bytes that an instruction or a transfer reads or writes. */
typedef struct tw_sim_access {
    int core;
    uint64_t cycle; /* of the instruction; for a transfer, of its tw.dma */
    uint32_t pc, address, bytes;
    bool is_write, is_transfer;
} tw_sim_access;

/*
 * `name` and what `value` then is: "launch" (the entry), "return" (a0), "region" (the new one),
 * "dma_issue" and "dma_finish" (the tw_queue), "barrier" (0), "interrupt" (the status), "resume"
 * (0), "fetch_miss" (the PC), "stall_ocm" and "stall_external" (the cycles that a core waited for a
 * queue). Events come in the order of their cycles, but for a stall, which is told as it ends.
 */
typedef struct tw_sim_event {
    int core;
    uint64_t cycle;
    const char *name;
    uint32_t value;
} tw_sim_event;

/* The instructions that made the calls which a core is in, innermost first. */
enum { TW_MOST_CALLERS = 16 };
typedef struct tw_callers {
    uint32_t pcs[TW_MOST_CALLERS];
    int count;
    bool has_more;
} tw_callers;

typedef struct tw_sim_fault {
    int core;
    uint32_t pc, address;
    bool has_address; /* it was a bad access to data */
    tw_callers callers;
    uint32_t transfer_pc; /* in a race, where the unfinished transfer was started; otherwise 0 */
    tw_callers transfer_callers;
} tw_sim_fault;

/* Zeroed options are the defaults. None of them changes a result or a cycle count. */
typedef struct tw_sim_options {
    /* "portable", "avx2", "avx512-vnni" or "neon"; NULL for $TILEWRIGHT_SIMD, or else the best. */
    const char *simd;
    bool check_races; /* a hazard, as sim/hazards.h defines it, is a fault */
    bool profile_pcs;
    bool random_init; /* registers, LRM, L2 and newly mapped memory hold noise, not zeros */
    uint64_t seed;
    uint64_t cycle_limit;   /* a launch that takes longer faults; 0 for no limit */
    uint64_t drain_timeout; /* likewise, for transfers that go on after the function returns */
    uint32_t stack_bytes;   /* of each core, beyond which it faults; 0 for TW_STACK_BYTES */
    /*
     * Host threads for the cores; 0 is 1. More are for programs whose cores share data only across
     * barriers, as compiled networks do. A core whose accesses are watched runs alone.
     */
    int threads;

    void (*print)(void *context, int core, const char *text, size_t size);
    void (*on_access)(void *context, const tw_sim_access *access);
    void (*on_event)(void *context, const tw_sim_event *event);
    void (*on_instruction)(void *context, int core, uint32_t pc); /* after it; needs profile_pcs */
    /* Likewise, and again if the instruction had to wait for the clock. False cancels the run. */
    bool (*before_instruction)(void *context, int core, uint32_t pc);
    /* Without check_races: hears of the hazards of hand-written code. */
    void (*on_hazard)(void *context, const tw_sim_fault *site, const char *message);
    void *context;
} tw_sim_options;

/* `options` may be NULL. Host memory is committed only as the program touches it. */
tw_status tw_sim_create(const tw_hardware *hw, const tw_sim_options *options, tw_sim **out,
                        tw_error *err);
void tw_sim_free(tw_sim *sim);

/* The name of the host SIMD path in use. */
const char *tw_sim_simd(const tw_sim *sim);

/*
 * External memory, TW_EXT_BASE to TW_EXT_END, faults until it is mapped. Ranges grow outwards to
 * multiples of TW_MAP_GRANULE. Newly mapped memory is zero, or noise with random_init.
 */
tw_status tw_sim_map(tw_sim *sim, uint32_t address, size_t size, tw_error *err);
void tw_sim_unmap(tw_sim *sim, uint32_t address, size_t size);

/* Mapped external memory, or L2 and LRM as core 0 sees them. The host's accesses take no cycles. */
tw_status tw_sim_write(tw_sim *sim, uint32_t address, const void *data, size_t size, tw_error *err);
tw_status tw_sim_read(tw_sim *sim, uint32_t address, void *data, size_t size, tw_error *err);

/* Where the host keeps these bytes of external memory, or NULL unless all are mapped. */
uint8_t *tw_sim_external(tw_sim *sim, uint32_t address, uint32_t bytes);

/*
 * Stops every core, unmaps the last program, and maps and writes this one's segments. `program`
 * must live until the next load, or until the machine is freed. Its code goes `offset` bytes into
 * instruction memory: that counts against code_bytes, and moves it in the fetch cache.
 */
tw_status tw_sim_load(tw_sim *sim, const tw_program *program, uint32_t offset, tw_error *err);

/*
 * Readies one idle core, or TW_ALL_CORES, to call the function at `entry` under the ILP32 ABI, and
 * clears its profile and fetch cache. If every core was idle, the clock restarts from 0.
 */
tw_status tw_sim_launch(tw_sim *sim, int core, uint32_t entry, const uint32_t *arguments,
                        int argument_count, tw_error *err);

/*
 * Runs until every core has returned and its transfers have finished, or is paused, or waits at a
 * barrier for a paused one. After a fault (TW_ERROR_FAULT) or a cancellation every core is idle and
 * the machine can be used again. The observer hears of stage "simulate", in cycles.
 */
tw_status tw_sim_run(tw_sim *sim, const tw_observer *observer, tw_error *err);

/* The same, but stops early, with `*more` set, when the clock reaches `cycle`. */
tw_status tw_sim_run_until(tw_sim *sim, uint64_t cycle, bool *more, const tw_observer *observer,
                           tw_error *err);

/* Where the latest TW_ERROR_FAULT was. */
tw_sim_fault tw_sim_last_fault(const tw_sim *sim);

/* Puts "core 1: fault at pc 0x10040 in f (lw a0, 0(a1)): " before the message. */
tw_status tw_locate_fault(const tw_sim *sim, int core, uint32_t pc, tw_error *err);

typedef enum tw_core_state { TW_CORE_IDLE, TW_CORE_RUNNING, TW_CORE_PAUSED } tw_core_state;

tw_core_state tw_sim_state(const tw_sim *sim, int core);
/* Lets a core, or TW_ALL_CORES, go on after TW_SYS_INTERRUPT at the next run. */
void tw_sim_resume(tw_sim *sim, int core);
/* Abandons what every core is doing. */
void tw_sim_stop(tw_sim *sim);

/* a0, once the function has returned. */
uint32_t tw_sim_result(const tw_sim *sim, int core);
/* x0 to x31, as a launch or a run has left them. */
const uint32_t *tw_sim_registers(const tw_sim *sim, int core);
uint32_t tw_sim_stack_bytes(const tw_sim *sim); /* of each core */
/* A core's TW_PARAMETER_COUNT parameter registers, to read or write between runs. */
uint32_t *tw_sim_parameters(tw_sim *sim, int core);

/* The clock: after a run, the cycles that the slowest core took. */
uint64_t tw_sim_cycles(const tw_sim *sim);

typedef enum tw_cause {
    TW_CAUSE_COMPUTE,
    TW_CAUSE_MAC,
    TW_CAUSE_DATA_ARRAY,
    TW_CAUSE_DATA_OCM,
    TW_CAUSE_DATA_EXTERNAL,
    TW_CAUSE_COUNT
} tw_cause;

/* "compute", "mac", "data_array", "data_ocm" or "data_external". */
const char *tw_cause_name(tw_cause cause);

typedef struct tw_counters {
    uint64_t total; /* the sum of `cycles` */
    uint64_t cycles[TW_CAUSE_COUNT];
    uint64_t events[TW_EVENT_COUNT]; /* external bytes are TW_EVENT_EXT_READ_BYTE and its twin */
    uint64_t unchecked;              /* the cycles of instructions that the RTL lacks */
    uint64_t fetch_misses;           /* of events[TW_EVENT_INSTRUCTION] fetches */
} tw_counters;

/*
 * Since the core's last launch. With TW_ALL_CORES: the cycles of the slowest core of the latest
 * run, and the events of all its cores.
 */
tw_counters tw_sim_counters(const tw_sim *sim, int core);

/* The same while TW_CSR_REGION, which is below TW_REGION_LIMIT, had one value. */
enum { TW_REGION_LIMIT = 1 << 20 };
uint32_t tw_sim_region_count(const tw_sim *sim, int core); /* the highest value, plus 1 */
tw_counters tw_sim_region(const tw_sim *sim, int core, uint32_t region);

typedef struct tw_pc_profile {
    uint64_t executions;
    uint64_t cycles[TW_CAUSE_COUNT];
} tw_pc_profile;

/* With profile_pcs, entry i is for the instruction at code_start + 4 * i. Otherwise NULL. */
const tw_pc_profile *tw_sim_pc_profile(const tw_sim *sim, int core);

/* How often one core ran each row of tw_instructions. */
const uint64_t *tw_sim_instruction_counts(const tw_sim *sim, int core);

#endif
