/* Words for the faults of the RTL, which itself gives only a kind, a PC and an address. */
#include "runtime/rtl_machine.h"

static void describe_fault(const tw_rtl_machine *m, tw_model_stop stop, tw_error *err)
{
    static const char *const lacks = "which the simulator has";
    static const char *const messages[] = {
        [TW_MODEL_ILLEGAL] = "illegal instruction",
        [TW_MODEL_TRAP] = "the program trapped",
        [TW_MODEL_STACK] = "stack overflow",
        [TW_MODEL_DESCRIPTOR] = "bad address: the tw_transfer is not aligned, or not in L2",
        [TW_MODEL_ENDS] = "bad address: a transfer does not have exactly one end in L2",
        [TW_MODEL_TRANSFER] = "bad transfer: its description breaks the rules",
        [TW_MODEL_REACH] = "the RTL lacks a transfer whose count times a stride passes 32 bits",
        [TW_MODEL_STRAY] = "the RTL lacks an indexed load from outside a PE's own LRM"};
    tw_decoded decoded;
    const tw_instruction *row =
        tw_rtl_decode_at(m->program, stop.pc, &decoded) ? &tw_instructions[decoded.row] : NULL;
    if (row && stop.fault == TW_MODEL_ILLEGAL && !tw_is_in_rtl(row))
        tw_error_set(err, TW_ERROR_FAULT, "the RTL lacks %s, %s", row->mnemonic, lacks);
    else if (row && stop.fault == TW_MODEL_LACKING)
        tw_error_set(err, TW_ERROR_FAULT,
                     "the RTL lacks %s on narrow elements or with a mask of several registers, %s",
                     row->mnemonic, lacks);
    else if (stop.fault == TW_MODEL_JUMP)
        tw_error_set(err, TW_ERROR_FAULT,
                     "bad address: a jump to 0x%08x, where there is no instruction", stop.address);
    else if (stop.fault == TW_MODEL_READ || stop.fault == TW_MODEL_WRITE)
        tw_error_set(err, TW_ERROR_FAULT, "bad address: a %s at 0x%08x is outside the memories",
                     stop.fault == TW_MODEL_READ ? "read" : "write", stop.address);
    else
        tw_error_set(err, TW_ERROR_FAULT, "%s", messages[stop.fault]);
}

tw_status tw_rtl_fail_at(tw_rtl_machine *m, uint32_t pc, tw_run_end *end, tw_error *err)
{
    end->fault.pc = tw_rtl_is_code(m->program, pc) ? pc : m->program->code_start;
    return tw_locate_fault(m->host, 0, end->fault.pc, err);
}

tw_status tw_rtl_report_fault(tw_rtl_machine *m, tw_run_end *end, tw_error *err)
{
    tw_model_stop stop = m->api->why(m->model);
    stop.pc = tw_rtl_is_code(m->program, stop.pc) ? stop.pc : m->program->code_start;
    describe_fault(m, stop, err);
    end->fault.has_address = stop.fault == TW_MODEL_READ || stop.fault == TW_MODEL_WRITE;
    end->fault.address = end->fault.has_address ? stop.address : 0;
    return tw_rtl_fail_at(m, stop.pc, end, err);
}
