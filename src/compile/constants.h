/* The one array that holds the constants of all of a program's plans. It is in the first's arena.
 */
#ifndef TW_COMPILE_CONSTANTS_H
#define TW_COMPILE_CONSTANTS_H

#include "compile/plan.h"

/* Gives them new homes. One that equals another, or the start of another, lies there. */
void tw_share_constants(tw_plan *const *plans, int count);

/* With a spare byte, so that it is never empty. */
const uint8_t *tw_join_constants(tw_plan *const *plans, int count);

#endif
