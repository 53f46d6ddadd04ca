/* Searches the ways to lay a kernel on the mesh for the one that the machine rules price lowest. */
#ifndef TW_COMPILE_TILING_H
#define TW_COMPILE_TILING_H

#include "compile/bands.h"

/*
 * Sets the kernel's tiling and bands, for staged operands that share `room` bytes of L2. False if
 * none fits. It allocates nothing, so kernels can be tiled on several threads.
 */
bool tw_choose_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room);

#endif
