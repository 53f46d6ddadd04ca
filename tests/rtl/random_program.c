/*
 * A program is a series of loops of random pieces. It draws on few registers, so that most
 * instructions depend on one just before, and it aims stores and transfers at what was just read.
 */
#include "random_program.h"

#include "machine/instructions.h"

#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { RA = 1, SP = 2, FIRST_FREE = 5, FREE_COUNT = 6, T0 = 28, T1, T2, TURNS };
enum { PROGRAM_WORDS = 1500, MOST_PIECES_IN_A_LOOP = 24, UNMASKED = 1 << 25 };

typedef struct writer {
    const tw_hardware *hw;
    uint64_t seed;
    uint32_t *words;
    int count;
    uint32_t pes, vl;
    int sew, lmul;              /* logarithms */
    int first_register;         /* of the vector registers that this loop prefers */
    uint32_t plane, l2_address; /* that the last tw.mac or tw.ldg read */
} writer;

uint32_t next_random(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return (bits ^ bits >> 32) * 0xd6e8feb86659fd93u >> 32;
}

static uint32_t below(writer *w, uint32_t limit)
{
    return next_random(&w->seed) % limit;
}

static bool one_in(writer *w, uint32_t odds)
{
    return below(w, odds) == 0;
}

static uint32_t any_number(writer *w)
{
    static const uint32_t edges[] = {0, 1, -1u, 31, 0x80000000u, 0x7fffffff, 0x40000000, 0x8000};
    return one_in(w, 3) ? edges[below(w, COUNT(edges))] : next_random(&w->seed) >> below(w, 2) * 24;
}

static uint32_t any_scalar(writer *w)
{
    return one_in(w, 12) ? 0 : FIRST_FREE + below(w, FREE_COUNT);
}

/* The first of a group of 2^lmul registers. */
static uint32_t any_vector(writer *w, int lmul)
{
    uint32_t number = one_in(w, 8) ? below(w, 32) : (w->first_register + below(w, 6)) % 32;
    return lmul > 0 ? number >> lmul << lmul : number;
}

static const tw_instruction *row_named(const char *mnemonic)
{
    for (int i = 0; i < tw_instruction_count; i++)
        if (strcmp(tw_instructions[i].mnemonic, mnemonic) == 0)
            return &tw_instructions[i];
    abort();
}

static const tw_instruction *row_between(writer *w, tw_action first, tw_action last)
{
    for (;;) {
        const tw_instruction *row = &tw_instructions[below(w, tw_instruction_count)];
        if (row->action >= first && row->action <= last && tw_is_in_rtl(row))
            return row;
    }
}

/* Bits that the row fixes are left as they are. */
static void put_row(writer *w, const tw_instruction *row, uint32_t rd, uint32_t rs1, uint32_t high)
{
    w->words[w->count++] = row->match | ((rd << 7 | rs1 << 15 | high) & ~row->mask);
}

static void put(writer *w, const char *mnemonic, uint32_t rd, uint32_t rs1, uint32_t rs2)
{
    put_row(w, row_named(mnemonic), rd, rs1, rs2 << 20);
}

static void put_unmasked(writer *w, const char *mnemonic, uint32_t vd, uint32_t rs1, uint32_t vs2)
{
    put_row(w, row_named(mnemonic), vd, rs1, vs2 << 20 | UNMASKED);
}

static void load_number(writer *w, uint32_t rd, uint32_t value)
{
    uint32_t high = (value + 0x800) & 0xfffff000;
    if (high)
        w->words[w->count++] = row_named("lui")->match | rd << 7 | high;
    if (value & 0xfff || !high)
        put(w, "addi", rd, high ? rd : 0, value & 0xfff);
}

static void write_csr(writer *w, uint32_t number, uint32_t value)
{
    load_number(w, T0, value);
    put(w, "csrrw", 0, T0, number);
}

static void put_store(writer *w, const char *mnemonic, uint32_t value, uint32_t base, int offset)
{
    put_row(w, row_named(mnemonic), offset & 31, base, value << 20 | (uint32_t)offset >> 5 << 25);
}

