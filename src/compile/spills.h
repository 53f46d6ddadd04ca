/*
 * The compiler counts registers, but clang allocates them. If it puts a group of them on the stack,
 * that is slow and may overflow it.
 */
#ifndef TW_COMPILE_SPILLS_H
#define TW_COMPILE_SPILLS_H

#include "base/file.h"
#include "compile/plan.h"

/*
 * Has each kernel that spills in `elf` work on fewer registers at a time. If one cannot, or another
 * function spills, it gives the stacks their full size. Names in `*pass` the first pass that must
 * then run again, or NULL for none.
 */
tw_status tw_avoid_spills(tw_plan *plan, const tw_bytes *elf, const char **pass, tw_error *err);

#endif
