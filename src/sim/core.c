/* The instruction loop: fetch, RV32IM, and dispatch to the other units. */
#include "machine/disassemble.h"
#include "sim/hazards.h"
#include "sim/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { RA = 1, SP = 2, T0 = 5, A0 = 10 };

noreturn void tw_core_fault(tw_core *core, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(core->fault.message, sizeof core->fault.message, format, arguments);
    va_end(arguments);
    core->fault.status = TW_ERROR_FAULT;
    longjmp(core->escape, 1);
}

noreturn void tw_core_illegal(tw_core *core, const char *why)
{
    tw_core_fault(core, "illegal instruction: %s", why);
}

noreturn void tw_core_out_of_memory(tw_core *core)
{
    (void)tw_out_of_memory(&core->fault);
    longjmp(core->escape, 1);
}

static uint32_t word_at(const tw_program *program, uint32_t pc)
{
    uint32_t word;
    memcpy(&word, program->code + (pc - program->code_start), 4);
    return word;
}

tw_status tw_locate_fault(const tw_sim *sim, int core, uint32_t pc, tw_error *err)
{
    const tw_symbol *function = tw_program_function_at(sim->program, pc);
    char text[TW_DISASSEMBLY_BYTES];
    tw_disassemble(word_at(sim->program, pc), pc, text);
    tw_status status = tw_error_wrap(err, "fault at pc 0x%08x in %s (%s)", pc,
                                     function ? function->name : "no function", text);
    return sim->core_count > 1 ? tw_error_wrap(err, "core %d", core) : status;
}

/* The fetch cache is direct-mapped. A miss brings a burst that starts at the missing line. */
static void miss_fetch(tw_core *core, uint32_t line)
{
    const tw_sim *sim = core->sim;
    uint32_t bytes = tw_fetch_block_bytes(&sim->hw);
    for (uint32_t end = line + (bytes >> sim->fetch_shift); line < end; line++)
        core->fetch_tags[line & (sim->fetch_lines - 1)] = line;
    tw_push_note(core, "fetch_miss", core->pc);
    tw_time_refill(core);
    core->tally.fetch_misses++;
}

static void finish(tw_core *core)
{
    tw_drain(core);
    tw_push_step(core, TW_STEP_RETURN)->value = core->x[A0];
    for (int queue = TW_QUEUE_COUNT; queue-- > 0;)
        tw_wait_for(core, queue, 0);
    tw_push_step(core, TW_STEP_END);
    core->has_returned = true;
    core->hold = TW_HOLD_STEPS;
}

/* Returns the next PC. */
static inline uint32_t jump(tw_core *core, uint32_t target)
{
    const tw_program *program = core->sim->program;
    tw_spend(core, TW_CAUSE_COMPUTE, 1 + TW_TAKEN_BRANCH_CYCLES);
    if (target >= program->code_start && target < program->code_end && target % 4 == 0)
        return target;
    if (target != TW_RETURN_ADDRESS)
        tw_core_fault(core, "bad address: a jump to 0x%08x, where there is no instruction", target);
    finish(core);
    return core->pc;
}

/* By the ISA's hints: a call links, and a return jumps through ra or t0 without linking. */
static inline void follow_calls(tw_core *core, const tw_decoded *in, uint32_t target)
{
    const tw_sim *sim = core->sim;
    if (!in->rd && in->action == TW_DO_JALR && (in->rs1 == RA || in->rs1 == T0)) {
        if (core->race_memory)
            tw_watch_return(core);
        core->calls.depth -= core->calls.depth > 0;
    } else if (in->rd || sim->starts_function[(target - sim->program->code_start) / 4]) {
        tw_enter_function(core, target, in->rd != 0);
    }
}

static inline bool is_taken(uint32_t funct3, uint32_t a, uint32_t b)
{
    bool holds = funct3 < 4 ? a == b : funct3 < 6 ? (int32_t)a < (int32_t)b : a < b;
    return holds != (funct3 & 1);
}

static uint32_t divide(uint32_t funct3, uint32_t a, uint32_t b)
{
    int64_t dividend = funct3 & 1 ? (int64_t)a : (int32_t)a;
    int64_t divisor = funct3 & 1 ? (int64_t)b : (int32_t)b;
    if (funct3 & 2)
        return divisor ? dividend % divisor : dividend;
    return divisor ? dividend / divisor : -1;
}

static inline void await_result(tw_core *core, int rd, uint32_t latency)
{
    tw_pipeline *p = &core->pipeline;
    p->x_ready[rd] = p->scalar + latency;
    p->all_x_ready = tw_later(p->all_x_ready, p->x_ready[rd]);
}