static uint32_t branch_bits(int words)
{
    uint32_t offset = 4 * words;
    return tw_bits(offset, 11, 1) << 7 | tw_bits(offset, 1, 4) << 8 | tw_bits(offset, 5, 6) << 25 |
           tw_bits(offset, 12, 1) << 31;
}

static uint32_t plane_address(const writer *w, uint32_t plane)
{
    return TW_LRM_BASE + 4 * w->pes * plane;
}

/* Of `bytes` in any of the three memories. */
static uint32_t any_address(writer *w, uint32_t bytes)
{
    uint32_t base = one_in(w, 12) ? EXTERNAL_DATA : one_in(w, 8) ? TW_LRM_BASE : TW_L2_BASE;
    uint32_t room = 4 * DATA_PLANES * w->pes - bytes + 1;
    uint32_t offset = below(w, one_in(w, 2) && room > 64 ? 64 : room);
    return base + (one_in(w, 6) ? offset : offset & ~3u);
}

static void scalar_arithmetic(writer *w)
{
    if (one_in(w, 5)) {
        load_number(w, any_scalar(w), any_number(w));
        return;
    }
    const tw_instruction *row = row_between(w, TW_DO_NOTHING, TW_DO_AUIPC);
    if (row->action == TW_DO_DIVIDE && !one_in(w, 4))
        return;
    bool has_rs2 = strstr(row->operands, "%t");
    put_row(w, row, any_scalar(w), any_scalar(w), (has_rs2 ? any_scalar(w) : any_number(w)) << 20);
}

static void scalar_access(writer *w)
{
    const tw_instruction *row = row_between(w, TW_DO_LOAD, TW_DO_STORE);
    int offset = (int)below(w, 64) - 32;
    load_number(w, T0, any_address(w, 4) - offset);
    if (row->action == TW_DO_LOAD)
        put_row(w, row, any_scalar(w), T0, (uint32_t)offset << 20);
    else
        put_store(w, row->mnemonic, any_scalar(w), T0, offset);
}

static void skip(writer *w)
{
    int how = (int)below(w, 4);
    if (how == 0)
        put(w, "auipc", T0, 0, 0);
    int start = w->count++;
    for (uint32_t pieces = below(w, 3); pieces > 0; pieces--)
        scalar_arithmetic(w);
    int end = w->count;
    w->count = start;
    if (how == 0)
        put(w, "jalr", any_scalar(w), T0, 4 * (end - start + 1));
    else if (how == 1)
        put(w, "jal", any_scalar(w), 0, 4 * (end - start));
    else
        put_row(w, row_between(w, TW_DO_BRANCH, TW_DO_BRANCH), 0, any_scalar(w),
                any_scalar(w) << 20 | branch_bits(end - start));
    w->count = end;
}

static void use_csr(writer *w)
{
    static const uint32_t writable[] = {TW_REG_VXSAT, TW_REG_VXRM,      TW_REG_VXRM,
                                        TW_REG_VCSR,  TW_CSR_PARAMETER, TW_CSR_PARAMETER + 7};
    static const uint32_t readable[] = {
        TW_REG_VL,     TW_REG_VTYPE, TW_REG_VLENB, TW_REG_INSTRET, TW_REG_MHARTID,
        TW_REG_GROUPS, TW_REG_TAPS,  TW_REG_CORES, TW_REG_REGION,  TW_REG_LAUNCHED};
    if (one_in(w, 6))
        write_csr(w, TW_REG_REGION, below(w, 4));
    else if (one_in(w, 3))
        put(w, "csrrs", any_scalar(w), 0, readable[below(w, COUNT(readable))]);
    else
        put_row(w, row_between(w, TW_DO_CSR, TW_DO_CSR), any_scalar(w), any_scalar(w),
                writable[below(w, COUNT(writable))] << 20);
}

