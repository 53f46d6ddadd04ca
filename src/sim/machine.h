/*
 * The simulator's state, and what its parts ask of each other.
 *
 * A core executes ahead of the clock. Every instruction, a transfer too, has its whole effect at
 * once, is charged the cycles that the pipelines take (pipeline.h), and leaves steps for the clock
 * (clock.h).
 */
#ifndef TW_SIM_MACHINE_H
#define TW_SIM_MACHINE_H

#include "base/arena.h"
#include "machine/banks.h"
#include "machine/cost.h"
#include "machine/instructions.h"
#include "sim/calls.h"
#include "sim/clock.h"
#include "sim/host/host.h"
#include "sim/pipeline.h"

#include <stdnoreturn.h>

/* A jump here ends a launch. Nothing can be mapped so low. */
#define TW_RETURN_ADDRESS 0x100u

/* Instructions that do not need the clock reach it in steps of about this many cycles. */
enum { TW_QUANTUM = 128 };

/* After so much effort, execution stops for the cycle limit and the observer to have their say. */
enum { TW_EFFORT_LIMIT = 1 << 16 };

typedef struct tw_address_range {
    uint32_t start, end;
} tw_address_range;

/* What the custom op that a core is in may write. */
typedef struct tw_fence {
    bool is_up;
    int depth; /* of its call */
    uint32_t stack_end;
    tw_address_range scratch, outputs;
    tw_address_range variable; /* the static one that was last looked at */
    uint32_t reported_pc;
} tw_fence;

/* Why a core cannot execute ahead of the clock for now. */
typedef enum tw_hold {
    TW_HOLD_NONE,
    TW_HOLD_STEPS, /* its last step must be played first */
    TW_HOLD_TURN   /* likewise, and its next instruction must run while no other core does */
} tw_hold;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there are few, grouped by topic */
struct tw_core {
    uint32_t x[32], pc;
    uint32_t vl, vtype, vstart, vxrm;
    bool vxsat, vill;
    int sew;  /* in bytes */
    int lmul; /* its logarithm */
    uint32_t group_rows, groups, weight_step, weight_group_stride, taps, region, launched;
    uint32_t parameters[TW_PARAMETER_COUNT];
    uint32_t stack_limit;

    uint8_t *v, *lrm, *l2;
    uint8_t *halo;         /* planes in the layout of TW_HALO_BASE, of which only the ring counts */
    bool has_written_ring; /* until then it is all zero */
    uint8_t *scratch;      /* TW_SCRATCH_PLANES planes, for one instruction's use */
    /* By plane: how many PEs from the first hold the same word, 0 if not known; and that word. */
    uint16_t *shared_by;
    uint32_t *shared_word;
    tw_address_range mapped; /* the external range that it last used */

    tw_decoded *decoded; /* by PC; action 0 until first executed */
    uint32_t *fetch_tags, fetch_line;

    tw_pipeline pipeline;
    tw_mask_forms masks;
    uint64_t lead_cycles; /* charged, but not yet in a step */
    tw_traffic traffic;   /* likewise */
    uint32_t busy_queues; /* a bit for each that may hold a transfer */
    tw_timeline *timeline;
    tw_walk_cache walks;
    int step_budget; /* execution stops when the timeline holds this many */
    uint64_t effort; /* the host's, in cycles or the like, since execution last started */
    tw_hold hold;
    bool is_parallel;

    tw_counters tally;    /* all but the stalls that the clock finds */
    tw_counters mark;     /* the tally when `region` was set */
    tw_counters *regions; /* the stalls, and the tally up to the mark */
    uint32_t region_count, region_capacity;
    uint64_t *instruction_counts;
    tw_pc_profile *pc_profile;
    bool is_in_latest_run;

    struct tw_races *race_memory; /* if any of the program is watched for hazards */
    struct tw_races *races;       /* the same while the present code is, and otherwise NULL */
    bool is_watched;              /* for those, or by a trace */
    int network_depth;            /* of the call to generated code that it is in, or -1 */
    struct tw_sim *sim;
    int id;
    jmp_buf escape;
    tw_error fault;
    tw_sim_fault fault_site;
    bool has_returned;
    tw_fence fence;
    tw_call_stack calls;
    tw_dram_stream dram_streams[TW_DRAM_CLIENTS];
    uint64_t dram_busy_until[2]; /* the horizon at which each external queue should be empty */
};

enum { TW_SCRATCH_PLANES = TW_HOST_MAC_WORDS };

struct tw_sim {
    tw_arena arena; /* for what lasts as long as the machine, apart from its memories */
    tw_hardware hw;
    tw_sim_options options;
    const tw_host *host;
    const tw_program *program;
    uint32_t code_offset;
    bool *starts_function;        /* by instruction */
    uint32_t network, warm_up;    /* the addresses of generated entry points, or 0 */
    const tw_section *custom_ops; /* the program's table of them, or NULL */

    uint32_t side, pes, planes;
    uint32_t plane_bytes, plane_shift; /* of a vector register too */
    uint32_t plane_stride;             /* on the host */
    uint32_t halo_side, halo_plane_bytes;
    uint32_t fetch_shift, fetch_lines;
    uint32_t port_unit[TW_PORTS], port_latency[TW_PORTS];
    uint32_t l2_latency;

    uint8_t *external; /* indexed by address */
    uint8_t *l2[TW_MAX_CLUSTERS];
    tw_address_range *mapped; /* in order, and apart from each other */
    int mapped_count;
    uint64_t noise;

    int core_count;
    tw_core *cores;
    tw_clock clock;
    tw_sim_fault last_fault;
};

