/* The depths and latencies of the core's pipelines, as rtl/ has them. docs/timing.md explains them.
 */
#ifndef TW_MACHINE_PIPELINE_H
#define TW_MACHINE_PIPELINE_H

enum {
    /* The scalar pipeline. A latency runs from an instruction to the first that can use its result.
     */
    TW_TAKEN_BRANCH_CYCLES = 2, /* beyond the branch's own */
    TW_MULTIPLY_LATENCY = 2,
    TW_LOAD_LATENCY = 2, /* beyond L2's */
    TW_DIVIDE_CYCLES = 34,
    TW_ACCESSES_UNDER_WAY = 32,
    TW_LRM_WORD_LATENCY = 5,
    TW_WEIGHT_GUARD_CYCLES = 3, /* from a tw.mac or tw.ldg to a store */

    /* The mesh. */
    TW_MESH_QUEUE_DEPTH = 64,
    TW_HELD_TRANSFERS = 16,
    TW_MESH_DRAIN_CYCLES = 5, /* from its last issue or step until it is idle */
    TW_MAC_LATENCY = 4,       /* from the last step */

    /* The streams of weights, and the vector port. */
    TW_STREAM_LEAD_CYCLES = 8, /* from the instruction to its first round of L2 */
    TW_STREAM_TAIL_CYCLES = 2, /* from L2's port to the mesh */
    TW_STREAM_SPARE_BEATS = 6, /* it buffers this many more beats than L2 has cycles of latency */
    TW_STREAM_REQUESTS = 19,   /* that can wait for their first beat */
    TW_L2_PORT_STAGES = 3      /* from a beat to its first round */
};

#endif