static void set_type_to(writer *w, int sew, int lmul, uint32_t wanted)
{
    uint32_t vtype = below(w, 4) << 6 | sew << 3 | (lmul & 7),
             most = 4 * w->pes << (lmul + 2) >> (sew + 2);
    w->sew = sew;
    w->lmul = lmul;
    w->vl = wanted < most ? wanted : most;
    if (wanted < 32 && one_in(w, 2)) {
        put(w, "vsetivli", any_scalar(w), wanted, vtype);
        return;
    }
    load_number(w, T0, wanted);
    if (one_in(w, 4)) {
        load_number(w, T1, vtype);
        put(w, "vsetvl", any_scalar(w), T0, T1);
    } else {
        put(w, "vsetvli", any_scalar(w), T0, vtype);
    }
}

static void set_type(writer *w)
{
    int sew = one_in(w, 8) ? (int)below(w, 2) : 2;
    int lmul = one_in(w, 4) ? sew - 2 + (int)below(w, 6 - sew) : 0;
    set_type_to(w, sew, lmul, one_in(w, 3) ? below(w, w->pes << (lmul + 2) >> sew) : UINT32_MAX);
}

static bool can_mask(const writer *w)
{
    return w->sew == 2 && w->lmul == 0;
}

static void vector_arithmetic(writer *w)
{
    const tw_instruction *row = row_between(w, TW_DO_LANES, TW_DO_LANES);
    tw_lane_op op = row->variant;
    bool is_bitwise = op == TW_LANE_MOVE || (op >= TW_LANE_AND && op <= TW_LANE_XOR);
    bool uses_v0 = op == TW_LANE_MERGE || (can_mask(w) && op != TW_LANE_MOVE && one_in(w, 5));
    bool to_mask = row->flags & TW_MASK_D;
    uint32_t vd = to_mask && one_in(w, 2) ? 0 : any_vector(w, w->lmul);
    if ((w->sew != 2 && !is_bitwise) || ((uses_v0 || to_mask) && !can_mask(w)) ||
        (uses_v0 && !to_mask && vd == 0) ||
        ((op == TW_LANE_DIV || op == TW_LANE_REM) && !one_in(w, 4)))
        return;
    uint32_t b = row->flags & TW_VECTOR_B      ? any_vector(w, w->lmul)
                 : row->flags & TW_IMMEDIATE_B ? below(w, 32)
                                               : any_scalar(w);
    put_row(w, row, vd, b, any_vector(w, w->lmul) << 20 | (uses_v0 ? 0 : UNMASKED));
}

static void move_vector(writer *w)
{
    const tw_instruction *row = row_between(w, TW_DO_MASK_LOGIC, TW_DO_MOVE_REGISTERS);
    if (one_in(w, 4))
        row = row_named("vmv1r.v");
    int lmul = row->action == TW_DO_MOVE_REGISTERS ? __builtin_ctz(row->mnemonic[3] - '0') : 0;
    bool to_scalar = row->action == TW_DO_PERMUTE && row->variant == TW_PERMUTE_TO_SCALAR;
    if (row->action != TW_DO_MASK_LOGIC || w->vl <= w->pes)
        put_row(w, row,
                to_scalar      ? any_scalar(w)
                : one_in(w, 4) ? 0
                               : any_vector(w, lmul),
                row->action == TW_DO_PERMUTE ? any_scalar(w) : any_vector(w, 0),
                any_vector(w, lmul) << 20);
}

/* Fills registers with random words, which arithmetic wears down to few values. */
static void refresh_vector(writer *w)
{
    load_number(w, T0,
                one_in(w, 8) ? TW_L2_BASE + 4 * below(w, 512)
                             : plane_address(w, below(w, DATA_PLANES)));
    put(w, "vl1re32.v", any_vector(w, 0), T0, 0);
}

