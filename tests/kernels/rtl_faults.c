/* Kernels that tests/rtl/test_engine.py expects the RTL to stop at. */
#include <tilewright/dma.h>

void reduce(int32_t *out)
{
    tw_vec sum = __riscv_vredsum_vs_i32m1_i32m1(tw_pe_index(), tw_splat(0), TW_PES);
    *out = __riscv_vmv_x_s_i32m1_i32(sum);
}

void add_bytes(int8_t *bytes)
{
    vint8m1_t x = __riscv_vle8_v_i8m1(bytes, 4);
    __riscv_vse8(bytes, __riscv_vadd_vv_i8m1(x, x, 4), 4);
}

void look_next_door(int32_t *out)
{
    tw_store(out, tw_lookup(tw_plane(0), tw_splat(1)));
}

void read_nowhere(int32_t *out)
{
    *out = *(volatile int32_t *)0x40;
}

void copy_outside_l2(int32_t *words)
{
    tw_copy(words + 1, words, 4);
}

void forget_to_wait(int32_t *words)
{
    int32_t near[4];
    tw_copy(near, words, sizeof near);
    words[8] = *(volatile int32_t *)near;
}

void jump_away(int32_t *words)
{
    (void)words;
    ((void (*)(void))0x2000)();
}

void trap(int32_t *words)
{
    (void)words;
    __builtin_trap();
}

void spin(const volatile int32_t *words)
{
    while (!*words)
        continue;
}

void answer(int32_t *out)
{
    *out = 42;
}
