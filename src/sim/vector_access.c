/* Vector loads and stores. */
#include "sim/memory.h"
#include "sim/vector.h"

typedef struct access {
    tw_addressing addressing;
    bool is_write;
    uint32_t base, stride;
    uint32_t count; /* of segments, which are single elements when `fields` is 1 */
    int fields;
    tw_register_group data; /* of the first field */
    int index_bytes;
} access;

/* What an access has touched, for its price. */
typedef struct access_footprint {
    tw_traffic traffic;
    uint32_t foreign;     /* elements in another PE's LRM */
    uint32_t busiest;     /* the most accesses to one PE's LRM */
    uint32_t *by_pe;      /* NULL until LRM is touched */
    tw_address_range run; /* contiguous so far, and not yet paid */
} access_footprint;

static access describe(tw_core *core, const tw_decoded *in)
{
    uint32_t width = tw_bits(in->word, 12, 3);
    int bytes = width ? 1 << (width - 4) : 1;
    access a = {.addressing = in->variant,
                .is_write = in->flags & TW_STORES,
                .base = core->x[in->rs1],
                .count = core->vl,
                .fields = (int)(in->word >> 29) + 1};
    if (a.addressing == TW_ADDRESS_REGISTERS) {
        tw_require_no_vstart(core);
        if (in->rd & (a.fields - 1))
            tw_core_illegal(core, "a register group is not aligned");
        /* Whole registers move as words, whatever width the instruction hints at. */
        a.data = (tw_register_group){in->rd, a.fields, 4, false};
        a.count = a.fields * core->sim->pes;
        a.fields = 1;
    } else if (a.addressing == TW_ADDRESS_MASK) {
        tw_require_vtype(core);
        a.data = (tw_register_group){in->rd, 1, 1, false};
        a.count = (core->vl + 7) / 8;
    } else {
        tw_require_vtype(core);
        a.data = tw_group_at(core, in->rd, a.addressing == TW_ADDRESS_INDEXED ? core->sew : bytes);
    }
    tw_register_group all = a.data;
    all.registers *= a.fields;
    if (all.registers > 8 || all.first + all.registers > 32)
        tw_core_illegal(core, "the fields take more than 8 registers, or go past v31");
    if (!a.is_write)
        tw_require_mask_kept(core, in);
    if (a.addressing == TW_ADDRESS_INDEXED) {
        tw_register_group indexes = tw_group_at(core, in->rs2, bytes);
        a.index_bytes = bytes;
        if (!a.is_write && a.fields > 1)
            tw_require_apart(core, all, indexes);
        else if (!a.is_write)
            tw_require_safe_overlap(core, all, indexes);
    }
    a.stride =
        a.addressing == TW_ADDRESS_STRIDED ? core->x[in->rs2] : (uint32_t)(a.fields * a.data.bytes);
    return a;
}

static bool is_reachable(tw_core *core, uint32_t address, uint32_t bytes)
{
    tw_memory memory = tw_memory_near(address);
    return memory != TW_HALO && tw_memory_holds(core, memory, address, (int64_t)address + bytes);
}

static inline void pay_run(const tw_sim *sim, const access *a, access_footprint *touched)
{
    tw_address_range run = touched->run;
    if (run.end > run.start)
        tw_pay_run(sim, &touched->traffic, tw_port_of(tw_memory_near(run.start), a->is_write),
                   run.start, run.end - run.start);
    touched->run = (tw_address_range){0};
}

static void touch_lrm(tw_core *core, const access *a, uint32_t address, uint32_t index,
                      access_footprint *touched)
{
    const tw_sim *sim = core->sim;
    if (!touched->by_pe)
        touched->by_pe = memset(core->scratch, 0, sim->plane_bytes);
    uint32_t pe = tw_pe_of(sim, address), last_pe = tw_pe_of(sim, address + a->data.bytes - 1);
    touched->foreign += pe != tw_pe_of(sim, index * a->data.bytes) || pe != last_pe;
    if (++touched->by_pe[pe] > touched->busiest)
        touched->busiest = touched->by_pe[pe];
}

/* tw_access, with a short cut for L2. */
static inline tw_memory move_element(tw_core *core, uint32_t address, uint8_t *element, int bytes,
                                     bool is_write)
{
    uint32_t offset = address - TW_L2_BASE;
    if ((int64_t)offset + bytes > core->sim->hw.ocm_bytes || core->is_watched)
        return tw_access(core, address, element, bytes, is_write);
    uint8_t *word = core->l2 + offset;
    tw_set_element(is_write ? word : element, 0, bytes,
                   tw_element(is_write ? element : word, 0, bytes));
    return TW_L2;
}

static void move_segment(tw_core *core, const access *a, uint32_t address, uint32_t index,
                         access_footprint *touched)
{
    int bytes = a->data.bytes;
    if (a->addressing == TW_ADDRESS_INDEXED)
        pay_run(core->sim, a, touched);
    for (int field = 0; field < a->fields; field++, address += bytes) {
        uint8_t *element =
            tw_register(core, a->data.first + field * a->data.registers) + index * bytes;
        if (move_element(core, address, element, bytes, a->is_write) == TW_LRM) {
            touch_lrm(core, a, address, index, touched);
            continue;
        }
        if (address != touched->run.end) {
            pay_run(core->sim, a, touched);
            touched->run.start = address;
        }
        touched->run.end = address + bytes;
    }
}

static void move_elements(tw_core *core, const tw_decoded *in, access *a, access_footprint *touched)
{
    const uint8_t *indexes = tw_register(core, in->rs2);
    for (uint32_t i = 0; i < a->count; i++) {
        if (!tw_is_active(core, in, i))
            continue;
        uint32_t address =
            a->base + (a->index_bytes ? tw_element(indexes, i, a->index_bytes) : i * a->stride);
        if (a->addressing == TW_ADDRESS_FIRST_FAULT && i > 0 &&
            !is_reachable(core, address, a->stride)) {
            core->vl = a->count = i;
            break;
        }
        move_segment(core, a, address, i, touched);
    }
    pay_run(core->sim, a, touched);
}

