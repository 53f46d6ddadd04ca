/* RV32IM, Zicsr, Zve32x and the custom instructions. The first row that matches a word wins. */
#include "machine/instructions.h"

/* clang-format off */
#define FUNCT3(value) ((uint32_t)(value) << 12)
#define FUNCT6(value) ((uint32_t)(value) << 26)
#define FUNCT7(value) ((uint32_t)(value) << 25)
#define RD(value) ((uint32_t)(value) << 7)
#define RS1(value) ((uint32_t)(value) << 15)
#define RS2(value) ((uint32_t)(value) << 20)
#define FIELDS(count) ((uint32_t)((count) - 1) << 29)
#define UNMASKED (1u << 25)
#define BY_FUNCT3 (FUNCT3(7) | 0x7f)
#define BY_FUNCT6 (FUNCT6(0x3f) | BY_FUNCT3)
#define BY_FUNCT7 (FUNCT7(0x7f) | BY_FUNCT3)

#define ROW(name, operands, match, mask, action) {name, operands, match, mask, TW_DO_##action, 0, 0}
/* The forms of an instruction for unsigned and for signed bytes. */
#define BYTES(name, operands, f3, zeros, action)                                                 \
    {name ".u", operands, CUSTOM1(f3), BY_FUNCT3 | FUNCT7(TW_BYTES_SIGNED) | (zeros),            \
     TW_DO_##action, 0, 0},                                                                      \
    {name ".s", operands, CUSTOM1(f3) | FUNCT7(TW_BYTES_SIGNED),                                 \
     BY_FUNCT3 | FUNCT7(TW_BYTES_SIGNED) | (zeros), TW_DO_##action, 0, TW_SIGNED_A}
#define REG(name, f7, f3, action) \
    ROW(name, "%d, %s, %t", FUNCT7(f7) | FUNCT3(f3) | 0x33, BY_FUNCT7, action)
#define IMM(name, f3, action) ROW(name, "%d, %s, %i", FUNCT3(f3) | 0x13, BY_FUNCT3, action)
#define SHIFT(name, f7, f3, action) \
    ROW(name, "%d, %s, %h", FUNCT7(f7) | FUNCT3(f3) | 0x13, BY_FUNCT7, action)
#define BRANCH(name, f3) ROW(name, "%s, %t, %p", FUNCT3(f3) | 0x63, BY_FUNCT3, BRANCH)
#define LOAD(name, f3) ROW(name, "%d, %i(%s)", FUNCT3(f3) | 0x03, BY_FUNCT3, LOAD)
#define STORE(name, f3) ROW(name, "%t, %i(%s)", FUNCT3(f3) | 0x23, BY_FUNCT3, STORE)
#define CSR(name, f3, source) ROW(name, "%d, %c, " source, FUNCT3(f3) | 0x73, BY_FUNCT3, CSR)

/* The vector operand categories, by their funct3. */
enum { IVV = 0, MVV = 2, IVI = 3, IVX = 4, MVX = 6 };
enum { SIGNED = TW_SIGNED_A | TW_SIGNED_B, CARRY = TW_V0_IS_DATA, TO_MASK = TW_MASK_D };

/* `set` and `fixed` add to the match and the mask. */
#define VECTOR(name, operands, f6, f3, set, fixed, action, variant, flags)              \
    {name, operands, FUNCT6(f6) | FUNCT3(f3) | 0x57 | (set), BY_FUNCT6 | (fixed),       \
     TW_DO_##action, variant, (flags) | ((f3) == IVI ? TW_IMMEDIATE_B : 0)}
#define BINARY(name, b, f6, f3, action, variant, flags) \
    VECTOR(name, "%D, %T, " b "%m", f6, f3, 0, 0, action, variant, flags)
#define UNARY(name, operands, f6, selector, action, variant, flags) \
    VECTOR(name, operands, f6, MVV, RS1(selector), RS1(31), action, variant, flags)

/* A family of element-wise instructions: its name lacks the last letter, which is b's form. */
#define V(name, f6, op, flags) BINARY(name "v", "%S", f6, IVV, LANES, TW_LANE_##op, (flags) | TW_VECTOR_B)
#define X(name, f6, op, flags) BINARY(name "x", "%s", f6, IVX, LANES, TW_LANE_##op, flags)
#define I(name, f6, op, flags) BINARY(name "i", "%k", f6, IVI, LANES, TW_LANE_##op, flags)
#define U(name, f6, op, flags) BINARY(name "i", "%z", f6, IVI, LANES, TW_LANE_##op, flags)
#define VX(...) V(__VA_ARGS__), X(__VA_ARGS__)
#define XI(...) X(__VA_ARGS__), I(__VA_ARGS__)
#define VXI(...) VX(__VA_ARGS__), I(__VA_ARGS__)
#define VXU(...) VX(__VA_ARGS__), U(__VA_ARGS__)
#define M_VX(name, f6, op, flags)                                                \
    BINARY(name "v", "%S", f6, MVV, LANES, TW_LANE_##op, (flags) | TW_VECTOR_B), \
    BINARY(name "x", "%s", f6, MVX, LANES, TW_LANE_##op, flags)
#define FUSED_X(name, f6, op, flags) \
    VECTOR(name "x", "%D, %s, %T%m", f6, MVX, 0, 0, LANES, TW_LANE_##op, flags)
#define FUSED_VX(name, f6, op, flags)                                                           \
    VECTOR(name "v", "%D, %S, %T%m", f6, MVV, 0, 0, LANES, TW_LANE_##op, (flags) | TW_VECTOR_B), \
    FUSED_X(name, f6, op, flags)
#define WITH_V0(name, b, f6, f3, op, flags) \
    VECTOR(name, "%D, %T, " b ", v0", f6, f3, 0, UNMASKED, LANES, TW_LANE_##op, (flags) | CARRY)
#define VXM(name, f6, op, flags)                                    \
    WITH_V0(name ".vvm", "%S", f6, IVV, op, (flags) | TW_VECTOR_B), \
    WITH_V0(name ".vxm", "%s", f6, IVX, op, flags)
#define VXIM(name, f6, op, flags) VXM(name, f6, op, flags), WITH_V0(name ".vim", "%k", f6, IVI, op, flags)
#define MOVE(name, b, f3, flags) \
    VECTOR(name, "%D, " b, 0x17, f3, UNMASKED, UNMASKED | RS2(31), LANES, TW_LANE_MOVE, flags)
#define EXTEND(name, selector, flags) UNARY(name, "%D, %T%m", 0x12, selector, LANES, TW_LANE_EXTEND, flags)
#define REDUCE(name, f6, f3, op, flags) BINARY(name ".vs", "%S", f6, f3, REDUCE, TW_LANE_##op, flags)
/* Bit 2 * a + b of `table` is the result. */
#define LOGIC(name, f6, table) \
    VECTOR(name ".mm", "%D, %T, %S", f6, MVV, UNMASKED, UNMASKED, MASK_LOGIC, table, 0)
#define SCAN(name, d, f6, selector, scan) UNARY(name, d ", %T%m", f6, selector, MASK_SCAN, TW_SCAN_##scan, 0)
#define PERMUTE(name, b, f6, f3, how) \
    BINARY(name, b, f6, f3, PERMUTE, TW_PERMUTE_##how, (f3) == IVV ? TW_VECTOR_B : 0)
#define MOVE_REGISTERS(count)                                                      \
    VECTOR("vmv" #count "r.v", "%D, %T", 0x27, IVI, UNMASKED | RS1((count) - 1), \
           UNMASKED | RS1(31), MOVE_REGISTERS, 0, 0)

#define ACCESS(name, operands, opcode, width, set, fixed, how)                            \
    {name, "%D, (%s)" operands, FUNCT3(width) | (opcode) | (set), BY_FUNCT3 | 7u << 26 | (fixed), \
     TW_DO_VECTOR_ACCESS, TW_ADDRESS_##how, (opcode) == 0x27 ? TW_STORES : 0}
#define WITH_SEGMENTS(prefix, suffix, operands, opcode, width, set, fixed, how)       \
    ACCESS(prefix suffix, operands "%m", opcode, width, set, (fixed) | FIELDS(8), how), \
    ACCESS(prefix "segN" suffix, operands "%m", opcode, width, set, fixed, how)
#define ACCESSES_OF(prefix, bits, opcode, width)                                             \
    WITH_SEGMENTS(prefix, "e" bits ".v", "", opcode, width, 0, RS2(31), UNIT),               \
    WITH_SEGMENTS(prefix "s", "e" bits ".v", ", %t", opcode, width, 2u << 26, 0, STRIDED),   \
    WITH_SEGMENTS(prefix "ux", "ei" bits ".v", ", %T", opcode, width, 1u << 26, 0, INDEXED), \
    WITH_SEGMENTS(prefix "ox", "ei" bits ".v", ", %T", opcode, width, 3u << 26, 0, INDEXED)
#define WHOLE(name, opcode, width, count, selector, how)                      \
    ACCESS(name, "", opcode, width, FIELDS(count) | UNMASKED | RS2(selector), \
           FIELDS(8) | UNMASKED | RS2(31), how)
#define REGISTERS(prefix, suffix, opcode, width)                 \
    WHOLE(prefix "1" suffix, opcode, width, 1, 8, REGISTERS),    \
    WHOLE(prefix "2" suffix, opcode, width, 2, 8, REGISTERS),    \
    WHOLE(prefix "4" suffix, opcode, width, 4, 8, REGISTERS),    \
    WHOLE(prefix "8" suffix, opcode, width, 8, 8, REGISTERS)
#define ACCESSES(bits, width)                                                              \
    ACCESSES_OF("vl", bits, 0x07, width), ACCESSES_OF("vs", bits, 0x27, width),            \
    WITH_SEGMENTS("vl", "e" bits "ff.v", "", 0x07, width, RS2(16), RS2(31), FIRST_FAULT), \
    REGISTERS("vl", "re" bits ".v", 0x07, width)

#define CUSTOM0(f3) (FUNCT3(f3) | TW_OPCODE_CUSTOM0)
#define CUSTOM1(f3) (FUNCT3(f3) | TW_OPCODE_CUSTOM1)

const tw_instruction tw_instructions[] = {
    IMM("addi", 0, ADD), IMM("slti", 2, SLT), IMM("sltiu", 3, SLTU),
    IMM("xori", 4, XOR), IMM("ori", 6, OR), IMM("andi", 7, AND),
    SHIFT("slli", 0x00, 1, SLL), SHIFT("srli", 0x00, 5, SRL), SHIFT("srai", 0x20, 5, SRA),
    ROW("lui", "%d, %u", 0x37, 0x7f, ADD),
    ROW("auipc", "%d, %u", 0x17, 0x7f, AUIPC),
    LOAD("lb", 0), LOAD("lh", 1), LOAD("lw", 2), LOAD("lbu", 4), LOAD("lhu", 5),
    STORE("sb", 0), STORE("sh", 1), STORE("sw", 2),
    REG("add", 0x00, 0, ADD), REG("sub", 0x20, 0, SUB), REG("sll", 0x00, 1, SLL),
    REG("slt", 0x00, 2, SLT), REG("sltu", 0x00, 3, SLTU), REG("xor", 0x00, 4, XOR),
    REG("srl", 0x00, 5, SRL), REG("sra", 0x20, 5, SRA), REG("or", 0x00, 6, OR),
    REG("and", 0x00, 7, AND),
    REG("mul", 1, 0, MUL), REG("mulh", 1, 1, MULH), REG("mulhsu", 1, 2, MULHSU),
    REG("mulhu", 1, 3, MULHU), REG("div", 1, 4, DIVIDE), REG("divu", 1, 5, DIVIDE),
    REG("rem", 1, 6, DIVIDE), REG("remu", 1, 7, DIVIDE),
    BRANCH("beq", 0), BRANCH("bne", 1), BRANCH("blt", 4), BRANCH("bge", 5),
    BRANCH("bltu", 6), BRANCH("bgeu", 7),
    ROW("jal", "%d, %p", 0x6f, 0x7f, JAL),
    ROW("jalr", "%d, %i(%s)", 0x67, BY_FUNCT3, JALR),
    ROW("fence", "", 0x0f, BY_FUNCT3, NOTHING),
    ROW("ecall", "", 0x00000073, ~0u, TRAP),
    ROW("ebreak", "", 0x00100073, ~0u, TRAP),
    ROW("unimp", "", 0xc0001073, ~0u, TRAP),
    CSR("csrrw", 1, "%s"), CSR("csrrs", 2, "%s"), CSR("csrrc", 3, "%s"),
    CSR("csrrwi", 5, "%z"), CSR("csrrsi", 6, "%z"), CSR("csrrci", 7, "%z"),

    ROW("tw.mac", "%D, %s, %t, %r", CUSTOM0(0), BY_FUNCT3 | FUNCT7(3), MAC),
    ROW("tw.dma", "%s, %t, %r", CUSTOM0(1), BY_FUNCT3 | FUNCT7(3) | RD(31), DMA),
    ROW("tw.ldg", "%D, %s, %t, %n", CUSTOM1(0), BY_FUNCT3 | FUNCT7(0x78), LOAD_GROUPS),
    ROW("tw.wait", "%q, %s", CUSTOM1(1), BY_FUNCT3 | FUNCT7(0x7c) | RD(31) | RS2(31), WAIT),
    ROW("tw.shift", "%D, %S, %t", CUSTOM1(2), BY_FUNCT7, SHIFT),
    BYTES("tw.pack", "%D, %S, %n", 4, FUNCT7(0x3e) | RS2(31), PACK),
    BYTES("tw.unpack", "%D, %S, %n", 5, FUNCT7(0x3e) | RS2(31), UNPACK),
    BYTES("tw.maxb", "%D, %S, %T", 6, FUNCT7(0x3f), BYTE_MAX),
    ROW("tw.lut", "%D, %s, %T, %r, %g", CUSTOM0(2), BY_FUNCT3, LOOK_UP),
    ROW("tw.sys.barrier", "%d, %s, %t", CUSTOM1(3) | FUNCT7(TW_SYS_BARRIER), BY_FUNCT7, SERVICE),
    ROW("tw.sys.interrupt", "%d, %s, %t", CUSTOM1(3) | FUNCT7(TW_SYS_INTERRUPT), BY_FUNCT7, SERVICE),
    ROW("tw.sys.print", "%d, %s, %t", CUSTOM1(3) | FUNCT7(TW_SYS_PRINT), BY_FUNCT7, SERVICE),

    ROW("vsetvli", "%d, %s, %e", 0x00007057, BY_FUNCT3 | 1u << 31, VSETVL),
    ROW("vsetivli", "%d, %z, %e", 0xc0007057, BY_FUNCT3 | 3u << 30, VSETVL),
    ROW("vsetvl", "%d, %s, %t", 0x80007057, BY_FUNCT7, VSETVL),

    VXI("vadd.v", 0x00, ADD, 0), VX("vsub.v", 0x02, SUB, 0), XI("vrsub.v", 0x03, RSUB, 0),
    VX("vminu.v", 0x04, MIN, 0), VX("vmin.v", 0x05, MIN, SIGNED),
    VX("vmaxu.v", 0x06, MAX, 0), VX("vmax.v", 0x07, MAX, SIGNED),
    VXI("vand.v", 0x09, AND, 0), VXI("vor.v", 0x0a, OR, 0), VXI("vxor.v", 0x0b, XOR, 0),
    VXU("vsll.v", 0x25, SLL, 0), VXU("vsrl.v", 0x28, SHR, 0), VXU("vsra.v", 0x29, SHR, SIGNED),
    VXU("vssrl.v", 0x2a, SSHR, 0), VXU("vssra.v", 0x2b, SSHR, SIGNED),
    VX("vsmul.v", 0x27, SMUL, SIGNED),
    MOVE("vmv.v.v", "%S", IVV, TW_VECTOR_B), MOVE("vmv.v.x", "%s", IVX, 0),
    MOVE("vmv.v.i", "%k", IVI, 0),
    MOVE_REGISTERS(1), MOVE_REGISTERS(2), MOVE_REGISTERS(4), MOVE_REGISTERS(8),
    FUSED_VX("vmadd.v", 0x29, MADD, 0), FUSED_VX("vnmsub.v", 0x2b, NMSUB, 0),
    FUSED_VX("vmacc.v", 0x2d, MACC, 0), FUSED_VX("vnmsac.v", 0x2f, NMSAC, 0),
    ACCESSES("32", 6),
    M_VX("vmul.v", 0x25, MUL, 0), M_VX("vmulhu.v", 0x24, MULH, 0),
    M_VX("vmulhsu.v", 0x26, MULH, TW_SIGNED_A), M_VX("vmulh.v", 0x27, MULH, SIGNED),
    M_VX("vdivu.v", 0x20, DIV, 0), M_VX("vdiv.v", 0x21, DIV, SIGNED),
    M_VX("vremu.v", 0x22, REM, 0), M_VX("vrem.v", 0x23, REM, SIGNED),
    VXIM("vmerge", 0x17, MERGE, 0), VXIM("vadc", 0x10, ADC, 0), VXM("vsbc", 0x12, SBC, 0),
    VXIM("vmadc", 0x11, CARRY, TO_MASK), VXI("vmadc.v", 0x11, CARRY, TO_MASK),
    VXM("vmsbc", 0x13, BORROW, TO_MASK), VX("vmsbc.v", 0x13, BORROW, TO_MASK),
    VXI("vmseq.v", 0x18, EQ, TO_MASK), VXI("vmsne.v", 0x19, NE, TO_MASK),
    VX("vmsltu.v", 0x1a, LT, TO_MASK), VX("vmslt.v", 0x1b, LT, TO_MASK | SIGNED),
    VXI("vmsleu.v", 0x1c, LE, TO_MASK), VXI("vmsle.v", 0x1d, LE, TO_MASK | SIGNED),
    XI("vmsgtu.v", 0x1e, GT, TO_MASK), XI("vmsgt.v", 0x1f, GT, TO_MASK | SIGNED),
    VXI("vsaddu.v", 0x20, SADD, 0), VXI("vsadd.v", 0x21, SADD, SIGNED),
    VX("vssubu.v", 0x22, SSUB, 0), VX("vssub.v", 0x23, SSUB, SIGNED),
    M_VX("vaaddu.v", 0x08, AADD, 0), M_VX("vaadd.v", 0x09, AADD, SIGNED),
    M_VX("vasubu.v", 0x0a, ASUB, 0), M_VX("vasub.v", 0x0b, ASUB, SIGNED),
    VECTOR("vid.v", "%D%m", 0x14, MVV, RS1(0x11), RS1(31) | RS2(31), LANES, TW_LANE_INDEX, 0),

    VXU("vnsrl.w", 0x2c, SHR, TW_WIDE_A), VXU("vnsra.w", 0x2d, SHR, TW_WIDE_A | SIGNED),
    VXU("vnclipu.w", 0x2e, CLIP, TW_WIDE_A), VXU("vnclip.w", 0x2f, CLIP, TW_WIDE_A | SIGNED),
    M_VX("vwaddu.v", 0x30, ADD, TW_WIDE_D), M_VX("vwadd.v", 0x31, ADD, TW_WIDE_D | SIGNED),
    M_VX("vwsubu.v", 0x32, SUB, TW_WIDE_D), M_VX("vwsub.v", 0x33, SUB, TW_WIDE_D | SIGNED),
    M_VX("vwaddu.w", 0x34, ADD, TW_WIDE_D | TW_WIDE_A),
    M_VX("vwadd.w", 0x35, ADD, TW_WIDE_D | TW_WIDE_A | SIGNED),
    M_VX("vwsubu.w", 0x36, SUB, TW_WIDE_D | TW_WIDE_A),
    M_VX("vwsub.w", 0x37, SUB, TW_WIDE_D | TW_WIDE_A | SIGNED),
    M_VX("vwmulu.v", 0x38, MUL, TW_WIDE_D), M_VX("vwmulsu.v", 0x3a, MUL, TW_WIDE_D | TW_SIGNED_A),
    M_VX("vwmul.v", 0x3b, MUL, TW_WIDE_D | SIGNED),
    FUSED_VX("vwmaccu.v", 0x3c, MACC, TW_WIDE_D),
    FUSED_VX("vwmacc.v", 0x3d, MACC, TW_WIDE_D | SIGNED),
    FUSED_X("vwmaccus.v", 0x3e, MACC, TW_WIDE_D | TW_SIGNED_A),
    FUSED_VX("vwmaccsu.v", 0x3f, MACC, TW_WIDE_D | TW_SIGNED_B),
    EXTEND("vzext.vf4", 4, TW_QUARTER_A), EXTEND("vsext.vf4", 5, TW_QUARTER_A | SIGNED),
    EXTEND("vzext.vf2", 6, TW_HALF_A), EXTEND("vsext.vf2", 7, TW_HALF_A | SIGNED),

    REDUCE("vredsum", 0x00, MVV, ADD, 0), REDUCE("vredand", 0x01, MVV, AND, 0),
    REDUCE("vredor", 0x02, MVV, OR, 0), REDUCE("vredxor", 0x03, MVV, XOR, 0),
    REDUCE("vredminu", 0x04, MVV, MIN, 0), REDUCE("vredmin", 0x05, MVV, MIN, SIGNED),
    REDUCE("vredmaxu", 0x06, MVV, MAX, 0), REDUCE("vredmax", 0x07, MVV, MAX, SIGNED),
    REDUCE("vwredsumu", 0x30, IVV, ADD, TW_WIDE_D),
    REDUCE("vwredsum", 0x31, IVV, ADD, TW_WIDE_D | SIGNED),

    LOGIC("vmandn", 0x18, 0x4), LOGIC("vmand", 0x19, 0x8), LOGIC("vmor", 0x1a, 0xe),
    LOGIC("vmxor", 0x1b, 0x6), LOGIC("vmorn", 0x1c, 0xd), LOGIC("vmnand", 0x1d, 0x7),
    LOGIC("vmnor", 0x1e, 0x1), LOGIC("vmxnor", 0x1f, 0x9),
    SCAN("vcpop.m", "%d", 0x10, 0x10, COUNT), SCAN("vfirst.m", "%d", 0x10, 0x11, FIRST),
    SCAN("vmsbf.m", "%D", 0x14, 0x01, BEFORE_FIRST), SCAN("vmsof.m", "%D", 0x14, 0x02, ONLY_FIRST),
    SCAN("vmsif.m", "%D", 0x14, 0x03, INCLUDING_FIRST), SCAN("viota.m", "%D", 0x14, 0x10, IOTA),

    VECTOR("vmv.x.s", "%d, %T", 0x10, MVV, UNMASKED, UNMASKED | RS1(31), PERMUTE, TW_PERMUTE_TO_SCALAR, 0),
    VECTOR("vmv.s.x", "%D, %s", 0x10, MVX, UNMASKED, UNMASKED | RS2(31), PERMUTE, TW_PERMUTE_FROM_SCALAR, 0),
    PERMUTE("vslideup.vx", "%s", 0x0e, IVX, SLIDE_UP), PERMUTE("vslideup.vi", "%z", 0x0e, IVI, SLIDE_UP),
    PERMUTE("vslidedown.vx", "%s", 0x0f, IVX, SLIDE_DOWN),
    PERMUTE("vslidedown.vi", "%z", 0x0f, IVI, SLIDE_DOWN),
    PERMUTE("vslide1up.vx", "%s", 0x0e, MVX, SLIDE1_UP),
    PERMUTE("vslide1down.vx", "%s", 0x0f, MVX, SLIDE1_DOWN),
    PERMUTE("vrgather.vv", "%S", 0x0c, IVV, GATHER), PERMUTE("vrgather.vx", "%s", 0x0c, IVX, GATHER),
    PERMUTE("vrgather.vi", "%z", 0x0c, IVI, GATHER),
    PERMUTE("vrgatherei16.vv", "%S", 0x0e, IVV, GATHER16),
    VECTOR("vcompress.vm", "%D, %T, %S", 0x17, MVV, UNMASKED, UNMASKED, PERMUTE, TW_PERMUTE_COMPRESS, 0),

    ACCESSES("8", 0), ACCESSES("16", 5), REGISTERS("vs", "r.v", 0x27, 0),
    WHOLE("vlm.v", 0x07, 0, 1, 11, MASK), WHOLE("vsm.v", 0x27, 0, 1, 11, MASK),
};
/* clang-format on */

const int tw_instruction_count = sizeof tw_instructions / sizeof *tw_instructions;

static bool is_lane_op_in_rtl(tw_lane_op op)
{
    switch (op) {
    case TW_LANE_ADC:
    case TW_LANE_SBC:
    case TW_LANE_CARRY:
    case TW_LANE_BORROW:
    case TW_LANE_AADD:
    case TW_LANE_ASUB:
        return false;
    default:
        return true;
    }
}

static bool is_access_in_rtl(const tw_instruction *row)
{
    enum { WIDTH_32 = 6 };
    bool has_segments = (row->mask & FIELDS(8)) == 0;
    if (row->variant == TW_ADDRESS_STRIDED || row->variant == TW_ADDRESS_INDEXED)
        return !has_segments && tw_bits(row->match, 12, 3) == WIDTH_32;
    return !has_segments &&
           (row->variant == TW_ADDRESS_UNIT || row->variant == TW_ADDRESS_REGISTERS);
}

bool tw_is_in_rtl(const tw_instruction *row)
{
    switch (row->action) {
    case TW_DO_LANES:
        return !(row->flags & TW_CHANGES_WIDTH) && is_lane_op_in_rtl(row->variant);
    case TW_DO_VECTOR_ACCESS:
        return is_access_in_rtl(row);
    case TW_DO_PERMUTE:
        return row->variant == TW_PERMUTE_TO_SCALAR || row->variant == TW_PERMUTE_FROM_SCALAR;
    case TW_DO_REDUCE:
    case TW_DO_MASK_SCAN:
        return false;
    default:
        return true;
    }
}

/* Sets the immediate, and clears the register fields that it lies over. */
static void decode_immediate(tw_decoded *d)
{
    uint32_t word = d->word, sign = (uint32_t)tw_signed_bits(word, 31, 1);
    switch (word & 0x7f) {
    case 0x03:
    case 0x13:
    case 0x67:
        d->immediate = tw_signed_bits(word, 20, 12);
        d->rs2 = 0;
        break;
    case 0x23:
        d->immediate = (int32_t)(sign << 11 | tw_bits(word, 25, 6) << 5 | d->rd);
        break;
    case 0x63:
        d->immediate = (int32_t)(sign << 12 | tw_bits(word, 7, 1) << 11 |
                                 tw_bits(word, 25, 6) << 5 | tw_bits(word, 8, 4) << 1);
        break;
    case 0x6f:
        d->immediate = (int32_t)(sign << 20 | tw_bits(word, 12, 8) << 12 |
                                 tw_bits(word, 20, 1) << 11 | tw_bits(word, 21, 10) << 1);
        break;
    case 0x17:
    case 0x37:
        d->immediate = (int32_t)(word & 0xfffff000);
        d->rs1 = d->rs2 = 0;
        break;
    case 0x57:
        d->immediate = d->action == TW_DO_VSETVL ? (int32_t)tw_bits(word, 20, word >> 31 ? 10 : 11)
                                                 : tw_signed_bits(word, 15, 5);
        break;
    default:
        break;
    }
}

bool tw_decode(uint32_t word, tw_decoded *out)
{
    for (int row = 0; row < tw_instruction_count; row++) {
        const tw_instruction *known = &tw_instructions[row];
        if ((word & known->mask) != known->match)
            continue;
        *out = (tw_decoded){.word = word,
                            .row = row,
                            .flags = known->flags,
                            .action = known->action,
                            .variant = known->variant,
                            .rd = tw_bits(word, 7, 5),
                            .rs1 = tw_bits(word, 15, 5),
                            .rs2 = tw_bits(word, 20, 5),
                            .is_in_rtl = tw_is_in_rtl(known)};
        decode_immediate(out);
        return true;
    }
    return false;
}