/* Returns the base address for offsets that it leaves in `indexes`. */
static uint32_t make_offsets(writer *w, uint32_t indexes, bool is_store)
{
    enum { TABLE_PLANES = 8, SPAN_BYTES = 512 };
    uint32_t base = any_address(w, SPAN_BYTES + 4);
    if (base >= TW_LRM_BASE && !is_store)
        base = TW_L2_BASE;
    if (is_store || w->lmul > 0 || one_in(w, 2)) {
        load_number(w, T0, SPAN_BYTES - (one_in(w, 4) ? 1 : 4));
        put_unmasked(w, "vand.vx", indexes, T0, any_vector(w, w->lmul));
        return base;
    }
    uint32_t own = (indexes + 1) % 32;
    put_unmasked(w, "vand.vi", indexes, TABLE_PLANES - 1, any_vector(w, 0));
    put_unmasked(w, "vid.v", own, 0, 0);
    put_unmasked(w, "vsll.vi", own, 2, own);
    load_number(w, T0, 4 * w->pes);
    put_unmasked(w, "vmadd.vx", indexes, T0, own);
    return plane_address(w, below(w, DATA_PLANES - TABLE_PLANES));
}

static void vector_access(writer *w)
{
    const tw_instruction *row = row_between(w, TW_DO_VECTOR_ACCESS, TW_DO_VECTOR_ACCESS);
    if (one_in(w, 2))
        row = row_named(one_in(w, 2) ? "vle32.v" : "vse32.v");
    int width = (int)tw_bits(row->match, 12, 2), emul = w->lmul + width - w->sew;
    uint32_t bytes = w->vl << width, rs2 = 0;
    if (row->variant == TW_ADDRESS_REGISTERS) {
        emul = __builtin_ctz((row->match >> 29) + 1);
        bytes = 4 * w->pes << emul;
    }
    bool is_store = row->flags & TW_STORES;
    bool is_masked = can_mask(w) && width == 2 && one_in(w, 5);
    uint32_t vd = any_vector(w, emul), address;
    if (emul > 3 || (is_masked && vd == 0) || (row->variant == TW_ADDRESS_INDEXED && w->sew != 2))
        return;
    if (row->variant == TW_ADDRESS_INDEXED) {
        rs2 = any_vector(w, emul);
        address = make_offsets(w, rs2, is_store);
    } else if (row->variant == TW_ADDRESS_STRIDED) {
        int stride = (int)below(w, 13) - 4;
        load_number(w, rs2 = T1, stride);
        address = any_address(w, abs(stride) * w->vl + 4) + (stride < 0 ? -stride * w->vl : 0);
    } else if (one_in(w, 4)) {
        address = any_address(w, bytes);
    } else {
        address = plane_address(w, one_in(w, 2) ? w->plane : below(w, DATA_PLANES - 8));
    }
    load_number(w, T0, address);
    put_row(w, row, vd, T0, rs2 << 20 | (is_masked ? 0 : UNMASKED));
}

static void shift(writer *w)
{
    int reach = one_in(w, 4) ? w->hw->mesh_side + 1 : 2;
    load_number(w, T0, TW_OFFSET(below(w, 2 * reach + 1) - reach, below(w, 2 * reach + 1) - reach));
    put(w, "tw.shift", any_vector(w, 0), any_vector(w, 0), T0);
}

static void set_groups(writer *w)
{
    uint32_t rows = 1 + below(w, w->hw->mesh_side), most = w->hw->mesh_side / rows;
    write_csr(w, TW_CSR_GROUP_ROWS, rows);
    write_csr(w, TW_CSR_GROUPS, one_in(w, 3) ? 1 + below(w, most) : most);
}

/* Streams of these strides stay within 1 kB of their start. */
static int weight_stride(writer *w, int most_steps)
{
    int most = 500 / most_steps, stride = (int)below(w, 2 * most + 1) - most;
    return one_in(w, 4) ? stride : stride & ~3;
}

static uint32_t choose_weights(writer *w)
{
    return w->l2_address = TW_L2_BASE + 1200 + (one_in(w, 4) ? below(w, 256) : 16 * below(w, 16));
}

static uint32_t first_of(writer *w, uint32_t registers)
{
    uint32_t first = any_vector(w, 0);
    return first + registers > 32 ? 32 - registers : first;
}

