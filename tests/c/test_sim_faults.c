/* Each fault names its cause, PC and function, and leaves the machine fit for use. */
#include "machine/instructions.h"
#include "sim_bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* a0 is in L2, a1 is LRM plane 0, a2 is external, and a3 points to the case's transfer. */
static const char prelude[] =
    ".macro dma to, from\n .insn r4 0x0b, 1, 0, x0, a3, \\from, \\to\n .endm\n"
    ".macro await queue, left=x0\n .insn r 0x2b, 1, \\queue, x0, \\left, x0\n .endm\n"
    ".macro mac shape, vd=v8\n li t0, \\shape\n .insn r4 0x0b, 0, 0, \\vd, a1, a0, t0\n .endm\n"
    ".macro barrier\n .insn r 0x2b, 3, 0, x0, x0, x0\n .endm\n"
    ".macro words\n vsetvli t1, x0, e32, m1, ta, ma\n .endm\n"
    ".globl seven\n.type seven, @function\nseven: li a0, 7\n ret\n";

typedef struct fault {
    const char *settings, *code;
    const char *message; /* NULL for a near miss, which must run */
    tw_transfer transfer;
} fault;

/* clang-format off */
#define WORDS(count) {TW_TRANSFER_FORMAT(4, 1, 0, 0), .dims = {{count, 4, 4}}}
#define CASE(code, message) {"", code, message, WORDS(1024)}

