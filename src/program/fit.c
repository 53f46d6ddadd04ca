/* Whether a processor can hold a program. */
#include "program/program.h"

#include <tilewright/isa.h>

static tw_status need_bytes(const char *memory, int64_t needed, int64_t present, tw_error *err)
{
    if (needed <= present)
        return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT,
                   "the program needs %lld bytes of %s, and the device has %lld", (long long)needed,
                   memory, (long long)present);
}

/* Variables in L2 are in no segment, but each has a symbol. */
static int64_t l2_variable_bytes(const tw_program *program)
{
    int64_t end = TW_L2_BASE;
    for (int i = 0; i < program->symbol_count; i++) {
        const tw_symbol *symbol = &program->symbols[i];
        if (symbol->address < TW_LRM_BASE && (int64_t)symbol->address + symbol->size > end)
            end = (int64_t)symbol->address + symbol->size;
    }
    return end - TW_L2_BASE;
}

static tw_status manifest_fits(const tw_manifest *manifest, const tw_hardware *hw, tw_error *err)
{
    const tw_hardware *built = &manifest->hardware;
    if (built->mesh_side != hw->mesh_side)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the program was built for %s (%dx%d), and the device is %s (%dx%d)",
                       tw_hardware_product(built), built->mesh_side, built->mesh_side,
                       tw_hardware_product(hw), hw->mesh_side, hw->mesh_side);
    if (manifest->entry_count == 0)
        return TW_OK;
    if (built->cores > 1 && built->cores != hw->cores)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the network was compiled for %d cores a cluster, and the device has %d",
                       built->cores, hw->cores);
    if (built->clusters > 1 && built->clusters != hw->clusters)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the network was compiled for %d clusters, and the device has %d",
                       built->clusters, hw->clusters);
    /* Buffers lie at both ends of the L2 that it was compiled for, however little they fill. */
    TW_TRY(need_bytes("L2", built->ocm_bytes, hw->ocm_bytes, err));
    return need_bytes("LRM", manifest->max_lrm_bytes, hw->lrm_bytes, err);
}

tw_status tw_program_fits(const tw_program *program, const tw_hardware *hw, tw_error *err)
{
    if (program->manifest)
        TW_TRY(manifest_fits(program->manifest, hw, err));
    int64_t stacks = hw->cores * TW_STACK_BYTES(tw_hardware_pes(hw));
    TW_TRY(
        need_bytes("L2, stacks included", l2_variable_bytes(program) + stacks, hw->ocm_bytes, err));
    if (hw->code_bytes == 0)
        return TW_OK;
    return need_bytes("instruction memory", program->code_end - program->code_start, hw->code_bytes,
                      err);
}
