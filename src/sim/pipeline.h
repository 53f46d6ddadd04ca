/*
 * When each instruction gets through the scalar pipeline and the mesh, as a recurrence on the
 * cycles at which their parts are next free. It follows rtl/core and rtl/mesh.
 *
 * The scalar pipeline runs ahead of the mesh. The core's own time is that of whichever is further,
 * its horizon, and an instruction is charged the cycles by which it moves that on.
 */
#ifndef TW_SIM_PIPELINE_H
#define TW_SIM_PIPELINE_H

#include "machine/banks.h"
#include "machine/instructions.h"
#include "machine/pipeline.h"
#include "sim/clock.h"

typedef struct tw_core tw_core;

enum { TW_STREAM_RING = 256 }; /* more beats than a stream can buffer, unless L2 is very slow */

/* Every cycle here counts from the launch, and leaves out stalls that stop the whole core. */
typedef struct tw_pipeline {
    uint64_t horizon;

    uint64_t scalar; /* the cycle of the next instruction */
    uint64_t x_ready[32], all_x_ready;
    uint64_t accesses_done, next_dma;
    bool awaits_clock; /* for the end of a tw.wait */

    uint64_t issue, mesh_idle;
    uint64_t left_queue[TW_MESH_QUEUE_DEPTH], released[TW_HELD_TRANSFERS];
    unsigned queued, transfers;
    uint64_t late_issue; /* the cycle in which `late_register` cannot yet be read */
    uint32_t late_register;

    uint64_t mac_start, mac_end; /* the steps of the latest tw.mac or tw.ldg */
    uint64_t summed[32];         /* when each register has its sum */
    uint32_t mac_registers, mac_first_plane, mac_end_plane;

    double next_round; /* of L2, for the weights */
    uint64_t beat_used[TW_STREAM_RING], stream_begun[TW_STREAM_REQUESTS];
    unsigned beats, streams;
    uint64_t next_store, weights_read;
    uint32_t weights_end; /* the address above all that are unread */
} tw_pipeline;

/* Which form of each register is current: rtl/core/tw_dispatch.sv. It outlasts a launch. */
typedef struct tw_mask_forms {
    uint32_t stale_words, current_predicates;
} tw_mask_forms;

static inline uint64_t tw_later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint32_t tw_registers_of(int first, uint32_t count)
{
    return ((1u << count) - 1) << first;
}

/* pipeline.c */

void tw_start_pipeline(tw_core *core);
void tw_await_operands(tw_core *core, const tw_decoded *in);
/* Holds the scalar pipeline until the mesh is idle. */
void tw_drain_mesh(tw_core *core);
/* And until its loads and stores are done. */
void tw_drain(tw_core *core);
void tw_time_refill(tw_core *core);
/* A load or store that the pipeline waits for. */
void tw_time_slow_access(tw_core *core, uint32_t address, uint32_t bytes, bool is_write);
/* Takes up the result of a wait, once the clock has played it. */
void tw_end_wait(tw_core *core);
/* An instruction that the RTL lacks: it runs alone, in `cycles` if the memories keep up. */
void tw_time_unchecked(tw_core *core, tw_cause cause, uint64_t cycles, const tw_traffic *traffic);

/* scoreboard.c */

/* An instruction that the sequencer issues register by register. */
typedef struct tw_mesh_work {
    int a, b, d; /* the first of each group; -1 for a source that it lacks */
    uint32_t bytes;
    bool reads_d, writes_words, writes_predicate, is_masked, is_late;
    uint32_t reads_predicates;
    uint32_t more_turns; /* for each register, of a division or a shift */
    bool is_shift, uses_lrm, is_copy;
    uint32_t plane;
} tw_mesh_work;

typedef struct tw_mac_work {
    int d, accumulators;
    uint32_t plane, words, steps;
} tw_mac_work;

/* A stream of weights, and the L2 address above all its bytes. */
typedef struct tw_stream_work {
    tw_lane_walk walk;
    uint32_t end;
} tw_stream_work;

void tw_time_mesh(tw_core *core, const tw_mesh_work *work);
/* Of `words` packed registers, and four times as many wide ones. */
void tw_time_pack(tw_core *core, int packed, int wide, int words);
void tw_time_unpack(tw_core *core, int wide, int packed, int words);
void tw_time_mac(tw_core *core, const tw_mac_work *work, const tw_stream_work *weights);
void tw_time_groups(tw_core *core, int d, uint32_t registers, bool is_partial,
                    const tw_stream_work *words);
/* Brings the horizon to the transfer's release. Returns how much later its description is read. */
uint32_t tw_time_dma(tw_core *core);

/* mover.c */

void tw_convert_masks(tw_core *core, uint32_t reads_words, uint32_t reads_predicates);
void tw_time_move_to_scalar(tw_core *core, int number);

typedef struct tw_move_work {
    bool is_write, is_masked, is_unit;
    int data, indexes; /* the latter is -1 without them */
    uint32_t bytes, base, stride;
} tw_move_work;

/* Before it executes, since a load may overwrite its indexes. */
void tw_time_move(tw_core *core, const tw_move_work *move);

#endif
