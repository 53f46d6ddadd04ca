/* The compiler's intermediate forms as text for people. docs/compiler.md explains each. */
#ifndef TW_COMPILE_DUMP_H
#define TW_COMPILE_DUMP_H

#include "compile/code.h"
#include "compile/schedule.h"

/* Once the plan has been fused, this also tells which values are stored. */
void tw_dump_graph(const tw_plan *plan, tw_code *code);
void tw_dump_kernels(const tw_plan *plan, tw_code *code);
void tw_dump_operations(const tw_plan *plan, tw_code *code);
void tw_dump_buffers(const tw_plan *plan, tw_code *code);
void tw_dump_tilings(const tw_plan *plan, tw_code *code);
void tw_dump_blocks(const tw_plan *plan, tw_code *code);
void tw_dump_schedule(const tw_plan *plan, tw_code *code);
void tw_dump_functions(const tw_plan *plan, tw_code *code);

#endif
