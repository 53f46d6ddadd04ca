/* The area and energy in a report. */
#ifndef TW_JOB_ESTIMATES_H
#define TW_JOB_ESTIMATES_H

#include "machine/power.h"

/* The members that follow from the hardware alone. NULL when memory runs out. */
json_t *tw_describe_silicon(const tw_hardware *hw);

/* Adds to a member of `object`, which it takes over and gives back. NULL when memory runs out. */
json_t *tw_json_added(json_t *object, const char *key, double amount);

/* Sets every estimate from a report's own hardware and events. False when memory runs out. */
bool tw_report_power(json_t *report, const tw_energy_table *energy);

#endif
