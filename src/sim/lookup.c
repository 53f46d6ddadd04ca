/*
 * tw.lut, and indexed loads in which each PE reads its own LRM. A table that is the same in every
 * PE is spread over a megabyte of host memory, so such planes are noticed and read from one compact
 * copy.
 */
#include "sim/races.h"
#include "sim/vector.h"

#include <string.h>

void tw_forget_tables(tw_core *core, uint32_t first, uint32_t last)
{
    uint32_t shift = core->sim->plane_shift, plane = (first - TW_LRM_BASE) >> shift;
    memset(core->shared_by + plane, 0,
           (((last - TW_LRM_BASE) >> shift) - plane + 1) * sizeof *core->shared_by);
}

static void examine_plane(tw_core *core, uint32_t plane)
{
    const tw_sim *sim = core->sim;
    const tw_word *words = (const tw_word *)tw_lrm_at(core, plane << sim->plane_shift);
    /* Groups are whole rows, and so is what they share. */
    uint32_t rows = sim->side;
    while (rows > 0 && memcmp(words, words + 1, 4 * (rows * sim->side - 1)) != 0)
        rows--;
    core->shared_by[plane] = rows ? rows * sim->side : 1;
    core->shared_word[plane] = words[0];
}

/* How many PEs, from the first, agree on all the planes from `first` to `last`. */
static uint32_t agreeing_pes(tw_core *core, uint32_t first, uint32_t last)
{
    uint32_t pes = core->sim->pes;
    for (uint32_t plane = first; plane <= last; plane++) {
        if (core->shared_by[plane] >= pes)
            continue;
        if (!core->shared_by[plane])
            examine_plane(core, plane);
        if (core->shared_by[plane] == 1)
            return 0;
        pes = core->shared_by[plane] < pes ? core->shared_by[plane] : pes;
    }
    return pes;
}

bool tw_look_up(tw_core *core, tw_word *d, const tw_word *offsets, uint32_t base, uint32_t count)
{
    const tw_sim *sim = core->sim;
    uint32_t range[2], shift = sim->plane_shift;
    if (sim->host->survey(offsets, base, count, range) & (sim->plane_bytes - 1) ||
        range[1] >> shift >= sim->planes)
        return false;
    tw_address_range span = {TW_LRM_BASE + range[0], TW_LRM_BASE + range[1] + 4};
    if (sim->options.on_access || (core->races && !tw_races_spare_lrm(core, span)))
        return false;
    size_t shared = agreeing_pes(core, range[0] >> shift, range[1] >> shift);
    shared = shared == sim->pes || shared > count ? count : shared;
    const uint32_t *table = core->shared_word;
#pragma GCC unroll 8
    for (size_t i = 0; i < shared; i++)
        d[i] = table[(base + offsets[i]) >> shift];
    for (size_t i = shared; i < count; i++)
        d[i] = *(const tw_word *)tw_lrm_at(core, base + offsets[i]);
    core->tally.events[TW_EVENT_LRM_READ_BYTE] += 4 * count;
    return true;
}

/* For PEs that do not share their table, or whose accesses are watched. */
static void look_up_each(tw_core *core, tw_word *d, const tw_word *indices, uint32_t plane,
                         int32_t last, bool is_watched)
{
    const tw_sim *sim = core->sim;
    for (uint32_t pe = 0; pe < sim->pes; pe++) {
        int32_t index = (int32_t)indices[pe];
        index = index < 0 ? 0 : index > last ? last : index;
        uint32_t offset = ((plane + index) << sim->plane_shift) + 4 * pe;
        if (is_watched)
            tw_watch(core, TW_LRM_BASE + offset, 4, false);
        d[pe] = *(const tw_word *)tw_lrm_at(core, offset);
    }
}

void tw_execute_look_up(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    uint32_t registers = 1u << tw_bits(in->word, 25, 2), address = core->x[in->rs1];
    uint32_t last = core->x[in->word >> 27];
    if ((in->rd | in->rs2) & (registers - 1))
        tw_core_illegal(core, "a register group is not aligned");
    uint32_t plane = tw_require_planes(core, address, (uint64_t)last + 1);
    tw_address_range span = {address, address + ((last + 1) << sim->plane_shift)};
    bool is_watched = sim->options.on_access || (core->races && !tw_races_spare_lrm(core, span));
    bool is_shared = !is_watched && agreeing_pes(core, plane, plane + last) == sim->pes;
    tw_word *d = (tw_word *)tw_register(core, in->rd);
    const tw_word *indices = (const tw_word *)tw_register(core, in->rs2);
    if (is_shared)
        sim->host->look_up(d, indices, registers * sim->pes, core->shared_word + plane,
                           (int32_t)last);
    for (uint32_t k = 0; !is_shared && k < registers; k++)
        look_up_each(core, d + k * sim->pes, indices + k * sim->pes, plane, (int32_t)last,
                     is_watched);
    core->tally.events[TW_EVENT_LRM_READ_BYTE] += registers * sim->plane_bytes;
    tw_time_mesh(core, &(tw_mesh_work){.a = in->rs2,
                                       .b = -1,
                                       .d = in->rd,
                                       .bytes = registers * sim->plane_bytes,
                                       .writes_words = true,
                                       .is_late = true,
                                       .uses_lrm = true});
}
