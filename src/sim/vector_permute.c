/* The vector type, and the instructions that work on masks or move elements about. */
#include "sim/vector.h"

void tw_execute_vsetvl(tw_core *core, const tw_decoded *in)
{
    bool has_immediate_length = in->word >> 30 == 3, has_register_type = in->word >> 30 == 2;
    uint32_t vtype = has_register_type ? core->x[in->rs2] : (uint32_t)in->immediate;
    uint32_t wanted = has_immediate_length ? in->rs1
                      : in->rs1            ? core->x[in->rs1]
                      : in->rd             ? UINT32_MAX
                                           : core->vl;
    int sew = (int)tw_bits(vtype, 3, 3), lmul = tw_signed_bits(vtype, 0, 3);
    core->vill = vtype > 0xff || sew > 2 || sew > lmul + 2;
    core->vtype = core->vill ? 1u << 31 : vtype;
    core->vstart = core->vl = 0;
    if (!core->vill) {
        core->sew = 1 << sew;
        core->lmul = lmul;
        core->vl = wanted < tw_vlmax(core) ? wanted : tw_vlmax(core);
    }
    tw_set_x(core, in->rd, core->vl);
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
}

void tw_execute_move_registers(tw_core *core, const tw_decoded *in)
{
    uint32_t count = in->rs1 + 1;
    tw_require_no_vstart(core);
    if ((in->rd | in->rs2) & (count - 1))
        tw_core_illegal(core, "a register group is not aligned");
    memmove(tw_register(core, in->rd), tw_register(core, in->rs2), count * core->sim->plane_bytes);
    core->tally.events[TW_EVENT_LANE_OP] += count * core->sim->pes;
    tw_time_mesh(core, &(tw_mesh_work){.a = in->rs2,
                                       .b = -1,
                                       .d = in->rd,
                                       .bytes = count * core->sim->plane_bytes,
                                       .writes_words = true,
                                       .is_copy = true});
}

void tw_execute_mask_logic(tw_core *core, const tw_decoded *in)
{
    tw_require_vtype(core);
    tw_word *d = (tw_word *)tw_register(core, in->rd);
    const tw_word *a = (tw_word *)tw_register(core, in->rs2);
    const tw_word *b = (tw_word *)tw_register(core, in->rs1);
    for (uint32_t i = 0; 32 * i < core->vl; i++) {
        uint32_t left = core->vl - 32 * i, body = left < 32 ? (1u << left) - 1 : ~0u, bits = 0;
        for (int row = 0; row < 4; row++)
            if (in->variant >> row & 1)
                bits |= (row & 2 ? a[i] : ~a[i]) & (row & 1 ? b[i] : ~b[i]);
        d[i] = (d[i] & ~body) | (bits & body);
    }
    core->tally.events[TW_EVENT_LANE_OP] += core->vl;
    if (core->vl > core->sim->pes)
        tw_time_unchecked_lanes(core, core->vl, core->sew, 1);
    else
        tw_time_mesh(core, &(tw_mesh_work){.a = -1,
                                           .b = -1,
                                           .d = in->rd,
                                           .bytes = 4 * core->vl,
                                           .writes_predicate = true,
                                           .reads_predicates = 1u << in->rs1 | 1u << in->rs2});
}

void tw_execute_mask_scan(tw_core *core, const tw_decoded *in)
{
    tw_require_vtype(core);
    tw_scan scan = in->variant;
    bool gives_scalar = scan == TW_SCAN_COUNT || scan == TW_SCAN_FIRST;
    if (!gives_scalar) {
        tw_require_mask_kept(core, in);
        tw_require_apart(
            core, scan == TW_SCAN_IOTA ? tw_group_at(core, in->rd, core->sew) : tw_mask_at(in->rd),
            tw_mask_at(in->rs2));
    }
    uint8_t *d = tw_register(core, in->rd);
    uint32_t count = 0, first = UINT32_MAX;
    for (uint32_t i = 0; i < core->vl; i++) {
        if (!tw_is_active(core, in, i))
            continue;
        bool bit = tw_mask_bit(tw_register(core, in->rs2), i);
        if (scan == TW_SCAN_IOTA)
            tw_set_element(d, i, core->sew, count);
        else if (!gives_scalar)
            tw_set_mask_bit(d, i,
                            !count && scan != (bit ? TW_SCAN_BEFORE_FIRST : TW_SCAN_ONLY_FIRST));
        first = bit && !count ? i : first;
        count += bit;
    }
    if (gives_scalar)
        tw_set_x(core, in->rd, scan == TW_SCAN_COUNT ? count : first);
    tw_time_crossing(core, core->vl);
}

