/*
 * Element-wise instructions and reductions. Operands are widened to numbers, a block at a time, so
 * that one definition of an operation serves every width and signedness. The host's kernels take
 * over for the common 32-bit cases.
 */
#include "sim/vector.h"

enum { BLOCK = TW_HOST_BLOCK };

typedef struct arithmetic {
    int bits;          /* of a, which bound shifts and products */
    int64_t low, high; /* of the result, for saturation */
    uint32_t rounding;
    bool saturated;
} arithmetic;

static inline int64_t round_off(int64_t value, int shift, uint32_t rounding)
{
    enum { NEAREST_UP, NEAREST_EVEN, DOWN };
    int64_t kept = value >> shift, half = (int64_t)1 << shift >> 1;
    int64_t lost = value & (((int64_t)1 << shift) - 1);
    if (lost == 0 || rounding == DOWN)
        return kept;
    if (rounding == NEAREST_UP)
        return kept + (lost >= half);
    return rounding == NEAREST_EVEN ? kept + (lost + (kept & 1) > half) : kept | 1;
}

static inline int64_t saturate(int64_t value, bool is_active, arithmetic *how)
{
    int64_t clamped = value < how->low ? how->low : value > how->high ? how->high : value;
    how->saturated |= is_active && clamped != value;
    return clamped;
}

static inline uint64_t product(int64_t a, int64_t b)
{
    return (uint64_t)a * (uint64_t)b;
}

/* `c` is v0's bit where that is data, and otherwise says whether the element is active. */
static inline __attribute__((always_inline)) uint32_t lane(tw_lane_op op, int64_t a, int64_t b,
                                                           int64_t d, bool c, arithmetic *how)
{
    int shift = (int)(b & (how->bits - 1));
    /* clang-format off */
    switch (op) {
    case TW_LANE_ADD: return a + b;
    case TW_LANE_SUB: return a - b;
    case TW_LANE_RSUB: return b - a;
    case TW_LANE_AND: return a & b;
    case TW_LANE_OR: return a | b;
    case TW_LANE_XOR: return a ^ b;
    case TW_LANE_MIN: return a < b ? a : b;
    case TW_LANE_MAX: return a > b ? a : b;
    case TW_LANE_SLL: return (uint64_t)a << shift;
    case TW_LANE_SHR: return a >> shift;
    case TW_LANE_MUL: return product(a, b);
    case TW_LANE_MULH: return product(a, b) >> how->bits;
    case TW_LANE_DIV: return b ? a / b : -1;
    case TW_LANE_REM: return b ? a % b : a;
    case TW_LANE_MACC: return d + product(a, b);
    case TW_LANE_NMSAC: return d - product(a, b);
    case TW_LANE_MADD: return a + product(d, b);
    case TW_LANE_NMSUB: return a - product(d, b);
    case TW_LANE_EQ: return a == b;
    case TW_LANE_NE: return a != b;
    case TW_LANE_LT: return a < b;
    case TW_LANE_LE: return a <= b;
    case TW_LANE_GT: return a > b;
    case TW_LANE_ADC: return a + b + c;
    case TW_LANE_SBC: return a - b - c;
    case TW_LANE_CARRY: return a + b + c > how->high;
    case TW_LANE_BORROW: return a - b - c < 0;
    case TW_LANE_MERGE: return c ? b : a;
    case TW_LANE_MOVE: return b;
    case TW_LANE_SADD: return saturate(a + b, c, how);
    case TW_LANE_SSUB: return saturate(a - b, c, how);
    case TW_LANE_AADD: return round_off(a + b, 1, how->rounding);
    case TW_LANE_ASUB: return round_off(a - b, 1, how->rounding);
    case TW_LANE_SMUL: return saturate(round_off(a * b, how->bits - 1, how->rounding), c, how);
    case TW_LANE_SSHR: return round_off(a, shift, how->rounding);
    case TW_LANE_CLIP: return saturate(round_off(a, shift, how->rounding), c, how);
    default: return a; /* EXTEND, and INDEX, whose a is the index */
    }
    /* clang-format on */
}

typedef struct block {
    int count;
    int64_t a[BLOCK], b[BLOCK], d[BLOCK];
    uint32_t c, results[BLOCK];
} block;

