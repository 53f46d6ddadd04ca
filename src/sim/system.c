/* The CSRs and the service instructions. */
#include "sim/memory.h"

enum { PRINT_PIECE_BYTES = 1024, PRINT_LIMIT_BYTES = 1 << 20 };

/* True if the clock has caught up with the core, and no other core is executing. */
static bool has_turn(tw_core *core)
{
    tw_flush_lead(core);
    if (core->timeline->count == 0 && !core->is_parallel)
        return true;
    core->hold = TW_HOLD_TURN;
    return false;
}

/* A CSR that keeps any value, or NULL. */
static uint32_t *plain_csr(tw_core *core, uint32_t number)
{
    switch (number) {
    case TW_REG_GROUP_ROWS:
        return &core->group_rows;
    case TW_REG_GROUPS:
        return &core->groups;
    case TW_REG_WEIGHT_STEP:
        return &core->weight_step;
    case TW_REG_WEIGHT_GROUP_STRIDE:
        return &core->weight_group_stride;
    case TW_REG_TAPS:
        return &core->taps;
    default:
        number -= TW_CSR_PARAMETER;
        return number < TW_PARAMETER_COUNT ? &core->parameters[number] : NULL;
    }
}

uint32_t tw_read_csr(tw_core *core, uint32_t number)
{
    const tw_sim *sim = core->sim;
    /* clang-format off */
    switch (number) {
    case TW_REG_VSTART: return core->vstart;
    case TW_REG_VXSAT: return core->vxsat;
    case TW_REG_VXRM: return core->vxrm;
    case TW_REG_VCSR: return core->vxrm << 1 | core->vxsat;
    case TW_REG_VL: return core->vl;
    case TW_REG_VTYPE: return core->vtype;
    case TW_REG_VLENB: return sim->plane_bytes;
    case TW_REG_CYCLE: return (uint32_t)sim->clock.now;
    case TW_REG_CYCLEH: return sim->clock.now >> 32;
    case TW_REG_INSTRET: return (uint32_t)core->tally.events[TW_EVENT_INSTRUCTION];
    case TW_REG_INSTRETH: return core->tally.events[TW_EVENT_INSTRUCTION] >> 32;
    case TW_REG_MHARTID: return core->id;
    case TW_REG_REGION: return core->region;
    case TW_REG_CORES: return sim->hw.cores;
    case TW_REG_CLUSTERS: return sim->hw.clusters;
    case TW_REG_LAUNCHED: return core->launched;
    default: break;
    }
    /* clang-format on */
    if (!plain_csr(core, number))
        tw_core_illegal(core, "there is no such CSR");
    return *plain_csr(core, number);
}

static void write_csr(tw_core *core, uint32_t number, uint32_t value)
{
    switch (number) {
    case TW_REG_VSTART:
        core->vstart = value & (8 * core->sim->plane_bytes - 1);
        break;
    case TW_REG_VXSAT:
        core->vxsat = value & 1;
        break;
    case TW_REG_VXRM:
        core->vxrm = value & 3;
        break;
    case TW_REG_VCSR:
        core->vxsat = value & 1;
        core->vxrm = value >> 1 & 3;
        break;
    case TW_REG_REGION:
        if (value >= TW_REGION_LIMIT)
            tw_core_fault(core, "region %u is not below %d", value, TW_REGION_LIMIT);
        tw_enter_region(core, value);
        break;
    default:
        if (!plain_csr(core, number))
            tw_core_illegal(core, "the CSR is read-only");
        *plain_csr(core, number) = value;
    }
}

bool tw_execute_csr(tw_core *core, const tw_decoded *in)
{
    enum { WRITE = 1, SET = 2 };
    uint32_t number = in->word >> 20, how = tw_bits(in->word, 12, 2);
    bool is_clock = number == TW_REG_CYCLE || number == TW_REG_CYCLEH;
    if (is_clock || number == TW_REG_VXSAT || number == TW_REG_VCSR || number == TW_REG_REGION)
        tw_drain_mesh(core);
    if (is_clock && !has_turn(core))
        return false;
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
    uint32_t operand = tw_bits(in->word, 14, 1) ? in->rs1 : core->x[in->rs1];
    uint32_t old = tw_read_csr(core, number);
    if (how == WRITE || in->rs1 != 0)
        write_csr(core, number,
                  how == WRITE ? operand
                  : how == SET ? old | operand
                               : old & ~operand);
    tw_set_x(core, in->rd, old);
    return true;
}

/* The core stands still while the host reads the text. */
static void print(tw_core *core, uint32_t address, uint32_t size)
{
    const tw_sim *sim = core->sim;
    if (size > PRINT_LIMIT_BYTES)
        tw_core_fault(core, "%u bytes are too many to print at once", size);
    if (size && tw_memory_near(address) == TW_LRM)
        tw_core_fault(core, "bad address: text to print cannot be in LRM");
    for (uint32_t done = 0; done < size; done += PRINT_PIECE_BYTES) {
        char text[PRINT_PIECE_BYTES];
        uint32_t piece = size - done < sizeof text ? size - done : sizeof text;
        tw_access(core, address + done, text, piece, false);
        if (sim->options.print)
            sim->options.print(sim->options.context, core->id, text, piece);
    }
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
}

bool tw_execute_service(tw_core *core, const tw_decoded *in)
{
    tw_service service = in->word >> 25;
    uint32_t operand = core->x[in->rs1];
    tw_drain(core);
    if (service == TW_SYS_PRINT) {
        if (!has_turn(core))
            return false;
        print(core, operand, core->x[in->rs2]);
    } else {
        tw_spend(core, TW_CAUSE_COMPUTE, 1);
        tw_step *step =
            tw_push_step(core, service == TW_SYS_BARRIER ? TW_STEP_BARRIER : TW_STEP_PAUSE);
        if (service == TW_SYS_INTERRUPT) {
            step->cause = TW_CAUSE_DATA_EXTERNAL;
            step->value = core->parameters[TW_PARAMETER_INTERRUPT_STATUS] = operand;
        }
        core->hold = TW_HOLD_STEPS;
    }
    tw_set_x(core, in->rd, 0);
    return true;
}
