/*
 * An engine executes programs for a device. Each is a table of the functions below, over a machine
 * whose type only that engine knows. They mean what their namesakes in sim/sim.h mean, and all
 * engines give the same bits for the same program.
 */
#ifndef TW_RUNTIME_ENGINE_H
#define TW_RUNTIME_ENGINE_H

#include "runtime/options.h"
#include "sim/sim.h"

/* One core between runs. The pointers lead into the machine. */
typedef struct tw_core_view {
    tw_core_state state;
    uint32_t *parameters; /* TW_PARAMETER_COUNT registers, which the host may write */
    uint32_t region_count;
    /* Each is NULL when it was not recorded. */
    const tw_pc_profile *pc_profile;
    const uint64_t *instruction_counts; /* by row of tw_instructions */
} tw_core_view;

/* Why a run came back. */
typedef struct tw_run_end {
    bool has_more;      /* the clock reached `until` */
    tw_sim_fault fault; /* with TW_ERROR_FAULT */
} tw_run_end;

/* What a machine is made from. The hardware and the options outlive it. */
typedef struct tw_engine_setup {
    const tw_hardware *hardware;
    const tw_device_options *options;
    /* As in tw_sim_options. Each may be NULL. */
    void (*print)(void *context, int core, const char *text, size_t size);
    void (*on_access)(void *context, const tw_sim_access *access);
    void (*on_event)(void *context, const tw_sim_event *event);
    bool (*before_instruction)(void *context, int core, uint32_t pc);
    void (*on_instruction)(void *context, int core, uint32_t pc);
    void (*on_hazard)(void *context, const tw_sim_fault *site, const char *message);
    void *context;
    const tw_observer *observer; /* for an engine that takes long to start; may be NULL */
} tw_engine_setup;

struct tw_engine {
    const char *name;

    /* Refuses, by name, hardware and options that the engine cannot honour. */
    tw_status (*open)(const tw_engine_setup *setup, void **machine, tw_error *err);
    void (*close)(void *machine);
    /* The host's instructions that do the work, as in "avx2". The text is static. */
    const char *(*simd)(const void *machine);

    tw_status (*map)(void *machine, uint32_t address, size_t size, tw_error *err);
    void (*unmap)(void *machine, uint32_t address, size_t size);
    tw_status (*write)(void *machine, uint32_t address, const void *data, size_t size,
                       tw_error *err);
    tw_status (*read)(void *machine, uint32_t address, void *data, size_t size, tw_error *err);
    tw_status (*load)(void *machine, const tw_program *program, uint32_t offset, tw_error *err);

    tw_status (*launch)(void *machine, int core, uint32_t entry, const uint32_t *arguments,
                        int argument_count, tw_error *err);
    tw_status (*run)(void *machine, uint64_t until, tw_run_end *end, const tw_observer *observer,
                     tw_error *err);
    void (*resume)(void *machine); /* every paused core */
    void (*stop)(void *machine);

    uint64_t (*cycles)(const void *machine);
    tw_core_view (*core)(void *machine, int core);
    /* Of a core or TW_ALL_CORES, in a region or TW_ALL_REGIONS. One never entered has zeros. */
    tw_counters (*counters)(const void *machine, int core, int region);
};

enum { TW_ALL_REGIONS = -1 };

extern const tw_engine tw_sim_engine, tw_rtl_engine;

/* Fails with a list of the engines that there are. */
tw_status tw_engine_find(const char *name, const tw_engine **out, tw_error *err);

#endif