/* One contiguous run, where it is whole and, in LRM, either all or none of it is the PEs' own. */
static bool move_run(tw_core *core, const access *a, access_footprint *touched)
{
    const tw_sim *sim = core->sim;
    uint32_t bytes = a->count * a->data.bytes;
    bool is_lrm = tw_memory_near(a->base) == TW_LRM;
    if (a->index_bytes || a->stride != (uint32_t)a->data.bytes || a->fields > 1 || bytes == 0 ||
        (is_lrm && a->base % 4) || !is_reachable(core, a->base, bytes))
        return false;
    tw_access(core, a->base, tw_register(core, a->data.first), bytes, a->is_write);
    if (is_lrm) {
        touched->foreign = tw_pe_of(sim, a->base) ? a->count : 0;
    } else {
        touched->run = (tw_address_range){a->base, a->base + bytes};
        pay_run(sim, a, touched);
    }
    return true;
}

/* A table look-up in which every PE reads a word of its own LRM. */
static bool look_up(tw_core *core, const tw_decoded *in, const access *a)
{
    return a->index_bytes == 4 && a->data.bytes == 4 && a->fields == 1 && !a->is_write &&
           tw_memory_near(a->base) == TW_LRM &&
           tw_look_up(core, (tw_word *)tw_register(core, in->rd),
                      (tw_word *)tw_register(core, in->rs2), a->base - TW_LRM_BASE, a->count);
}

static void time_unchecked(tw_core *core, const access *a, const access_footprint *touched)
{
    uint32_t cycles = tw_busiest_lane(core->sim, a->count, a->data.bytes);
    cycles *= a->count ? a->fields : 1;
    cycles = touched->busiest > cycles ? touched->busiest : cycles;

    /* Predicates, and indexes of another width, do not lie in the PEs that their bytes name. */
    bool all_cross =
        a->addressing == TW_ADDRESS_MASK || (a->index_bytes && a->index_bytes != a->data.bytes);
    uint32_t crossers = all_cross ? core->vl * a->fields : touched->foreign;
    uint32_t crossing = crossers ? tw_cross(core, crossers) : 0;
    tw_time_unchecked(core, crossing ? TW_CAUSE_DATA_ARRAY : TW_CAUSE_COMPUTE,
                      crossing > cycles ? crossing : cycles, &touched->traffic);
}

/* Who in the RTL does an access. */
typedef enum access_route { BY_NONE, BY_SEQUENCER, BY_MOVER } access_route;

static access_route route_of(const tw_core *core, const tw_decoded *in, const access *a)
{
    const tw_sim *sim = core->sim;
    uint32_t offset = a->base - TW_LRM_BASE, bytes = a->count * a->data.bytes;
    if (!in->is_in_rtl || (a->index_bytes && a->data.bytes != 4) ||
        (tw_is_masked(in) && (a->data.bytes != 4 || a->count > sim->pes)))
        return BY_NONE;
    bool is_local = a->index_bytes
                        ? !a->is_write && tw_memory_near(a->base) == TW_LRM
                        : a->addressing != TW_ADDRESS_STRIDED &&
                              !(offset & (sim->plane_bytes - 1)) &&
                              offset + (uint64_t)bytes <= (uint64_t)sim->planes * sim->plane_bytes;
    return is_local || bytes == 0 ? BY_SEQUENCER : BY_MOVER;
}

static void time_by_mover(tw_core *core, const tw_decoded *in, const access *a)
{
    bool is_strided = a->addressing == TW_ADDRESS_STRIDED;
    tw_time_move(core, &(tw_move_work){.is_write = a->is_write,
                                       .is_masked = tw_is_masked(in),
                                       .is_unit = !is_strided && !a->index_bytes,
                                       .data = in->rd,
                                       .indexes = a->index_bytes ? in->rs2 : -1,
                                       .bytes = a->count * a->data.bytes,
                                       .base = a->base,
                                       .stride = is_strided ? a->stride : 4});
}

static void time_by_sequencer(tw_core *core, const tw_decoded *in, const access *a)
{
    tw_time_mesh(core, &(tw_mesh_work){.a = a->index_bytes ? in->rs2 : -1,
                                       .b = -1,
                                       .d = in->rd,
                                       .bytes = a->count * a->data.bytes,
                                       .reads_d = a->is_write,
                                       .writes_words = !a->is_write,
                                       .is_masked = tw_is_masked(in),
                                       .is_late = !a->is_write,
                                       .reads_predicates = tw_is_masked(in),
                                       .uses_lrm = true,
                                       .plane = (a->base - TW_LRM_BASE) >> core->sim->plane_shift});
}

void tw_execute_vector_access(tw_core *core, const tw_decoded *in)
{
    access a = describe(core, in);
    access_route route = route_of(core, in, &a);
    if (route == BY_MOVER)
        time_by_mover(core, in, &a);
    access_footprint touched = {0};
    if (tw_is_masked(in) || !(move_run(core, &a, &touched) || look_up(core, in, &a)))
        move_elements(core, in, &a, &touched);

    /* The RTL faults on a look-up that leaves its PE. */
    bool strays = touched.foreign || tw_traffic_cycles(core->sim, &touched.traffic);
    if (route == BY_NONE || (route == BY_SEQUENCER && a.index_bytes && strays))
        time_unchecked(core, &a, &touched);
    else if (route == BY_SEQUENCER)
        time_by_sequencer(core, in, &a);
}