static const fault faults[] = {
    CASE("lw t0, (x0)", "(lw t0, 0(zero)): bad address: a read of 4 bytes at 0x00000000 is not in mapped"),
    CASE("sb t0, -1(a2)", "a write of 1 byte at 0x0fffffff"),
    CASE("li t0, 0xc0fffffe; lw t0, (t0)", "at 0xc0fffffe is outside L2"),
    CASE("li t0, 0xe0400000; sw t0, (t0)", "is outside LRM"),
    CASE("li t0, 0xf0000000; lw t0, (t0)", "is in the halo"),
    CASE("li t0, 0xfffffffe; lw t0, (t0)", "bad address"),
    CASE("words; li t0, 0x11fffffc; vle32.v v1, (t0)", "at 0x12000000 is not in mapped"),
    CASE("words; li t0, 0x11fffffc; vle32ff.v v1, (t0); csrr t0, vl; li t1, 1; beq t0, t1, 1f; unimp; 1:", NULL),
    CASE("words; li t0, 0x400000; vid.v v1; vsll.vi v1, v1, 2; vadd.vx v1, v1, t0; vluxei32.v v2, (a1), v1", "is outside LRM"),
    CASE("jr x0", "a jump to 0x00000000"),
    CASE("jr 2(ra)", "a jump to 0x00000102"),

    CASE(".word 0", "(.word 0x00000000): illegal instruction"),
    CASE(".word 0x00007053", "illegal instruction"), /* fadd.s */
    CASE("ebreak", "the program trapped"),
    CASE("csrr t0, mstatus", "no such CSR"),
    CASE("csrw vlenb, t0", "read-only"),
    CASE("vadd.vv v1, v1, v1", "no valid vector type"),
    CASE("vsetvli t0, x0, e64, m1, ta, ma; vadd.vv v1, v1, v1", "no valid vector type"),
    CASE("vsetvli t0, x0, e32, m8, ta, ma; vadd.vv v31, v8, v8", "not aligned"),
    CASE("words; csrwi vstart, 1; vadd.vv v1, v1, v1", "vstart"),
    CASE("li t0, 1 << 20; csrw 0x805, t0", "region 1048576"),

    CASE("mac 0x70001, v28", "past v31"),
    CASE("mac 0x80001", "not a MAC shape"),
    CASE("mac 1025", "not the start of 1025 planes"),
    CASE("addi a1, a1, 4; mac 1", "not the start of 1 planes"),
    CASE("mv a0, a2; mac 1", "not all in L2"),
    CASE("li t0, -4; csrw 0x802, t0; mac 2", "from 0xbffffffc to 0xc0000004 are not all in L2"),
    CASE("csrwi 0x801, 2; mac 1", "2 groups of 32 rows do not fit"),
    CASE(".insn r 0x2b, 0, 7, v25, a0, x0", "past v31"),
    CASE(".insn r 0x2b, 4, 1, v0, v25, x0", "past v31"),
    CASE(".insn r 0x2b, 5, 0, v8, v11, x0", "the destination overlaps a source"),
    CASE(".insn r4 0x0b, 2, 2, v2, a1, v8, x0", "not aligned"),
    CASE("li t0, 1024; .insn r4 0x0b, 2, 0, v8, a1, v8, t0", "not the start of 1025 planes"),
    {"border-width=1", "csrwi 0x804, 2; mac 1", "beyond the border width of 1", {0}},
    {"four-bit-weights=false", "mac 0x400001", "no 4-bit weights", {0}},

    CASE("dma a1, a2", "exactly one end in L2"),
    CASE("dma a0, a0", "exactly one end in L2"),
    CASE("mv a3, a2; dma a1, a0", "the tw_transfer at 0x10000000"),
    CASE("addi a2, a2, -4; dma a0, a2", "a read of 4 bytes at 0x0ffffffc"),
    CASE("li a1, 0xe03ff004; dma a1, a0", "a write of 4 bytes at 0xe0400000 is outside LRM"),
    CASE("addi a1, a1, 2; dma a1, a0", "not aligned in LRM"),
    CASE("li a1, 0xf0000000; dma a1, a0", NULL),
    {"border-width=1", "li a1, 0xf0000000; dma a1, a0", "only within the border", WORDS(1)},
    {"", "dma a1, a0", "0x00000000 is not a format", {0}},
    {"", "dma a1, a0", "a count is -1", WORDS(-1)},
    {"", "dma a1, a0", "more than 268435456 elements", {0x44, .dims = {{INT32_MAX, 0, 0}, {INT32_MAX, 0, 0}, {INT32_MAX, 0, 0}, {9, 0, 0}}}},
    {"", "dma a1, a0", "3 copies 16 rows apart", {0x814, .dims = {{1, 0, 0}}, .copies = 3, .copy_rows = 16}},
    {"", "dma a2, a0", "only one to LRM can broadcast", {0x814, .dims = {{1, 0, 0}}, .copies = 1, .copy_rows = 1}},

    CASE("dma a0, a2; lw t0, 8(a0)", "DMA race: it reads 0xc0000008, which an unfinished transfer writes, started at pc"),
    CASE("dma a2, a0; lw t0, 8(a0)", NULL),
    CASE("dma a2, a0; sw t0, 8(a0)", "it writes 0xc0000008, which an unfinished transfer reads"),
    CASE("dma a0, a2; await 2; mac 1", "DMA race"),
    CASE("dma a1, a0; mac 1", "it reads 0xe0000000"),
    CASE("dma a1, a0; words; vid.v v1; vsll.vi v1, v1, 2; vluxei32.v v2, (a1), v1", "it reads 0xe0000000"),
    CASE("dma a1, a0; words; vse32.v v1, (a1)", "it writes 0xe0000000"),
    CASE("li t2, 0xf0000000; dma t2, a0; li t0, 0xff; csrw 0x804, t0; mac 1", "it reads 0xf0000124"),
    CASE("dma a0, a2; .insn r 0x2b, 0, 0, v1, a0, x0", "DMA race"),
    CASE("dma a0, a2; dma a1, a0", "DMA race"),
    CASE("dma a0, a2; dma a0, a2; await 0; dma a1, a0", NULL),
    CASE("dma a0, a2; dma a0, a2; li t0, 1; await 0, t0; lw t0, (a0)", "DMA race"),
    CASE("dma a0, a2; li t0, 999; 1: addi t0, t0, -1; bnez t0, 1b; lw t0, (a0)", "DMA race"),
    CASE("dma a0, a2; lui t1, 1; add t1, a0, t1; .rept 64; dma t1, a2; .endr; lw t0, (a0)", NULL),
    {"cores=2", "csrr t1, mhartid; bnez t1, 1f; dma a0, a2; 1: barrier; await 0; lw t0, (a0)", "started by core 0", WORDS(1024)},
    {"cores=2", "csrr t1, mhartid; bnez t1, 1f; dma a0, a2; 1: await 0; barrier; lw t0, (a0)", NULL, WORDS(1024)},
    {"clusters=2", "csrr t1, mhartid; bnez t1, 1f; dma a0, a2; ret; 1: lw t0, (a0)", NULL, WORDS(1024)},

    CASE("1: j 1b", "cycle limit of 100000"),
    {"", "dma a0, a2; await 0", "cycle limit", WORDS(2 << 20)},
    {"", "dma a0, a2", "more than 20000 cycles after the return", WORDS(1 << 19)},
    CASE("1: addi sp, sp, -16; j 1b", "stack overflow: a core's stack has 73728 bytes"),
    CASE("li t0, 73728; sub sp, sp, t0", NULL),
};
/* clang-format on */