static void compress(tw_core *core, const tw_decoded *in, tw_register_group d)
{
    tw_require_apart(core, d, tw_mask_at(in->rs1));
    uint32_t kept = 0;
    for (uint32_t i = 0; i < core->vl; i++)
        if (tw_mask_bit(tw_register(core, in->rs1), i))
            tw_set_element(tw_register(core, in->rd), kept++, core->sew,
                           tw_element(tw_register(core, in->rs2), i, core->sew));
}

/* Slides and gathers: each element of vd takes one of vs2, or 0 from beyond its end. */
static void rearrange(tw_core *core, const tw_decoded *in, tw_register_group d)
{
    tw_permutation how = in->variant;
    int bytes = core->sew, index_bytes = how == TW_PERMUTE_GATHER16 ? 2 : bytes;
    if (in->flags & TW_VECTOR_B)
        tw_require_apart(core, d, tw_group_at(core, in->rs1, index_bytes));
    uint32_t scalar = in->flags & TW_IMMEDIATE_B ? in->rs1 : core->x[in->rs1];
    uint32_t vl = core->vl, vlmax = tw_vlmax(core);
    const uint8_t *source = tw_register(core, in->rs2), *indexes = tw_register(core, in->rs1);
    uint8_t *destination = tw_register(core, in->rd);
    for (uint32_t i = how == TW_PERMUTE_SLIDE_UP ? scalar : 0; i < vl; i++) {
        if (!tw_is_active(core, in, i))
            continue;
        uint64_t from = how == TW_PERMUTE_SLIDE_UP      ? i - scalar
                        : how == TW_PERMUTE_SLIDE_DOWN  ? (uint64_t)i + scalar
                        : how == TW_PERMUTE_SLIDE1_UP   ? i - 1
                        : how == TW_PERMUTE_SLIDE1_DOWN ? i + 1
                        : in->flags & TW_VECTOR_B       ? tw_element(indexes, i, index_bytes)
                                                        : scalar;
        bool is_inserted =
            (how == TW_PERMUTE_SLIDE1_UP || how == TW_PERMUTE_SLIDE1_DOWN) && from >= vl;
        tw_set_element(destination, i, bytes,
                       is_inserted    ? scalar
                       : from < vlmax ? tw_element(source, from, bytes)
                                      : 0);
    }
}

void tw_execute_permute(tw_core *core, const tw_decoded *in)
{
    tw_require_vtype(core);
    tw_permutation how = in->variant;
    if (how == TW_PERMUTE_TO_SCALAR) {
        uint32_t element = tw_element(tw_register(core, in->rs2), 0, core->sew);
        tw_set_x(core, in->rd, tw_extend(element, core->sew, true));
        tw_time_move_to_scalar(core, in->rs2);
        return;
    }
    if (how == TW_PERMUTE_FROM_SCALAR) {
        if (core->vl)
            tw_set_element(tw_register(core, in->rd), 0, core->sew, core->x[in->rs1]);
        core->tally.events[TW_EVENT_LANE_OP]++;
        tw_time_mesh(core, &(tw_mesh_work){.a = -1,
                                           .b = -1,
                                           .d = in->rd,
                                           .bytes = core->vl ? core->sew : 0,
                                           .writes_words = true});
        return;
    }
    tw_register_group d = tw_group_at(core, in->rd, core->sew),
                      a = tw_group_at(core, in->rs2, core->sew);
    tw_require_mask_kept(core, in);
    if (how != TW_PERMUTE_SLIDE_DOWN && how != TW_PERMUTE_SLIDE1_DOWN)
        tw_require_apart(core, d, a);
    if (how == TW_PERMUTE_COMPRESS)
        compress(core, in, d);
    else
        rearrange(core, in, d);
    tw_time_crossing(core, core->vl);
}
