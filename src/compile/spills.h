/*
 * The compiler counts registers, but clang allocates them. If it puts a group of them on the stack,
 * that is slow and may overflow it.
 */
#ifndef TW_COMPILE_SPILLS_H
#define TW_COMPILE_SPILLS_H

#include "base/file.h"
#include "compile/plan.h"

/* Has each kernel that spills in `elf` work on fewer at a time. `*narrowed` says if any does. */
tw_status tw_narrow_spilling_kernels(const tw_plan *plan, const tw_bytes *elf, bool *narrowed,
                                     tw_error *err);

#endif
