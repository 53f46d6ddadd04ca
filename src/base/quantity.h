/* Numbers with units, as people type them. */
#ifndef TW_BASE_QUANTITY_H
#define TW_BASE_QUANTITY_H

#include "base/error.h"

typedef enum tw_unit {
    TW_UNIT_NONE,
    TW_UNIT_COUNT,     /* a whole number */
    TW_UNIT_REAL,      /* may have a sign, or be a fraction as in 1/255 */
    TW_UNIT_DECIBELS,  /* a real number, with or without "dB" */
    TW_UNIT_SIZE,      /* bytes; prefixes are binary */
    TW_UNIT_BANDWIDTH, /* bytes a second; prefixes are decimal */
    TW_UNIT_GHZ,
    TW_UNIT_SHARE, /* 0.8 or 80% */
    TW_UNIT_SWITCH
} tw_unit;

tw_status tw_quantity_parse(const char *text, tw_unit unit, double *value, tw_error *err);

typedef struct tw_quantity_text {
    char text[32];
} tw_quantity_text;

tw_quantity_text tw_quantity_format(double value, tw_unit unit);

/* Reads a TW_UNIT_REAL that a float can hold. Gives what follows it and its spaces, or NULL. */
const char *tw_scan_real(const char *text, double *value);

/* The position of `word`, in any case, among `choices` such as "stretch, crop"; or -1. */
int tw_choice_index(const char *word, const char *choices);

#endif
