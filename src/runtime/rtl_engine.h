/* The engine "rtl": the processor's own SystemVerilog, under Verilator. */
#ifndef TW_RUNTIME_RTL_ENGINE_H
#define TW_RUNTIME_RTL_ENGINE_H

#include "runtime/engine.h"

#include <model.h>

/* For tests that follow a machine of this engine cycle by cycle. */
typedef void tw_rtl_watcher(void *context, const tw_model_api *api, const tw_model *model,
                            const tw_model_cycle *cycle);
void tw_rtl_watch(void *machine, tw_rtl_watcher *watcher, void *context);

#endif
