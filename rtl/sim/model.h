/*
 * The processor under Verilator, as a shared library that the engine "rtl" loads. It holds tw_top
 * for one set of parameters, external memory, and the wires that a host drives.
 */
#ifndef TW_RTL_MODEL_H
#define TW_RTL_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_model tw_model;

/* These follow tw_core_pkg.sv. */
typedef enum tw_model_state {
    TW_MODEL_IDLE,
    TW_MODEL_RUNNING,
    TW_MODEL_PAUSED,
    TW_MODEL_FAULTED,
    TW_MODEL_BROKEN /* an assertion has failed */
} tw_model_state;

typedef enum tw_model_fault {
    TW_MODEL_ILLEGAL = 1,
    TW_MODEL_LACKING,
    TW_MODEL_TRAP,
    TW_MODEL_JUMP,
    TW_MODEL_STACK,
    TW_MODEL_READ,
    TW_MODEL_WRITE,
    TW_MODEL_DESCRIPTOR,
    TW_MODEL_ENDS,
    TW_MODEL_TRANSFER,
    TW_MODEL_REACH,
    TW_MODEL_STRAY
} tw_model_fault;

typedef enum tw_model_counter {
    TW_MODEL_CYCLES = 5, /* after those of the causes */
    TW_MODEL_INSTRUCTIONS,
    TW_MODEL_FETCH_MISSES,
    TW_MODEL_LANE_OPS,
    TW_MODEL_PRODUCTS,
    TW_MODEL_HOPS,
    TW_MODEL_LRM_READ,
    TW_MODEL_LRM_WRITE,
    TW_MODEL_L2_READ,
    TW_MODEL_L2_WRITE,
    TW_MODEL_EXT_READ, /* external memory counts these three */
    TW_MODEL_EXT_WRITE,
    TW_MODEL_DRAM_ROWS,
    TW_MODEL_COUNTERS
} tw_model_counter;

enum { TW_MODEL_FIRST_PARAMETER = 32 }; /* among the registers, after x31 */

typedef struct tw_model_port {
    double rate; /* bytes a cycle */
    int latency;
} tw_model_port;

/* A request of whole bursts. `client` is its channel, in the order in which they are served. */
typedef struct tw_model_request {
    int client;
    uint32_t address, bytes;
    bool is_write;
    bool is_alone; /* its channel has nothing else waiting */
} tw_model_request;

/* The DRAM behind the ports, whose banks and rows the host keeps. Times are in cycles. */
typedef struct tw_model_dram {
    /* Gives the time that a request holds the bus, and adds to `rows`. NULL for no DRAM. */
    double (*price)(void *context, const tw_model_request *request, uint64_t *rows);
    void *context;
    double turn[2]; /* to reading, and to writing */
    double batch;
} tw_model_dram;

typedef struct tw_model_settings {
    double l2_read_rate, l2_write_rate;
    tw_model_port ext_read, ext_write, fetch;
    tw_model_dram dram;
    int beat_bytes, fetch_line_bytes;
    /* Where external memory keeps these bytes, or NULL if they are not all mapped. */
    uint8_t *(*storage)(void *context, uint32_t address, uint32_t bytes);
    void *context;

    bool random_init; /* every flip-flop and SRAM starts with noise */
    bool stalls;      /* external memory stalls at random */
    uint64_t seed, stall_seed;
    const char *waves; /* an FST file to write, or NULL */
} tw_model_settings;

typedef struct tw_model_launch {
    uint32_t entry, code_start, code_end, stack_limit;
} tw_model_launch;

/* The trace port in one cycle, and the state after it. */
typedef struct tw_model_cycle {
    int cause;
    uint32_t cause_pc;
    bool retires, returning;
    uint32_t pc;
    struct {
        bool is_valid;
        int number;
        uint32_t value;
    } writes[2];                /* to scalar registers */
    uint32_t words, predicates; /* the vector registers that were written, a bit for each */

    tw_model_state state;
    uint32_t region;
    int unfinished[4];
} tw_model_cycle;

/* Why the core is not running. */
typedef struct tw_model_stop {
    tw_model_fault fault;
    uint32_t pc, address;
    int service;
    uint32_t operands[2];
} tw_model_stop;

typedef struct tw_model_api {
    tw_model *(*open)(const tw_model_settings *settings); /* NULL if it cannot */
    void (*close)(tw_model *model);
    void (*reset)(tw_model *model); /* which leaves the memories and registers as they are */

    /* While the core is not running. */
    uint32_t (*get)(tw_model *model, int number);
    void (*set)(tw_model *model, int number, uint32_t value);
    void (*access)(tw_model *model, uint32_t address, uint8_t *data, size_t size, bool is_write);
    void (*launch)(tw_model *model, const tw_model_launch *call); /* paused until resumed */
    void (*resume)(tw_model *model);
    tw_model_stop (*why)(const tw_model *model);

    void (*tick)(tw_model *model, tw_model_cycle *cycle);
    void (*count)(const tw_model *model, uint64_t counters[TW_MODEL_COUNTERS]);

    /* For tests, past every port: a word of each PE, and a bit of each. */
    const void *(*peek_words)(const tw_model *model, int number);
    const void *(*peek_predicates)(const tw_model *model, int number);
} tw_model_api;

#define TW_MODEL_SYMBOL "tw_model_functions"

#endif