/* An aligned access to L2, which the pipeline does not wait for. */
static inline void post_access(tw_core *core, uint32_t address, bool is_write)
{
    tw_pipeline *p = &core->pipeline;
    if (is_write)
        p->scalar = tw_later(p->scalar, address < p->weights_end ? p->weights_read : p->next_store);
    p->accesses_done =
        tw_later(p->accesses_done, p->scalar + tw_l2_cycles(core->sim, is_write) + TW_LOAD_LATENCY);
    p->next_dma = p->scalar + 2;
    core->traffic.bytes[TW_L2_ROUNDS]++;
    tw_add_bytes(core, tw_port_of(TW_L2, is_write), TW_L2_WORD_BYTES);
}

static inline void access_scalar(tw_core *core, const tw_decoded *in, uint32_t address,
                                 uint32_t *value, bool is_write)
{
    const tw_sim *sim = core->sim;
    uint32_t offset = address - TW_L2_BASE, bytes = 1u << tw_bits(in->word, 12, 2);
    bool is_posted = offset < sim->hw.ocm_bytes && !(offset & (bytes - 1));
    /* Most are to words of the stack, which get a short cut to the same result. */
    if (!is_posted || bytes != 4 || core->is_watched)
        tw_access(core, address, value, bytes, is_write);
    else if (is_write)
        memcpy(core->l2 + offset, value, 4);
    else
        memcpy(value, core->l2 + offset, 4);
    if (!is_posted) {
        tw_time_slow_access(core, address, bytes, is_write);
        return;
    }
    post_access(core, address, is_write);
    if (!is_write)
        await_result(core, in->rd, sim->l2_latency + TW_LOAD_LATENCY);
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
}

static inline uint32_t load(tw_core *core, const tw_decoded *in, uint32_t address)
{
    uint32_t value = 0, funct3 = tw_bits(in->word, 12, 3);
    access_scalar(core, in, address, &value, false);
    return funct3 < 2 ? (uint32_t)tw_signed_bits(value, 0, 8 << funct3) : value;
}

/* The instructions that other files execute. False if one must be tried again. */
static bool delegate(tw_core *core, const tw_decoded *in)
{
    static void (*const units[])(tw_core *, const tw_decoded *) = {
        [TW_DO_VSETVL] = tw_execute_vsetvl,
        [TW_DO_LANES] = tw_execute_lanes,
        [TW_DO_REDUCE] = tw_execute_reduce,
        [TW_DO_MASK_LOGIC] = tw_execute_mask_logic,
        [TW_DO_MASK_SCAN] = tw_execute_mask_scan,
        [TW_DO_PERMUTE] = tw_execute_permute,
        [TW_DO_MOVE_REGISTERS] = tw_execute_move_registers,
        [TW_DO_VECTOR_ACCESS] = tw_execute_vector_access,
        [TW_DO_MAC] = tw_execute_mac,
        [TW_DO_LOAD_GROUPS] = tw_execute_load_groups,
        [TW_DO_SHIFT] = tw_execute_shift,
        [TW_DO_PACK] = tw_execute_pack,
        [TW_DO_UNPACK] = tw_execute_unpack,
        [TW_DO_LOOK_UP] = tw_execute_look_up,
        [TW_DO_BYTE_MAX] = tw_execute_byte_max,
        [TW_DO_DMA] = tw_execute_dma};
    switch (in->action) {
    case TW_DO_CSR:
        return tw_execute_csr(core, in);
    case TW_DO_SERVICE:
        return tw_execute_service(core, in);
    case TW_DO_TRAP:
        tw_core_fault(core, "the program trapped");
    case TW_DO_NOTHING:
        tw_spend(core, TW_CAUSE_COMPUTE, 1);
        return true;
    case TW_DO_WAIT:
        tw_execute_wait(core, in);
        return true;
    default:
        units[in->action](core, in);
        return true;
    }
}