static built build_cases(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs(prelude, out);
    for (int i = 0; i < COUNT(faults); i++)
        fprintf(out, ".type case%d, @function\ncase%d:\n%s\nret\n", i, i, faults[i].code);
    fclose(out);
    built program = build_program("", "cases.S", text);
    free(text);
    return program;
}

static void each_fault_is_named(void **state)
{
    (void)state;
    const uint32_t transfer = TW_L2_BASE + (15 << 20);
    tw_sim_options options = {.check_races = true, .cycle_limit = 100000, .drain_timeout = 20000};
    built program = build_cases();
    for (int i = 0; i < COUNT(faults); i++) {
        char name[16], place[64];
        snprintf(name, sizeof name, "case%d", i);
        tw_sim *sim = start_bench(faults[i].settings, &options, program.program);
        write_memory(sim, transfer, &faults[i].transfer, sizeof(tw_transfer));
        tw_error err;
        tw_status status = TRY_CALL(sim, program.program, name, &err, TW_L2_BASE, TW_LRM_BASE,
                                    BENCH_BUFFER, transfer);
        if (faults[i].message) {
            assert_refused(status, &err, faults[i].message);
            assert_int_equal(status, TW_ERROR_FAULT);
            snprintf(place, sizeof place, "fault at pc 0x%08x in %s (", tw_sim_last_fault(sim).pc,
                     name);
            assert_refused(status, &err, place);
        } else {
            assert_ok(status, &err);
        }
        assert_int_equal(CALL(sim, program.program, "seven", 0), 7);
        tw_sim_free(sim);
    }
    free_built(&program);
}

/* Random instructions on plausible operands may fault, but must not harm the host. */
static void random_instructions_are_harmless(void **state)
{
    (void)state;
    static uint32_t code[4], noise[1024];
    static const uint32_t places[] = {0, 0, BENCH_BUFFER, TW_L2_BASE, TW_LRM_BASE, TW_HALO_BASE};
    uint64_t seed = 1;
    tw_segment segment;
    tw_program program = program_of_words(code, COUNT(code), &segment);
    tw_sim_options options = {.check_races = true, .profile_pcs = true, .cycle_limit = 9999};
    tw_sim *sim = start_bench("mesh=4 lrm-size=1kB", &options, &program);
    int finished = 0;
    for (int trial = 0; trial < 60000; trial++) {
        const tw_instruction *row =
            &tw_instructions[random_between(&seed, 0, tw_instruction_count - 1)];
        uint32_t word = random_between(&seed, 0, UINT32_MAX), arguments[8];
        /* The scalar operands are among a0 to a7, and every third instruction is custom. */
        word = (word & ~(0x1cu << 15 | 0x1cu << 20 | 0x1cu << 27)) | 12 << 15 | 12 << 20 | 12 << 27;
        while (trial % 3 == 0 && row->action < TW_DO_MAC)
            row = &tw_instructions[random_between(&seed, 0, tw_instruction_count - 1)];
        code[0] = 0x80b57057;                                               /* vsetvl x0, a0, a1 */
        code[1] = 0x80061073 | (uint32_t)random_between(&seed, 0, 4) << 20; /* csrw 0x80N, a2 */
        code[2] = row->match | (word & ~row->mask);
        code[3] = 0x00008067;
        for (int i = 0; i < 8; i++)
            arguments[i] = (i < 3 ? 0 : places[random_between(&seed, 0, COUNT(places) - 1)]) +
                           random_between(&seed, -1, 20) * (i > 2 && trial % 2 ? 64 : 1);
        for (int i = 0; trial % 16 == 0 && i < COUNT(noise); i++)
            noise[i] = i % 16 ? (uint32_t)random_between(&seed, -1, 9) << i % 3
                              : TW_TRANSFER_FORMAT(1, 1 + trial % 3, trial % 5 % 3, 0);
        write_memory(sim, TW_L2_BASE, noise, sizeof noise);
        tw_error err;
        assert_ok(tw_sim_load(sim, &program, 0, &err), &err);
        tw_status status = try_call(sim, &program, NULL, arguments, &err);
        assert_true(status == TW_OK || status == TW_ERROR_FAULT);
        finished += status == TW_OK;
    }
    assert_true(finished > 10000);
    tw_sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_fault_is_named),
                                       cmocka_unit_test(random_instructions_are_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
