/* Entry points for the tests of the host API. */
#include <assert.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <tilewright/core.h>
#include <tilewright/dma.h>
#include <tilewright/mac.h>
#include <tilewright/profile.h>

static TW_L2 int32_t staged[1 << 14];
static int calls;

void nothing(void)
{
}

void copy(const void *in, void *out, int bytes)
{
    memcpy(out, in, bytes);
}

void echo(int32_t *out, int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, bool g,
          const int32_t *first_on_stack, int8_t last)
{
    const int32_t values[] = {a, b, c, d, e, f, g, first_on_stack ? *first_on_stack : -1, last};
    for (int i = 0; i < 9; i++)
        out[i] = values[i];
}

void wide(int64_t number)
{
    calls = (int)number;
}

void count_calls(int32_t *out)
{
    *out = ++calls;
}

void poke(volatile int32_t *words, int index)
{
    words[index] = 1; /* the faulting line */
}

void insist(int value)
{
    assert(value == 7);
}

void spin(void)
{
    for (;;)
        __asm__ volatile("");
}

void count_down(int rounds)
{
    while (rounds--)
        __asm__ volatile("");
}

void pause_often(int32_t *progress, int times)
{
    for (int i = 1; i <= times; i++) {
        progress[tw_core_id()] = i;
        tw_interrupt(1 << tw_core_id());
    }
    progress[tw_core_id()] = -1;
}

void pause_one(int32_t *out)
{
    if (tw_core() == 1)
        tw_interrupt(5);
    tw_barrier();
    out[tw_core()] = 1;
}

void double_parameter(void)
{
    tw_set_parameter(2, 2 * tw_parameter(TW_PARAMETER_DEPENDENCY_QUEUE));
}

/* Each core also reads what its neighbour in the cluster left in L2. */
void identify(int32_t out[][5])
{
    staged[tw_core()] = tw_core_id();
    tw_barrier();
    int32_t *row = out[tw_core_id()];
    row[0] = tw_core();
    row[1] = tw_core_count();
    row[2] = tw_cluster();
    row[3] = tw_cluster_count();
    row[4] = staged[(tw_core() + 1) % tw_core_count()];
}

void move(void *destination, const void *source, int bytes, int waits)
{
    tw_copy(destination, source, bytes);
    if (waits) {
        tw_wait(TW_EXT_TO_L2, 0);
        tw_wait(TW_L2_TO_EXT, 0);
        tw_wait(TW_L2_TO_LRM, 0);
        tw_wait(TW_LRM_TO_L2, 0);
    }
}

void ddr_read(void *buffer)
{
    move(staged, buffer, sizeof staged, 1);
}

void ddr_write(void *buffer)
{
    move(buffer, staged, sizeof staged, 1);
}

void ddr_write_and_leave(void *buffer)
{
    move(buffer, staged, sizeof staged, 0);
}

void ddr_read_words(void *buffer)
{
    tw_copy_rows(staged, buffer, 4, 128, 512, 4);
    tw_wait(TW_EXT_TO_L2, 0);
}

void ocm_read(void)
{
    move(tw_plane(0), staged, sizeof staged, 1);
}

void ocm_write(void)
{
    move(staged, tw_plane(0), sizeof staged, 1);
}

/* L2's write latency delays stores, and no transfer. */
void ocm_store(void)
{
    tw_store((int32_t *)staged, tw_splat(1));
}

void race(int32_t *buffer)
{
    tw_copy(staged, buffer, sizeof staged);
    buffer[0] = *(volatile int32_t *)&staged[16000];
    tw_wait(TW_EXT_TO_L2, 0);
}

void touch(int address)
{
    *(volatile int32_t *)address = 1;
}

void use_stack(int bytes)
{
    volatile char *room = __builtin_alloca(bytes);
    room[0] = 1;
    count_down(room[0]);
}

/* 8kB of code, twice over. */
/* Aligned, so that the lines that it spans do not depend on the code before it. */
__attribute__((aligned(256))) void long_code(void)
{
    for (volatile int i = 0; i < 2; i++)
        __asm__ volatile(".rept 2048\nnop\n.endr");
}

void multiply(uint32_t flags, uint32_t taps)
{
    tw_set_taps(taps);
    tw_set_weight_strides(32, 0);
    tw_store8(tw_plane(0), tw_mac8(tw_splat8(0), tw_plane(0), staged, 512, flags));
}

void count_pes(int32_t *out)
{
    *out = __riscv_vsetvlmax_e32m1();
}

static void inner(int rounds)
{
    TW_REGION("inner");
    while (rounds--)
        __asm__ volatile(""); /* the busiest line */
}

void profiled(int32_t *buffer)
{
    TW_REGION("outer");
    inner(3000);
    tw_copy(staged, buffer, 4096);
    tw_wait(TW_EXT_TO_L2, 0); /* the waiting line */
    inner(3000);
}