static void compute(tw_lane_op op, block *restrict lanes, arithmetic *restrict how)
{
    switch (op) {
#define LOOP(id)                                                                                   \
    case TW_LANE_##id:                                                                             \
        for (int i = 0; i < lanes->count; i++)                                                     \
            lanes->results[i] =                                                                    \
                lane(TW_LANE_##id, lanes->a[i], lanes->b[i], lanes->d[i], lanes->c >> i & 1, how); \
        break;
        TW_LANE_OPS(LOOP)
    default:
        break;
    }
}

static void unpack(int64_t *numbers, const uint8_t *elements, uint32_t first, int count, int bytes,
                   bool is_signed)
{
#define UNPACK(width)                                   \
    for (int i = 0; bytes == (width) && i < count; i++) \
    numbers[i] = tw_extend(tw_element(elements + first * (width), i, width), width, is_signed)
    UNPACK(1);
    UNPACK(2);
    UNPACK(4);
}

static void pack(uint8_t *elements, uint32_t first, int bytes, const block *lanes, uint32_t active)
{
    int count = lanes->count;
    if (bytes == 0) {
        tw_word *word = (tw_word *)elements + first / BLOCK;
        uint32_t bits = 0;
        for (int i = 0; i < count; i++)
            bits |= lanes->results[i] << i;
        *word = (*word & ~active) | (bits & active);
        return;
    }
#define PACK(width)                                     \
    for (int i = 0; bytes == (width) && i < count; i++) \
        if (active >> i & 1)                            \
    tw_set_element(elements + first * (width), i, width, lanes->results[i])
    PACK(1);
    PACK(2);
    PACK(4);
}

static uint32_t scalar_operand(const tw_core *core, const tw_decoded *in)
{
    return in->flags & TW_IMMEDIATE_B ? (uint32_t)in->immediate : core->x[in->rs1];
}

static int bytes_of_a(const tw_core *core, const tw_decoded *in)
{
    return in->flags & TW_WIDE_A      ? core->sew * 2
           : in->flags & TW_HALF_A    ? core->sew / 2
           : in->flags & TW_QUARTER_A ? core->sew / 4
                                      : core->sew;
}

static tw_register_group check_operands(tw_core *core, const tw_decoded *in)
{
    tw_register_group d =
        in->flags & TW_MASK_D
            ? tw_mask_at(in->rd)
            : tw_group_at(core, in->rd, in->flags & TW_WIDE_D ? 2 * core->sew : core->sew);
    tw_require_safe_overlap(core, d, tw_group_at(core, in->rs2, bytes_of_a(core, in)));
    if (in->flags & TW_VECTOR_B)
        tw_require_safe_overlap(core, d, tw_group_at(core, in->rs1, core->sew));
    if (!(in->flags & TW_MASK_D))
        tw_require_mask_kept(core, in);
    return d;
}

static void execute_blocks(tw_core *core, const tw_decoded *in, int d_bytes, uint32_t first)
{
    tw_lane_op op = in->variant;
    int a_bytes = bytes_of_a(core, in);
    bool is_signed = in->flags & TW_SIGNED_A, b_is_signed = in->flags & TW_SIGNED_B;
    bool v0_is_data = in->flags & TW_V0_IS_DATA || op == TW_LANE_CARRY || op == TW_LANE_BORROW;
    int64_t high = ((int64_t)1 << (8 * core->sew - is_signed)) - 1;
    arithmetic how = {8 * a_bytes, is_signed ? -high - 1 : 0, high, core->vxrm, false};
    uint8_t *d = tw_register(core, in->rd);
    block lanes = {0};
    for (int i = 0; i < BLOCK; i++)
        lanes.b[i] = tw_extend(scalar_operand(core, in), core->sew, b_is_signed);

    for (; first < core->vl; first += BLOCK) {
        lanes.count = core->vl - first < BLOCK ? (int)(core->vl - first) : BLOCK;
        uint32_t body = ~0u >> (BLOCK - lanes.count);
        lanes.c = tw_is_masked(in) ? ((tw_word *)core->v)[first / BLOCK] : v0_is_data ? 0 : body;
        unpack(lanes.a, tw_register(core, in->rs2), first, lanes.count, a_bytes, is_signed);
        if (in->flags & TW_VECTOR_B)
            unpack(lanes.b, tw_register(core, in->rs1), first, lanes.count, core->sew, b_is_signed);
        if (op >= TW_LANE_MACC && op <= TW_LANE_NMSUB)
            unpack(lanes.d, d, first, lanes.count, d_bytes, false);
        for (int i = 0; op == TW_LANE_INDEX && i < lanes.count; i++)
            lanes.a[i] = first + i;
        compute(op, &lanes, &how);
        pack(d, first, d_bytes, &lanes, v0_is_data ? body : body & lanes.c);
    }
    core->vxsat |= how.saturated;
}

/* Returns how many elements a host kernel has done. */
static uint32_t execute_on_host(tw_core *core, const tw_decoded *in)
{
    tw_lane_op op = in->variant;
    bool rounds = op == TW_LANE_SMUL || op == TW_LANE_SSHR;
    if (core->sew != 4 || in->flags & TW_CHANGES_WIDTH || (rounds && core->vxrm != 0) ||
        (tw_is_masked(in) && op != TW_LANE_MERGE))
        return 0;
    tw_lane_kernel *kernel =
        core->sim->host->lanes[op][(in->flags & TW_SIGNED_B) != 0][(in->flags & TW_VECTOR_B) != 0];
    if (!kernel)
        return 0;
    tw_lane_job job = {.d = (tw_word *)tw_register(core, in->rd),
                       .a = (tw_word *)tw_register(core, in->rs2),
                       .b = (tw_word *)tw_register(core, in->rs1),
                       .mask = (tw_word *)core->v,
                       .scalar = scalar_operand(core, in),
                       .count = core->vl / BLOCK * BLOCK};
    core->vxsat |= kernel(&job);
    return job.count;
}

static void time_lanes(tw_core *core, const tw_decoded *in)
{
    tw_lane_op op = in->variant;
    bool uses_v0 = tw_is_masked(in), to_mask = in->flags & TW_MASK_D;
    bool divides = op == TW_LANE_DIV || op == TW_LANE_REM;
    bool adds_product = op >= TW_LANE_MACC && op <= TW_LANE_NMSUB;
    bool is_bitwise = op == TW_LANE_MOVE || (op >= TW_LANE_AND && op <= TW_LANE_XOR);
    bool has_long_mask = (uses_v0 || to_mask) && (core->vl > core->sim->pes || core->sew != 4);
    if (in->flags & TW_CHANGES_WIDTH || has_long_mask) {
        tw_time_crossing(core, core->vl);
    } else if (!in->is_in_rtl || (core->sew != 4 && !is_bitwise)) {
        tw_time_unchecked_lanes(core, core->vl, core->sew, divides ? TW_DIVIDE_CYCLES : 1);
    } else {
        bool multiplies = op == TW_LANE_MUL || op == TW_LANE_MULH || op == TW_LANE_SMUL;
        tw_time_mesh(core,
                     &(tw_mesh_work){.a = op == TW_LANE_MOVE || op == TW_LANE_INDEX ? -1 : in->rs2,
                                     .b = in->flags & TW_VECTOR_B ? in->rs1 : -1,
                                     .d = in->rd,
                                     .bytes = core->vl * core->sew,
                                     .reads_d = adds_product,
                                     .writes_words = !to_mask,
                                     .writes_predicate = to_mask,
                                     .is_masked = uses_v0 && op != TW_LANE_MERGE,
                                     .is_late = multiplies || adds_product,
                                     .reads_predicates = uses_v0,
                                     .more_turns = divides ? TW_DIVIDE_CYCLES - 1 : 0});
    }
}

void tw_execute_lanes(tw_core *core, const tw_decoded *in)
{
    tw_require_vtype(core);
    tw_register_group d = check_operands(core, in);
    uint32_t done = execute_on_host(core, in);
    if (done < core->vl)
        execute_blocks(core, in, d.bytes, done);

    core->tally.events[TW_EVENT_LANE_OP] += core->vl;
    time_lanes(core, in);
}

void tw_execute_reduce(tw_core *core, const tw_decoded *in)
{
    tw_require_vtype(core);
    int bytes = in->flags & TW_WIDE_D ? 2 * core->sew : core->sew;
    bool is_signed = in->flags & TW_SIGNED_A;
    tw_group_at(core, in->rs2, core->sew);
    if (bytes > 4)
        tw_core_illegal(core, "Zve32x has elements of 8, 16 and 32 bits");
    const uint8_t *elements = tw_register(core, in->rs2);
    uint32_t result = tw_element(tw_register(core, in->rs1), 0, bytes);
    arithmetic how = {.bits = 8 * bytes};
    for (uint32_t i = 0; i < core->vl; i++) {
        int64_t element = tw_extend(tw_element(elements, i, core->sew), core->sew, is_signed);
        if (tw_is_active(core, in, i))
            result = lane(in->variant, tw_extend(result, bytes, is_signed), element, 0, true, &how);
    }
    if (core->vl)
        tw_set_element(tw_register(core, in->rd), 0, bytes, result);
    core->tally.events[TW_EVENT_LANE_OP] += core->vl;
    tw_time_crossing(core, core->vl);
}
