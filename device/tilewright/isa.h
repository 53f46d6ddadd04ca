/*
 * The address map and the custom instructions' numbers and operand formats. Both device code and
 * the simulator include this file; docs/isa.md is the specification.
 */
#ifndef TILEWRIGHT_DEVICE_ISA_H
#define TILEWRIGHT_DEVICE_ISA_H

#include <stdint.h>

#define TW_EXT_BASE 0x00010000u /* programs are linked here; lower addresses fault */
#define TW_EXT_END 0xB0000000u
#define TW_L2_BASE 0xC0000000u  /* stacks are at its top, core 0's highest */
#define TW_LRM_BASE 0xE0000000u /* word w belongs to PE w mod P; each P words are a plane */

/* The LRM with its border, for DMA: planes of (D + 4) x (D + 4) words, PE (0, 0) at [2][2]. */
#define TW_HALO_BASE 0xF0000000u
#define TW_HALO_RING 2

/* A core's stack, with room to spill 16 vector registers. */
#define TW_STACK_BYTES(pes) (8192 + 64 * (pes))

/*
 * custom-0, R4 format
 *   funct3 0  tw.mac    vd, rs1 (LRM plane), rs2 (weights in L2), rs3 (TW_MAC_SHAPE)
 *   funct3 1  tw.dma    rs1 (tw_transfer in L2), rs2 (source), rs3 (destination); rd is x0
 *   funct3 2  tw.lut    vd, rs1 (LRM plane), vs2 (indices), rs3 (the last index); 2^funct2
 * registers custom-1, R format funct3 0  tw.ldg    vd, rs1 (L2), rs2 (bytes between groups); funct7
 * is registers - 1 (0 to 7) vd + j gets, in group g, the word at rs1 + g * rs2 + 4 * j funct3 1
 * tw.wait   until at most rs1 transfers of queue funct7 are unfinished funct3 2  tw.shift  vd, vs1,
 * rs2 (TW_OFFSET): each PE takes the word of the PE that far away, and keeps vd where that is off
 * the mesh funct3 3  tw.sys    rd, rs1, rs2; funct7 is a tw_service funct3 4  tw.pack   vd, vs1:
 * four registers saturate into the bytes of one funct3 5  tw.unpack vd, vs1: the reverse. In both,
 * funct7 is words - 1 (0 or 1) funct3 6  tw.maxb   vd, vs1, vs2: the larger of each pair of bytes
 */
#define TW_BYTES_SIGNED 0x40 /* in funct7 of the last three */
#define TW_OPCODE_CUSTOM0 0x0b
#define TW_OPCODE_CUSTOM1 0x2b

/* Group g is mesh rows [g * rows, (g + 1) * rows). Rows after the last group sit idle. */
#define TW_CSR_GROUP_ROWS 0x800          /* 1 to D; D at launch */
#define TW_CSR_GROUPS 0x801              /* 1 at launch */
#define TW_CSR_WEIGHT_STEP 0x802         /* bytes from one word or tap's weights to the next */
#define TW_CSR_WEIGHT_GROUP_STRIDE 0x803 /* bytes from one group's weights to the next */
#define TW_CSR_TAPS 0x804                /* TW_TAPS; 0 at launch, which is a PE's own word alone */
#define TW_CSR_REGION 0x805              /* the profile counts cycles by this value; 0 at launch */

/* Registers that the host reads and writes too. They keep their values from launch to launch. */
#define TW_CSR_PARAMETER 0x810 /* the first of TW_PARAMETER_COUNT */
#define TW_PARAMETER_COUNT 8
#define TW_PARAMETER_INTERRUPT_STATUS 1 /* TW_SYS_INTERRUPT writes its status here */

/* Read-only. mhartid is cluster * cores + core. */
#define TW_CSR_CORES 0xcc0 /* of one cluster */
#define TW_CSR_CLUSTERS 0xcc1
#define TW_CSR_LAUNCHED 0xcc2 /* the cores that this launch started: 1, or all */

#define TW_OFFSET(dy, dx) ((((uint32_t)(dy) & 0xff) << 8) | ((uint32_t)(dx) & 0xff))

/* A window of neighbours whose first tap is (dy, dx) away. Taps go row by row. */
#define TW_TAPS(height, width, dy, dx) \
    (((uint32_t)(height) - 1) << 20 | ((uint32_t)(width) - 1) << 16 | TW_OFFSET(dy, dx))

/*
 * For each of `words` successive planes, and each tap, accumulator j (register vd + j, of 1 to 8)
 * adds the dot product of the word's four bytes with the j-th four weights at the weight pointer,
 * which then advances by TW_CSR_WEIGHT_STEP.
 */
#define TW_MAC_SHAPE(words, accumulators, flags) \
    ((uint32_t)(words) | ((uint32_t)(accumulators) - 1) << 16 | (flags))
#define TW_MAC_SIGNED_DATA (1u << 20)
#define TW_MAC_SIGNED_WEIGHTS (1u << 21)
#define TW_MAC_4BIT_WEIGHTS (1u << 22) /* two to a byte, low nibble first */

/* A transfer's queue follows from its two addresses. */
typedef enum tw_queue { TW_EXT_TO_L2, TW_L2_TO_EXT, TW_L2_TO_LRM, TW_LRM_TO_L2 } tw_queue;
#define TW_QUEUE_DEPTH 64 /* tw.dma blocks while this many are unfinished */

typedef enum tw_service {
    TW_SYS_BARRIER,   /* waits for every running core of the cluster */
    TW_SYS_INTERRUPT, /* pauses the core and tells the host; rs1 is the status */
    TW_SYS_PRINT      /* hands the host rs2 bytes at rs1 */
} tw_service;

/*
 * tw.dma reads this as it issues, so it may be changed at once. Element (i0, i1, i2, i3) goes from
 * source + sum(i * source_stride) to destination + sum(i * destination_stride), i0 fastest.
 */
typedef struct tw_transfer {
    uint32_t format; /* TW_TRANSFER_FORMAT; fields that it leaves unused are not read */
    struct tw_transfer_dim {
        int32_t count, source_stride, destination_stride;
    } dims[4];
    /* An element is padding unless 0 <= origin + sum(i * step) < extent, for each bound. */
    struct tw_transfer_bound {
        int32_t origin, extent, step[4];
    } bounds[2];
    uint32_t fill; /* written in place of padding, whose source is never read */
    /* With TW_TRANSFER_BROADCAST, to LRM: `copies` in all, each `copy_rows` mesh rows further. */
    int32_t copies, copy_rows;
} tw_transfer;

/* Elements of 1, 2 or 4 bytes; 1 to 4 dimensions; 0 to 2 bounds. */
#define TW_TRANSFER_FORMAT(element_bytes, dims, bounds, flags) \
    ((uint32_t)(element_bytes) | (uint32_t)(dims) << 4 | (uint32_t)(bounds) << 8 | (flags))
#define TW_TRANSFER_SKIP_PADDING (1u << 10) /* leave it unwritten instead */
#define TW_TRANSFER_BROADCAST (1u << 11)

#endif
