/* How far a series of values is from what was expected: the signal-to-noise ratio. */
#ifndef TW_BASE_SNR_H
#define TW_BASE_SNR_H

#include <math.h>

/* A zeroed struct has seen no values. */
typedef struct tw_snr {
    double signal, noise; /* sums of squares: of the expected values, and of the errors */
    double largest;       /* error */
} tw_snr;

static inline void tw_snr_add(tw_snr *snr, double expected, double actual)
{
    double error = fabs(actual - expected);
    snr->signal += expected * expected;
    snr->noise += error * error;
    snr->largest = error > snr->largest ? error : snr->largest;
}

/* Infinite when there is no error. */
static inline double tw_snr_decibels(tw_snr snr)
{
    return snr.noise == 0 ? INFINITY : 10 * log10(snr.signal / snr.noise);
}

#endif
