/*
 * Compares one SIMD path's kernels with the portable ones on random jobs. It needs only the C
 * library, so that it can be built for another architecture. PATH is the tw_host, if not the host's
 * best.
 */
#include "sim/host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 1 << 14, TRIALS = 1500 };

static uint64_t seed;
static uint32_t inputs[WORDS], small_weights[WORDS], outputs[2][WORDS];
static const tw_host *hosts[2];

static uint32_t pick(uint32_t low, uint32_t high)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return low + (uint32_t)((seed >> 24) % ((uint64_t)high - low + 1));
}

static uint32_t interesting(void)
{
    static const uint32_t edges[] = {0, 1, 31, ~0u, 0x80000000, 0x7fffffff, 0x80808080, 0x7f7f7f7f};
    return pick(0, 2) ? pick(0, UINT32_MAX) : edges[pick(0, 7)];
}

static void require(bool agrees, const char *kernel)
{
    if (agrees && memcmp(outputs[0], outputs[1], sizeof *outputs) == 0)
        return;
    printf("%s: %s differs from the portable one\n", hosts[1]->name, kernel);
    exit(1);
}

static void compare_mac(void)
{
    tw_mac_job job = {.data = (uint8_t *)(inputs + pick(0, 999)),
                      .weights =
                          (uint8_t *)(pick(0, 1) ? inputs : small_weights) + pick(2000, 9999),
                      .sum_stride = 128,
                      .data_stride = 4 * pick(96, 200),
                      .weight_step = pick(0, 1) ? 32 : (int)pick(0, 100) - 50,
                      .accumulators = pick(0, 1) ? 8 : (int)pick(1, 8),
                      .words = pick(1, TW_HOST_MAC_WORDS),
                      .lanes = TW_HOST_MAC_LANES * pick(1, 12),
                      .signed_data = pick(0, 1),
                      .signed_weights = pick(0, 1)};
    for (int i = 0; i < 2; i++) {
        job.sums = outputs[i];
        hosts[i]->mac(&job);
    }
    require(true, "mac");
}

static void compare_lanes(void)
{
    uint32_t op, is_signed, is_vector = pick(0, 1);
    do {
        op = pick(0, 3) ? pick(0, TW_LANE_OP_COUNT - 1) : TW_LANE_SMUL;
        is_signed = pick(0, 1);
    } while (!hosts[0]->lanes[op][is_signed][is_vector]);
    tw_lane_job job = {.a = inputs + pick(0, 9999),
                       .b = inputs + pick(0, 9999),
                       .mask = inputs + pick(0, 9999),
                       .scalar = interesting(),
                       .count = TW_HOST_BLOCK * pick(0, 5)};
    bool saturated[2], in_place = pick(0, 1);
    for (int i = 0; i < 2; i++) {
        job.d = outputs[i];
        job.a = in_place ? job.d : job.a;
        saturated[i] = hosts[i]->lanes[op][is_signed][is_vector](&job);
    }
    require(saturated[0] == saturated[1], "an element-wise kernel");
}

static void compare_copy(void)
{
    tw_copy_job job = {.source = (uint8_t *)inputs, .element_bytes = pick(0, 2) ? 4 : 1};
    for (ptrdiff_t stride = job.element_bytes; job.dim_count < 3; job.dim_count++) {
        tw_host_copy_dim dim = {pick(2, 19), job.element_bytes * pick(0, pick(0, 2) ? 2 : 200),
                                stride};
        job.dims[job.dim_count] = dim;
        stride *= dim.count + pick(0, 1);
    }
    for (int i = 0; i < 2; i++) {
        tw_copy_job own = job;
        own.destination = (uint8_t *)outputs[i];
        hosts[i]->copy(&own);
    }
    require(true, "copy");
}

static void compare_others(void)
{
    uint32_t lanes = pick(1, 99), groups = pick(1, 9), base = interesting(), strays[2];
    for (int i = 0; i < 2; i++) {
        hosts[i]->splat_groups(outputs[i] + 2, lanes, (uint8_t *)inputs + 1, 7, groups);
        strays[i] = hosts[i]->survey(inputs + lanes, base, lanes, outputs[i]);
    }
    require(strays[0] == strays[1], "splat_groups or survey");
}

int main(void)
{
    hosts[0] = &tw_host_portable;
#ifdef PATH
    hosts[1] = &PATH;
#else
    if (tw_host_choose(NULL, &hosts[1], &(tw_error){0}) != TW_OK)
        return 1;
#endif
    for (int i = 0; i < WORDS; i++) {
        inputs[i] = interesting();
        small_weights[i] = pick(0, 15) ? inputs[i] & 0x3f3f3f3f : inputs[i];
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        compare_mac();
        compare_lanes();
        compare_copy();
        compare_others();
    }
    printf("%s agrees with portable\n", hosts[1]->name);
    return 0;
}
