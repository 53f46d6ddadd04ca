/* Entry points for the tests of gdb. They are built with -O0. */
#include <stdio.h>
#include <tilewright/core.h>
#include <tilewright/dma.h>

static TW_L2 int32_t shared[8], staged[1024];

static int32_t term(int core, int round)
{
    int32_t value = 100 * core + round; /* the term */
    return value;
}

void add_terms(int32_t *out, int rounds)
{
    int32_t sum = 0;
    tw_store(tw_plane(2), tw_add(tw_pe_index(), 1000 * tw_core_id()));
    for (int round = 0; round < rounds; round++) {
        tw_barrier();                     /* the barrier */
        sum += term(tw_core_id(), round); /* the sum */
    }
    shared[tw_core()] = sum;
    out[tw_core_id()] = shared[tw_core()]; /* the result */
}

void overrun(int32_t *words, int index)
{
    printf("at %d\n", index);
    tw_copy(staged, words, 64);
    words[index] = staged[0]; /* the overrun */
}

void spin(volatile int32_t *flag)
{
    while (!*flag)
        ;
}

void pause_once(int32_t *out)
{
    tw_interrupt(1);
    *out = 7; /* after the pause */
}
