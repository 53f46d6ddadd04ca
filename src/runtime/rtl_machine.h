/* A machine of the engine "rtl", and what the engine's parts ask of each other. */
#ifndef TW_RUNTIME_RTL_MACHINE_H
#define TW_RUNTIME_RTL_MACHINE_H

#include "machine/instructions.h"
#include "runtime/rtl_engine.h"

#include <string.h>

typedef struct tw_rtl_machine {
    tw_engine_setup setup;
    const tw_model_api *api;
    tw_model *model;
    tw_sim *host, *checker;
    const tw_program *program;
    uint32_t stack_bytes;

    tw_core_state state;
    uint32_t parameters[TW_PARAMETER_COUNT];
    uint64_t now, returned_at; /* the latter is 0 until the function has returned */
    tw_model_cycle last;
    tw_dram_stream dram_streams[TW_DRAM_CLIENTS];

    tw_counters mark; /* the counters when the current region was entered */
    tw_counters *regions;
    uint32_t region_count;
    tw_pc_profile *pc_profile;
    uint64_t *instruction_counts;

    tw_rtl_watcher *watcher;
    void *watcher_context;
} tw_rtl_machine;

static inline void tw_rtl_tell(const tw_rtl_machine *m, const char *name, uint32_t value)
{
    if (m->setup.on_event)
        m->setup.on_event(m->setup.context, &(tw_sim_event){0, m->now, name, value});
}

static inline bool tw_rtl_decode_at(const tw_program *program, uint32_t pc, tw_decoded *out)
{
    uint32_t word;
    memcpy(&word, program->code + (pc - program->code_start), sizeof word);
    return tw_decode(word, out);
}

static inline bool tw_rtl_is_code(const tw_program *program, uint32_t pc)
{
    return pc >= program->code_start && pc < program->code_end;
}

/* rtl_profile.c */

tw_status tw_rtl_start_profile(tw_rtl_machine *m, tw_error *err);
tw_status tw_rtl_record_cycle(tw_rtl_machine *m, const tw_model_cycle *cycle, tw_error *err);
void tw_rtl_count_instructions(tw_rtl_machine *m);
tw_counters tw_rtl_counters(const void *machine, int core, int region);

/* rtl_faults.c */

/* Says where the fault in `err` was. */
tw_status tw_rtl_fail_at(tw_rtl_machine *m, uint32_t pc, tw_run_end *end, tw_error *err);
/* Names the fault that has stopped the core. */
tw_status tw_rtl_report_fault(tw_rtl_machine *m, tw_run_end *end, tw_error *err);

#endif