/* core.c */

/* Executes until the timeline holds `step_budget` steps, or the core is held. */
void tw_core_execute(tw_core *core);

/* Ends the launch at the current instruction. */
noreturn void tw_core_fault(tw_core *core, const char *format, ...) TW_PRINTF(2);
noreturn void tw_core_illegal(tw_core *core, const char *why);
noreturn void tw_core_out_of_memory(tw_core *core);

static inline void tw_set_x(tw_core *core, int index, uint32_t value)
{
    core->x[index] = value;
    core->x[0] = 0;
}

/* system.c. These return false if the instruction must be tried again when the clock is here. */

bool tw_execute_csr(tw_core *core, const tw_decoded *in);
bool tw_execute_service(tw_core *core, const tw_decoded *in);

uint32_t tw_read_csr(tw_core *core, uint32_t number);

/* charge.c */

/* Moves the horizon on to `cycle`, if it is not yet there. */
static inline void tw_reach(tw_core *core, tw_cause cause, uint64_t cycle)
{
    uint64_t cycles = cycle > core->pipeline.horizon ? cycle - core->pipeline.horizon : 0;
    core->pipeline.horizon += cycles;
    core->tally.cycles[cause] += cycles;
    core->lead_cycles += cycles;
}

/* These hold the scalar pipeline. */
static inline void tw_stall_until(tw_core *core, tw_cause cause, uint64_t cycle)
{
    core->pipeline.scalar = tw_later(core->pipeline.scalar, cycle);
    tw_reach(core, cause, core->pipeline.scalar);
}

static inline void tw_spend(tw_core *core, tw_cause cause, uint64_t cycles)
{
    tw_reach(core, cause, core->pipeline.scalar += cycles);
}

/* The busiest PE's share of `count` elements of `bytes` each. */
static inline uint32_t tw_busiest_lane(const tw_sim *sim, uint32_t count, int bytes)
{
    return count ? tw_lane_cycles(&sim->hw, count, bytes) : 1;
}

/* Counts the hops of elements that cross PEs, and returns their cycles. */
uint32_t tw_cross(tw_core *core, uint32_t count);
/* An instruction that the RTL lacks, and that does no more than that. */
void tw_time_crossing(tw_core *core, uint32_t count);

/* The cycles that `traffic` takes with the ports to itself, latency apart. */
uint64_t tw_traffic_cycles(const tw_sim *sim, const tw_traffic *traffic);
void tw_count_traffic(tw_core *core, const tw_traffic *traffic);

/* These count an instruction's traffic, and keep it for the next step. */
void tw_add_traffic(tw_core *core, const tw_traffic *traffic);
static inline void tw_add_bytes(tw_core *core, tw_port_id port, uint64_t bytes)
{
    core->traffic.bytes[port] += bytes;
    core->tally.events[TW_EVENT_L2_READ_BYTE + port] += bytes;
}

/* Only for an instruction that leaves a step. */
static inline void tw_spend_effort(tw_core *core, uint64_t effort)
{
    core->effort += effort;
    if (core->effort >= TW_EFFORT_LIMIT)
        core->step_budget = 0;
}

/* Turns what has been charged into a step. */
void tw_flush_lead(tw_core *core);
/* Flushes, and appends a step at the current PC. */
tw_step *tw_push_step(tw_core *core, tw_step_kind kind);
void tw_push_note(tw_core *core, const char *name, uint32_t value);

/* external.c. These count rows, and give a run's price in TW_DRAM_BUS: 0 without a DRAM. */

double tw_pay_dram(tw_core *core, tw_dram_client client, uint32_t address, uint64_t bytes,
                   bool is_write);
/* For a client that has nothing else under way. */
uint64_t tw_pay_dram_alone(tw_core *core, tw_dram_client client, uint32_t address, uint64_t bytes,
                           bool is_write);
void tw_rest_dram(tw_core *core, tw_dram_client client);

/* profile.c */

void tw_enter_region(tw_core *core, uint32_t region);
void tw_record_stall(void *sim, int core, const tw_step *step, uint64_t cycles);

/* vector_*.c */

void tw_execute_vsetvl(tw_core *core, const tw_decoded *in);
void tw_execute_lanes(tw_core *core, const tw_decoded *in);
void tw_execute_reduce(tw_core *core, const tw_decoded *in);
void tw_execute_mask_logic(tw_core *core, const tw_decoded *in);
void tw_execute_mask_scan(tw_core *core, const tw_decoded *in);
void tw_execute_permute(tw_core *core, const tw_decoded *in);
void tw_execute_move_registers(tw_core *core, const tw_decoded *in);
void tw_execute_vector_access(tw_core *core, const tw_decoded *in);

/* mesh.c */

void tw_execute_mac(tw_core *core, const tw_decoded *in);
void tw_execute_load_groups(tw_core *core, const tw_decoded *in);
void tw_execute_shift(tw_core *core, const tw_decoded *in);

/* bytes.c, lookup.c */
void tw_execute_pack(tw_core *core, const tw_decoded *in);
void tw_execute_unpack(tw_core *core, const tw_decoded *in);
void tw_execute_byte_max(tw_core *core, const tw_decoded *in);
void tw_execute_look_up(tw_core *core, const tw_decoded *in);

/* dma.c */

void tw_execute_dma(tw_core *core, const tw_decoded *in);
void tw_execute_wait(tw_core *core, const tw_decoded *in);
void tw_wait_for(tw_core *core, tw_queue queue, uint32_t unfinished);

#endif