static void load_groups(writer *w)
{
    uint32_t registers = 1 + below(w, 8);
    load_number(w, T0, choose_weights(w));
    load_number(w, T1, weight_stride(w, w->hw->mesh_side));
    put(w, "tw.ldg", first_of(w, registers), T0, T1 | (registers - 1) << 5);
}

static void work_on_bytes(writer *w)
{
    const tw_instruction *row = row_between(w, TW_DO_PACK, TW_DO_BYTE_MAX);
    uint32_t words = 1 + below(w, 2), wide = first_of(w, 4 * words), packed = first_of(w, words);
    if (packed + words > wide && packed < wide + 4 * words)
        packed = wide >= words ? wide - words : wide + 4 * words;
    if (row->action == TW_DO_PACK) {
        put_row(w, row, packed, wide, (words - 1) << 25);
    } else if (row->action == TW_DO_UNPACK) {
        put_row(w, row, wide, packed, (words - 1) << 25);
    } else if (row->action == TW_DO_BYTE_MAX) {
        put_row(w, row, any_vector(w, 0), any_vector(w, 0), any_vector(w, 0) << 20);
    } else {
        int lmul = (int)below(w, 4);
        uint32_t first = below(w, DATA_PLANES), indices = any_vector(w, lmul);
        if (w->sew == 2 && w->lmul <= lmul && one_in(w, 2))
            put_unmasked(w, "vsra.vi", indices, 26, indices);
        load_number(w, T0, plane_address(w, first));
        load_number(w, T1, below(w, DATA_PLANES - first));
        put_row(w, row, any_vector(w, lmul), T0, indices << 20 | lmul << 25 | (uint32_t)T1 << 27);
    }
}

static void multiply(writer *w)
{
    int border = w->hw->border_width, dy = 0, dx = 0, height = 1, width = 1;
    if (one_in(w, 3)) {
        dy = (int)below(w, 2 * border + 1) - border;
        dx = (int)below(w, 2 * border + 1) - border;
        height += (int)below(w, border - dy + 1);
        width += (int)below(w, border - dx + 1);
    }
    uint32_t words = below(w, height * width > 1 ? 3 : 9), accumulators = 1 + below(w, 8);
    uint32_t flags = below(w, w->hw->four_bit_weights ? 8 : 4) * TW_MAC_SIGNED_DATA;
    write_csr(w, TW_CSR_TAPS, TW_TAPS(height, width, dy, dx));
    write_csr(w, TW_CSR_WEIGHT_STEP, weight_stride(w, 1 + (int)words * height * width));
    write_csr(w, TW_CSR_WEIGHT_GROUP_STRIDE, weight_stride(w, w->hw->mesh_side));
    load_number(w, T0, plane_address(w, w->plane = below(w, DATA_PLANES - 8)));
    load_number(w, T1, choose_weights(w));
    load_number(w, T2, TW_MAC_SHAPE(words, accumulators, flags));
    for (uint32_t times = 1 + below(w, 2); times > 0; times--)
        put(w, "tw.mac", first_of(w, accumulators), T0, T1 | T2 << 7);
}

static void overwrite_weights(writer *w)
{
    load_number(w, T0, w->l2_address);
    put_store(w, "sw", any_scalar(w), T0, 0);
}

/* The description is spoilt at once, as it may be. */
static void start_transfer(writer *w, const uint32_t *description, int words, uint32_t source,
                           uint32_t destination)
{
    put(w, "addi", T2, SP, -(int)sizeof(tw_transfer) & 0xfff);
    for (int i = 0; i < words; i++) {
        load_number(w, T0, description[i]);
        put_store(w, "sw", T0, T2, 4 * i);
    }
    load_number(w, T0, source);
    load_number(w, T1, destination);
    put(w, "tw.dma", 0, T2, T0 | T1 << 7);
    put_store(w, "sw", 0, T2, 4);
}

