/* A report's verdicts in words: one for each step from the float model to the program. */
#ifndef TW_REPORT_VERDICTS_H
#define TW_REPORT_VERDICTS_H

#include "base/arena.h"

#include <jansson.h>

enum { TW_JUDGED_STEP_COUNT = 3 };

/* As in "Float to quantized". */
const char *tw_judged_step_name(int step);

/* NULL when the run did not judge that step. Under the arena's guard. */
const char *tw_verdict_text(const json_t *report, int step, tw_arena *arena);

/* Whether `--check` failed, at either of its steps. */
bool tw_check_failed(const json_t *report);

#endif
