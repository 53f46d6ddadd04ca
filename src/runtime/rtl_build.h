/* Builds the RTL for some hardware with Verilator, or finds it in the cache, and loads it. */
#ifndef TW_RUNTIME_RTL_BUILD_H
#define TW_RUNTIME_RTL_BUILD_H

#include "runtime/options.h"
#include "toolchain/toolchain.h"

#include <model.h>

/* The files of rtl/, by their names under it. $TILEWRIGHT_RTL names a folder to read them from. */
extern const tw_build_file tw_rtl_files[];
extern const int tw_rtl_file_count;

/* Refuses, by name, hardware that the RTL cannot be. The functions stay loaded. */
tw_status tw_rtl_build(const tw_hardware *hw, const tw_device_options *options,
                       const tw_observer *observer, const tw_model_api **api, tw_error *err);

#endif