static void transfer(writer *w)
{
    tw_queue queue = below(w, 4);
    uint32_t halo_side = w->hw->mesh_side + 2 * TW_HALO_RING, words = 1 + below(w, 2 * w->pes);
    uint32_t near = one_in(w, 2) ? w->l2_address & ~3u : TW_L2_BASE + 4 * below(w, 256);
    uint32_t far =
        queue < TW_L2_TO_LRM ? EXTERNAL_DATA + 4 * below(w, 256) : plane_address(w, w->plane);
    if (queue == TW_L2_TO_LRM && w->hw->border_width == TW_HALO_RING && one_in(w, 2)) {
        words = halo_side * halo_side;
        far = TW_HALO_BASE + 4 * words * w->plane;
    }
    const uint32_t description[] = {TW_TRANSFER_FORMAT(4, 1, 0, 0), words, 4, 4};
    bool leaves_l2 = queue == TW_L2_TO_EXT || queue == TW_L2_TO_LRM;
    start_transfer(w, description, COUNT(description), leaves_l2 ? near : far,
                   leaves_l2 ? far : near);
    for (uint32_t pieces = below(w, 8); pieces > 0; pieces--)
        vector_arithmetic(w);
    put(w, "tw.wait", 0, 0, queue << 5);
}

static void put_piece(writer *w)
{
    static const struct {
        void (*write)(writer *);
        uint32_t weight;
    } pieces[] = {{scalar_arithmetic, 14},
                  {scalar_access, 6},
                  {skip, 3},
                  {use_csr, 3},
                  {set_type, 3},
                  {vector_arithmetic, 32},
                  {work_on_bytes, 8},
                  {move_vector, 5},
                  {refresh_vector, 6},
                  {vector_access, 8},
                  {shift, 2},
                  {set_groups, 1},
                  {load_groups, 3},
                  {multiply, 4},
                  {overwrite_weights, 1},
                  {transfer, 1}};
    uint32_t choice = below(w, 100);
    int i = 0;
    while (choice >= pieces[i].weight)
        choice -= pieces[i++].weight;
    pieces[i].write(w);
}

int write_clearing_program(const tw_hardware *hw, uint32_t words[MOST_PROGRAM_WORDS])
{
    writer w = {.hw = hw, .pes = tw_hardware_pes(hw)};
    w.words = words;
    uint32_t pitch = hw->mesh_side + 2 * TW_HALO_RING, corner = TW_HALO_RING - hw->border_width;
    uint32_t side = pitch - 2 * corner;
    const uint32_t description[] = {TW_TRANSFER_FORMAT(4, 3, 0, 0),
                                    side,
                                    4,
                                    4,
                                    side,
                                    12,
                                    4 * pitch,
                                    DATA_PLANES,
                                    20,
                                    4 * pitch * pitch};
    start_transfer(&w, description, COUNT(description), TW_L2_BASE,
                   TW_HALO_BASE + 4 * corner * (pitch + 1));
    put(&w, "tw.wait", 0, 0, TW_L2_TO_LRM << 5);
    load_number(&w, T0, TW_L2_BASE);
    for (uint32_t first = 0; first < 32; first += 8)
        put(&w, "vl8re32.v", first, T0, 0);
    put(&w, "jalr", 0, RA, 0);
    return w.count;
}

int write_random_program(const tw_hardware *hw, uint64_t seed, uint32_t words[MOST_PROGRAM_WORDS])
{
    writer w = {hw, seed, .pes = tw_hardware_pes(hw), .l2_address = TW_L2_BASE};
    w.words = words;
    for (uint32_t number = FIRST_FREE; number < FIRST_FREE + FREE_COUNT; number++)
        load_number(&w, number, any_number(&w));
    while (w.count < PROGRAM_WORDS) {
        w.first_register = one_in(&w, 2) ? 0 : (int)below(&w, 32);
        load_number(&w, TURNS, 1 + below(&w, 3));
        int start = w.count;
        set_type(&w);
        for (uint32_t pieces = 1 + below(&w, MOST_PIECES_IN_A_LOOP); pieces > 0; pieces--)
            put_piece(&w);
        put(&w, "addi", TURNS, TURNS, 0xfff);
        put_row(&w, row_named("bne"), 0, TURNS, branch_bits(start - w.count));
    }
    put(&w, "jalr", 0, RA, 0);
    return w.count;
}