/* Executes an instruction and sets `*next`. False if it must be tried again. */
static inline bool execute(tw_core *core, const tw_decoded *in, uint32_t *next)
{
    uint32_t a = core->x[in->rs1], rs2 = core->x[in->rs2], immediate = (uint32_t)in->immediate;
    uint32_t b = rs2 + immediate; /* one of the two is zero */
    uint32_t funct3 = tw_bits(in->word, 12, 3), result, cycles = 1;
    /* clang-format off */
    switch (in->action) {
    case TW_DO_ADD: result = a + b; break;
    case TW_DO_SUB: result = a - b; break;
    case TW_DO_SLL: result = a << (b & 31); break;
    case TW_DO_SLT: result = (int32_t)a < (int32_t)b; break;
    case TW_DO_SLTU: result = a < b; break;
    case TW_DO_XOR: result = a ^ b; break;
    case TW_DO_SRL: result = a >> (b & 31); break;
    case TW_DO_SRA: result = (int32_t)a >> (b & 31); break;
    case TW_DO_OR: result = a | b; break;
    case TW_DO_AND: result = a & b; break;
    case TW_DO_MUL: result = a * b; break;
    case TW_DO_MULH: result = (int64_t)(int32_t)a * (int32_t)b >> 32; break;
    case TW_DO_MULHSU: result = (int64_t)(int32_t)a * b >> 32; break;
    case TW_DO_MULHU: result = (uint64_t)a * b >> 32; break;
    case TW_DO_AUIPC: result = core->pc + immediate; break;
        /* clang-format on */
    case TW_DO_DIVIDE:
        result = divide(funct3, a, b);
        cycles = TW_DIVIDE_CYCLES;
        break;
    case TW_DO_LOAD:
        result = load(core, in, a + immediate);
        cycles = 0;
        break;
    case TW_DO_STORE:
        access_scalar(core, in, a + immediate, &rs2, true);
        return true;
    case TW_DO_JAL:
    case TW_DO_JALR:
        tw_set_x(core, in->rd, *next);
        *next = jump(core, ((in->action == TW_DO_JAL ? core->pc : a) + immediate) & ~1u);
        follow_calls(core, in, *next);
        return true;
    case TW_DO_BRANCH:
        if (is_taken(funct3, a, rs2))
            *next = jump(core, core->pc + immediate);
        else
            tw_spend(core, TW_CAUSE_COMPUTE, 1);
        return true;
    default:
        return delegate(core, in);
    }
    if (in->rd == SP && result < core->stack_limit)
        tw_core_fault(core, "stack overflow: a core's stack has %u bytes",
                      core->sim->options.stack_bytes);
    tw_set_x(core, in->rd, result);
    if (in->action >= TW_DO_MUL && in->action <= TW_DO_MULHU)
        await_result(core, in->rd, TW_MULTIPLY_LATENCY);
    tw_spend(core, TW_CAUSE_COMPUTE, cycles);
    return true;
}

/* Runs the instruction at the PC, or only fetches it if that misses. */
static inline bool step(tw_core *core, const tw_sim *sim)
{
    const tw_program *program = sim->program;
    uint32_t pc = core->pc, next = pc + 4, line = (pc + sim->code_offset) >> sim->fetch_shift;
    if (line != core->fetch_line) {
        core->fetch_line = line;
        if (core->fetch_tags[line & (sim->fetch_lines - 1)] != line) {
            miss_fetch(core, line);
            return false;
        }
    }
    tw_decoded *in = &core->decoded[(pc - program->code_start) / 4];
    if (!in->action && !tw_decode(word_at(program, pc), in))
        tw_core_illegal(core, "it is none of RV32IM, Zicsr, Zve32x and the custom ones");
    if (core->pipeline.scalar < core->pipeline.all_x_ready)
        tw_await_operands(core, in);
    if (!execute(core, in, &next))
        return false;
    core->instruction_counts[in->row]++;
    core->tally.events[TW_EVENT_INSTRUCTION]++;
    if (core->lead_cycles >= TW_QUANTUM)
        tw_flush_lead(core);
    if (next == program->code_end)
        tw_core_fault(core, "bad address: the program ran past the end of its code");
    core->pc = next;
    return true;
}

/* Not for an instruction that has yet to be fetched, since other cores may run meanwhile. */
static void announce(tw_core *core)
{
    const tw_sim *sim = core->sim;
    uint32_t line = (core->pc + sim->code_offset) >> sim->fetch_shift;
    if (core->fetch_tags[line & (sim->fetch_lines - 1)] != line ||
        sim->options.before_instruction(sim->options.context, core->id, core->pc))
        return;
    tw_error_set(&core->fault, TW_ERROR_CANCELLED, "the run was cancelled");
    longjmp(core->escape, 1);
}

static __attribute__((noinline)) void run(tw_core *core)
{
    const tw_sim *sim = core->sim;
    while (core->timeline->count < core->step_budget && core->hold == TW_HOLD_NONE) {
        uint32_t pc = core->pc;
        uint64_t before[TW_CAUSE_COUNT];
        tw_pc_profile *profile = core->pc_profile;
        if (profile) {
            memcpy(before, core->tally.cycles, sizeof before);
            if (sim->options.before_instruction)
                announce(core);
        }
        bool executed = step(core, sim);
        if (!profile)
            continue;
        tw_pc_profile *entry = &profile[(pc - sim->program->code_start) / 4];
        entry->executions += executed;
        for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
            entry->cycles[cause] += core->tally.cycles[cause] - before[cause];
        if (executed && sim->options.on_instruction)
            sim->options.on_instruction(sim->options.context, core->id, pc);
    }
}

void tw_core_execute(tw_core *core)
{
    if (core->pipeline.awaits_clock)
        tw_end_wait(core);
    if (setjmp(core->escape) == 0) {
        run(core);
        return;
    }
    tw_push_step(core, TW_STEP_FAULT);
    core->hold = TW_HOLD_STEPS;
}
