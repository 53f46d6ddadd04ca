/* The instruction set as one table, which serves the decoder, the disassembler and the counts. */
#ifndef TW_MACHINE_INSTRUCTIONS_H
#define TW_MACHINE_INSTRUCTIONS_H

#include <stdbool.h>
#include <stdint.h>
#include <tilewright/isa.h>

/* What executing an instruction means. Register and immediate forms share an action. */
typedef enum tw_action {
    TW_DO_NOTHING = 1,
    TW_DO_ADD,
    TW_DO_SUB,
    TW_DO_SLL,
    TW_DO_SLT,
    TW_DO_SLTU,
    TW_DO_XOR,
    TW_DO_SRL,
    TW_DO_SRA,
    TW_DO_OR,
    TW_DO_AND,
    TW_DO_MUL,
    TW_DO_MULH,
    TW_DO_MULHSU,
    TW_DO_MULHU,
    TW_DO_DIVIDE,
    TW_DO_AUIPC,
    TW_DO_JAL,
    TW_DO_JALR,
    TW_DO_BRANCH,
    TW_DO_LOAD,
    TW_DO_STORE,
    TW_DO_TRAP,
    TW_DO_CSR,

    TW_DO_VSETVL,
    TW_DO_LANES, /* a tw_lane_op on each element */
    TW_DO_REDUCE,
    TW_DO_MASK_LOGIC,
    TW_DO_MASK_SCAN,
    TW_DO_PERMUTE,
    TW_DO_MOVE_REGISTERS,
    TW_DO_VECTOR_ACCESS,

    TW_DO_MAC,
    TW_DO_LOAD_GROUPS,
    TW_DO_SHIFT,
    TW_DO_PACK,
    TW_DO_UNPACK,
    TW_DO_LOOK_UP,
    TW_DO_BYTE_MAX,
    TW_DO_DMA,
    TW_DO_WAIT,
    TW_DO_SERVICE
} tw_action;

/* On a (vs2), b (vs1, rs1 or an immediate), d (vd's old value) and c (a bit of v0). */
/* clang-format off */
#define TW_LANE_OPS(X)                                                                   \
    X(ADD) X(SUB) X(RSUB) X(AND) X(OR) X(XOR) X(MIN) X(MAX) X(SLL) X(SHR)                \
    X(MUL) X(MULH) X(DIV) X(REM) X(MACC) X(NMSAC) X(MADD) X(NMSUB)                       \
    X(EQ) X(NE) X(LT) X(LE) X(GT) X(ADC) X(SBC) X(CARRY) X(BORROW)                       \
    X(MERGE) X(MOVE) X(EXTEND) X(INDEX)                                                  \
    X(SADD) X(SSUB) X(AADD) X(ASUB) X(SMUL) X(SSHR) X(CLIP)

typedef enum tw_lane_op {
#define TW_LANE_ID(id) TW_LANE_##id,
    TW_LANE_OPS(TW_LANE_ID)
#undef TW_LANE_ID
    TW_LANE_OP_COUNT
} tw_lane_op;
/* clang-format on */

typedef enum tw_scan {
    TW_SCAN_COUNT,
    TW_SCAN_FIRST,
    TW_SCAN_BEFORE_FIRST,
    TW_SCAN_INCLUDING_FIRST,
    TW_SCAN_ONLY_FIRST,
    TW_SCAN_IOTA
} tw_scan;

typedef enum tw_permutation {
    TW_PERMUTE_TO_SCALAR,
    TW_PERMUTE_FROM_SCALAR,
    TW_PERMUTE_SLIDE_UP,
    TW_PERMUTE_SLIDE_DOWN,
    TW_PERMUTE_SLIDE1_UP,
    TW_PERMUTE_SLIDE1_DOWN,
    TW_PERMUTE_GATHER,
    TW_PERMUTE_GATHER16,
    TW_PERMUTE_COMPRESS
} tw_permutation;

typedef enum tw_addressing {
    TW_ADDRESS_UNIT,
    TW_ADDRESS_FIRST_FAULT,
    TW_ADDRESS_STRIDED,
    TW_ADDRESS_INDEXED,
    TW_ADDRESS_MASK,
    TW_ADDRESS_REGISTERS
} tw_addressing;

enum {
    TW_SIGNED_A = 1 << 0,
    TW_SIGNED_B = 1 << 1,
    TW_WIDE_D = 1 << 2, /* elements of twice SEW */
    TW_WIDE_A = 1 << 3,
    TW_HALF_A = 1 << 4,
    TW_QUARTER_A = 1 << 5,
    TW_MASK_D = 1 << 6,   /* the result is a bit an element */
    TW_VECTOR_B = 1 << 7, /* otherwise b is the same for all elements */
    TW_IMMEDIATE_B = 1 << 8,
    TW_V0_IS_DATA = 1 << 9, /* and so masks nothing */
    TW_STORES = 1 << 10,
    TW_CHANGES_WIDTH = TW_WIDE_D | TW_WIDE_A | TW_HALF_A | TW_QUARTER_A
};

/* The CSRs that have names. isa.h numbers the custom ones. */
#define TW_CSRS(X)                                                               \
    X(VSTART, 0x008, "vstart")                                                   \
    X(VXSAT, 0x009, "vxsat")                                                     \
    X(VXRM, 0x00a, "vxrm")                                                       \
    X(VCSR, 0x00f, "vcsr")                                                       \
    X(CYCLE, 0xc00, "cycle")                                                     \
    X(INSTRET, 0xc02, "instret")                                                 \
    X(VL, 0xc20, "vl")                                                           \
    X(VTYPE, 0xc21, "vtype")                                                     \
    X(VLENB, 0xc22, "vlenb")                                                     \
    X(CYCLEH, 0xc80, "cycleh")                                                   \
    X(INSTRETH, 0xc82, "instreth")                                               \
    X(MHARTID, 0xf14, "mhartid")                                                 \
    X(GROUP_ROWS, TW_CSR_GROUP_ROWS, "tw.group_rows")                            \
    X(GROUPS, TW_CSR_GROUPS, "tw.groups")                                        \
    X(WEIGHT_STEP, TW_CSR_WEIGHT_STEP, "tw.weight_step")                         \
    X(WEIGHT_GROUP_STRIDE, TW_CSR_WEIGHT_GROUP_STRIDE, "tw.weight_group_stride") \
    X(TAPS, TW_CSR_TAPS, "tw.taps")                                              \
    X(REGION, TW_CSR_REGION, "tw.region")                                        \
    X(CORES, TW_CSR_CORES, "tw.cores")                                           \
    X(CLUSTERS, TW_CSR_CLUSTERS, "tw.clusters")                                  \
    X(LAUNCHED, TW_CSR_LAUNCHED, "tw.launched")

#define TW_CSR_ID(id, number, name) TW_REG_##id = (number),
enum { TW_CSRS(TW_CSR_ID) };
#undef TW_CSR_ID

typedef struct tw_instruction {
    const char *mnemonic; /* an N in it stands for a number of fields */
    const char *operands; /* see disassemble.c */
    uint32_t match, mask;
    uint8_t action;
    /* By action: a tw_lane_op, tw_scan, tw_permutation, tw_addressing, or a mask truth table. */
    uint8_t variant;
    uint16_t flags;
} tw_instruction;

extern const tw_instruction tw_instructions[];
extern const int tw_instruction_count;

typedef struct tw_decoded {
    uint32_t word;
    int32_t immediate;
    uint16_t row; /* of tw_instructions */
    uint16_t flags;
    uint8_t action, variant;
    /* Scalar instructions have 0 for the sources that they lack. */
    uint8_t rd, rs1, rs2;
    bool is_in_rtl;
} tw_decoded;

/* False for a word that is no instruction. */
bool tw_decode(uint32_t word, tw_decoded *out);

/* Whether the RTL decodes a row. docs/rtl.md says which operands it then takes. */
bool tw_is_in_rtl(const tw_instruction *row);

static inline uint32_t tw_bits(uint32_t word, int low, int count)
{
    return word >> low & ((1u << count) - 1);
}

static inline int32_t tw_signed_bits(uint32_t word, int low, int count)
{
    return (int32_t)(word << (32 - low - count)) >> (32 - count);
}

#endif
