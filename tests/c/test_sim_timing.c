/*
 * Cycle counts worked out by hand from docs/timing.md. By default external memory gives
 * 128 / 1.7 * 0.8 = 60.2 bytes a cycle and L2 460.8, L2's latency is 7, and a crossing takes 2
 * * 32.
 */
#include "sim_bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* a0 is in L2, a1 is LRM plane 0, a2 is external, and a3 points to a description. */
static const char prelude[] =
    ".macro words count\n li t0, \\count\n vsetvli t1, t0, e32, m8, ta, ma\n .endm\n" /* 2 cycles */
    ".macro dma to, from\n .insn r4 0x0b, 1, 0, x0, a3, \\from, \\to\n .endm\n"
    ".macro await queue, left=x0\n .insn r 0x2b, 1, \\queue, x0, \\left, x0\n .endm\n"
    ".macro mac words, accumulators, flags=0, step=32\n" /* 4 and the MAC */
    " li t0, \\step\n csrw 0x802, t0\n lui t0, ((\\accumulators - 1) << 4) | (\\flags << 8)\n"
    " addi t0, t0, \\words\n .insn r4 0x0b, 0, 0, v8, a1, a0, t0\n .endm\n"
    ".macro groups count, rows, stride\n" /* 4 */
    " csrwi 0x800, \\rows\n li t0, \\count\n csrw 0x801, t0\n csrw 0x803, \\stride\n .endm\n"
    ".macro ldg to, registers, stride=x0\n .insn r 0x2b, 0, \\registers - 1, \\to, a0, \\stride\n "
    ".endm\n"
    ".macro barrier\n .insn r 0x2b, 3, 0, x0, x0, x0\n .endm\n";

typedef struct timing {
    const char *what, *settings, *code;
    uint64_t cycles[TW_CAUSE_COUNT]; /* without the first fetch and the return */
} timing;

/* clang-format off */
#define LOAD_L2 "words 1024; vle32.v v8, (a0)"
#define CASE(what, settings, code, ...) {what, settings, code, {__VA_ARGS__}}

/* The mesh is idle 5 cycles after it issues, which is a cycle after the core has. The return hides 3. */
enum { DRAIN = 2, L2 = 7 };
/* From a tw.mac or tw.ldg to its first step. */
enum { WEIGHTS = 8 + L2 + 2 };

/* The five numbers are compute, mac, data_array, data_ocm and data_external. */
static const timing timings[] = {
    CASE("one a cycle", "", "add t0, t0, t1; mul t0, t0, t0; vsetivli x0, 1, e8, m1, ta, ma; fence", 4),
    CASE("two taken branches and one not", "", "li t0, 3; 1: addi t0, t0, -1; bnez t0, 1b", 1 + 3 + 2 * 3 + 1),
    CASE("a product is late", "", "mul t0, t0, t0; add t1, t0, t0", 2 + 1),
    CASE("division", "", "div t0, t0, t1", 34),
    CASE("a load that is used at once", "", "lw t0, (a0); add t1, t0, t0", L2 + 2 + 1),
    CASE("loads overlap", "", "lw t0, (a0); lw t1, 4(a0); lw t2, 8(a0); add t1, t0, t2", 2 + L2 + 2 + 1),
    CASE("stores are posted", "", ".rept 20; sw t0, (a0); .endr; .rept 9; nop; .endr", 29),
    CASE("a misaligned load", "", "lh t0, 15(a0)", 1, 0, 0, 1 + L2 + 1 + 1),
    CASE("a scalar pays for a beat", "", "lw t0, (a2); sw t0, (a2)", 2, 0, 0, 0, 2 * (1 + 100 + 2 + 1)),
    CASE("a scalar in the LRM", "", "lw t0, (a1)", 1, 0, 1 + 5 + 1),
    CASE("a second fetch", "", ".rept 128; nop; .endr", 128 + 2, 0, 0, 0, 111),

    CASE("a register a cycle", "", "words 1024; vadd.vv v8, v8, v8; vmv4r.v v8, v16", 2 + 1 + 4 + DRAIN),
    CASE("a part of one costs as much", "", "words 1025; vadd.vv v8, v8, v8", 2 + 2 + DRAIN),
    CASE("dependent products", "", "words 1024; .rept 3; vsmul.vv v8, v8, v8; .endr", 2 + 2 + 2 + 1 + DRAIN),
    CASE("independent products", "", "words 1024; .rept 3; vsmul.vv v16, v8, v8; .endr", 2 + 3 + DRAIN),
    CASE("a division of two registers", "", "words 1025; vremu.vx v8, v8, t0", 2 + 2 * 34 + DRAIN),
    CASE("scalars run beside the mesh", "", "words 1024; vdiv.vx v8, v8, t0; .rept 30; nop; .endr", 2 + 34 + DRAIN),
    CASE("until its queue is full", "", "words 1024; vdiv.vx v8, v8, t0; .rept 64; vid.v v16; .endr; div t0, t0, t0; div t0, t0, t0; div t0, t0, t0", 2 + 1 + 63 + 1 + 3 * 34),
    CASE("own LRM", "", "words 8192; vle32.v v8, (a1); vs2r.v v8, (a1)", 2 + 8 + 2 + DRAIN),
    CASE("a load is late", "", "words 1024; vle32.v v8, (a1); vse32.v v8, (a1)", 2 + 2 + 1 + DRAIN),
    CASE("own LRM, indexed", "", "words 1024; vid.v v8; vsll.vi v8, v8, 2; vluxei32.v v16, (a1), v8", 2 + 3 + DRAIN),
    CASE("a mask as a predicate", "", "words 1024; vmseq.vi v0, v8, 0; vadd.vi v8, v8, 1, v0.t", 2 + 2 + DRAIN),
    CASE("a mask as data", "", "words 1024; vmseq.vi v0, v8, 0; vadd.vi v8, v0, 1", 2 + 3 + DRAIN, 0, 4 + 2 + 32 + 5),
    CASE("a shift of 2 + 3 hops", "", "li t0, 0x2fd; .insn r 0x2b, 2, 0, v1, v2, t0", 1 + 1 + DRAIN, 0, 5),
    CASE("a word to the scalar core", "", "words 1; vmv.x.s t0, v1", 2 + 1, 0, 1 + 5),
    /* Eight beats of 512 bytes take the time of 8.9. */
    CASE("a register from L2", "", LOAD_L2, 2 + 1, 0, 0, 1 + 2 + 3 + 7 + L2 + 5),
    CASE("a neighbour's LRM, word by word", "", "words 1024; addi t0, a1, 4; vle32.v v8, (t0)", 3 + 1, 0, 1 + 2 + 1024 + 5 + 5),

    CASE("10 words, 32 products each", "", "mac 10, 8", 4 + 2 + 1, 10 * 2, 0, WEIGHTS - 2),
    CASE("8 MACs", "macs-per-pe=8", "mac 10, 5", 4 + 2 + 1, 10 * 3, 0, WEIGHTS - 2),
    CASE("32 MACs", "macs-per-pe=32", "mac 10, 8", 4 + 2 + 1, 10, 0, WEIGHTS - 2),
    CASE("9 taps", "", "li t0, 0x22ffff; csrw 0x804, t0; mac 10, 4", 3 + 4 + 2 + 1, 90, 0, WEIGHTS - 2),
    CASE("two follow without a gap", "", "mac 10, 8; mac 10, 8", 4 + 2 + 1, 40, 0, WEIGHTS - 2),
    CASE("the ALU works beside the MACs", "", "mac 10, 8; words 8192; .rept 3; vid.v v16; .endr", 4 + 2 + 1, 20, 0, WEIGHTS - 2),
    CASE("but waits for their sums", "", "mac 10, 8; words 1024; vadd.vi v8, v8, 1", 4 + 2 + 4 + 1, 20, 0, WEIGHTS - 2),
    CASE("the group load", "", "ldg v8, 8", 2 + 2 + 1, 0, 0, WEIGHTS - 2),
    CASE("two words are packed", "", ".insn r 0x2b, 4, 1, v2, v8, x0", 2 * 2 + DRAIN),
    CASE("and one unpacked", "", ".insn r 0x2b, 5, 0, v8, v2, x0", 4 + DRAIN),
    CASE("a table's entries are late", "", ".insn r4 0x0b, 2, 0, v8, a1, v8, x0; .insn r 0x2b, 6, 0, v8, v8, v8", 2 + 1 + DRAIN),

    CASE("lacking: slide, gather, reduce", "", "words 1025; vslidedown.vi v8, v8, 1; vrgather.vi v8, v16, 0; vredsum.vs v1, v8, v1", 2, 0, 3 * 128),
    CASE("lacking: widen and narrow", "mesh=8", "vsetvli t0, x0, e16, m1, ta, ma; vwadd.vv v2, v1, v1; vnsrl.wi v1, v2, 1", 1, 0, 2 * 2 * 16),
    CASE("lacking: four bytes in each PE", "", "vsetvli t0, x0, e8, m1, ta, ma; vadd.vi v1, v1, 1", 1 + 4),

    /* The second core's fetch ends at the same time: two take 17 cycles, and one has 11 for it. */
    CASE("a barrier waits for the last", "cores=2", "csrr t0, mhartid; beqz t0, 1f; div t0, t0, t0; 1: barrier", 1 + 3 + 1, 0, 0, 34 - 2, 17 - 11),
};

/* What a setting adds to a function's cycles. Transfers are of 4096 bytes. */
typedef struct effect {
    const char *settings, *code;
    int cycles;
} effect;

#define FETCH "dma a0, a2; await 0"
#define SPILL "dma a2, a0; await 1"
#define SPREAD "dma a1, a0; await 2"
#define GATHER "dma a0, a1; await 3"
#define LOOP "li t0, 2; 1: .rept 200; nop; .endr; addi t0, t0, -1; bnez t0, 1b"

static const effect effects[] = {
    {"clock-ghz=0.85 fetch-bw=64GBps", FETCH, 34 - 68},
    {"ext-read-bw=64GBps", FETCH, 17 - 9 + 136 - 68},
    {"ext-read-efficiency=0.4", FETCH, 17 - 9 + 136 - 68},
    {"ext-read-peak=0.4", FETCH, 17 - 9 + 136 - 68},
    {"ext-read-latency=7", FETCH, 7 - 100},
    /* 64 bursts of 64 bytes in each 100 cycles; the first fetch then takes 13, not 9. */
    {"ext-read-burst=64", FETCH, 13 - 9 + 100 - 68},
    {"ext-write-bw=64GBps", SPILL, 136 - 68},
    {"ext-write-efficiency=0.4", SPILL, 136 - 68},
    {"ext-write-peak=0.4", SPILL, 136 - 68},
    {"ext-write-latency=7", SPILL, 7 - 100},
    {"ext-write-burst=64", SPILL, 100 - 68},
    {"ext-bus-bits=4096", "sw t0, (a2)", 9 - 2},
    {"ocm-bw=170GBps", SPREAD ";" GATHER, 2 * (46 - 9)},
    {"ocm-read-bw=170GBps", SPREAD ";" GATHER, 46 - 9},
    {"ocm-read-efficiency=0.5", SPREAD, 16 - 9},
    {"ocm-read-peak=0.25", SPREAD, 32 - 9},
    {"ocm-read-latency=5", "lw t0, (a0); mv t1, t0", 5},
    {"ocm-read-burst=64", SPREAD, 64 - 9},
    {"ocm-write-bw=170GBps", SPREAD ";" GATHER, 46 - 9},
    {"ocm-write-efficiency=0.5", GATHER, 16 - 9},
    {"ocm-write-peak=0.25", GATHER, 32 - 9},
    {"ocm-write-latency=5", "sw t0, (a0)", 5},
    {"ocm-write-burst=64", GATHER, 64 - 9},
    {"ocm-size=2MB", "lw t0, (a0); mv t1, t0", 5 - L2},
    {"fetch-bw=17GBps", "", 64 - 9},
    {"fetch-efficiency=0.4", "", 17 - 9},
    {"fetch-peak=0.4", "", 17 - 9},
    {"fetch-latency=130", "", 30},
    {"fetch-burst=1024", ".rept 128; nop; .endr", 17 - 9 - 113},
    /* The jump's burst starts at its line: at 960 with lines of 64, so that 1024 comes with it. */
    {"fetch-line-size=512", "j 1f; .skip 1016; 1: nop", 113},
    {"fetch-cache-size=512", LOOP, 2 * 113},
    /* 8/9 of each rate, and a cycle more for each read. */
    {"ecc=true", "lw t0, (a0); mv t1, t0", 1 + 10 - 9 + 1},
    /* The cache still takes a line a cycle. */
    {"infinite-bw=true", "lw t0, (a2)", 8 - 9 + 1 - 2},
};
/* clang-format on */

static built build_cases(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs(prelude, out);
    for (int i = 0; i < COUNT(timings) + COUNT(effects); i++)
        fprintf(out, ".balign 1024\n.globl case%d\ncase%d:\n%s\nret\n", i, i,
                i < COUNT(timings) ? timings[i].code : effects[i - COUNT(timings)].code);
    fclose(out);
    built program = build_program("", "cases.S", text);
    free(text);
    return program;
}

static tw_counters run_case(const built *program, int index, const char *settings)
{
    const uint32_t address = TW_L2_BASE + (1 << 20);
    const tw_transfer transfer = {TW_TRANSFER_FORMAT(4, 1, 0, 0), .dims = {{1024, 4, 4}}};
    char name[16];
    snprintf(name, sizeof name, "case%d", index);
    tw_sim *sim = start_bench(settings, NULL, program->program);
    write_memory(sim, address, &transfer, sizeof transfer);
    CALL(sim, program->program, name, TW_L2_BASE, TW_LRM_BASE, BENCH_BUFFER, address);
    tw_counters found = tw_sim_counters(sim, 0);
    assert_int_equal(tw_sim_counters(sim, TW_ALL_CORES).total, tw_sim_cycles(sim));
    tw_sim_free(sim);
    return found;
}

static void cycles_are_as_worked_out(void **state)
{
    (void)state;
    /* The launch, the first fetch and the return. */
    const uint64_t frame[TW_CAUSE_COUNT] = {
        [TW_CAUSE_COMPUTE] = 1 + 2 + 3, [TW_CAUSE_DATA_EXTERNAL] = 111};
    built program = build_cases();
    int wrong = 0;
    for (int i = 0; i < COUNT(timings); i++) {
        const timing *t = &timings[i];
        tw_counters found = run_case(&program, i, t->settings);
        for (int cause = 0; cause < TW_CAUSE_COUNT; cause++) {
            if (found.cycles[cause] == frame[cause] + t->cycles[cause])
                continue;
            print_error("%s: %s is %d, not %d\n", t->what, tw_cause_name(cause),
                        (int)(found.cycles[cause] - frame[cause]), (int)t->cycles[cause]);
            wrong++;
        }
        assert_int_equal(found.unchecked > 0, strncmp(t->what, "lacking", strlen("lacking")) == 0);
    }
    for (int i = 0; i < COUNT(effects); i++) {
        const effect *e = &effects[i];
        int added = (int)(run_case(&program, COUNT(timings) + i, e->settings).total -
                          run_case(&program, COUNT(timings) + i, "").total);
        if (added != e->cycles) {
            print_error("%s adds %d, not %d\n", e->settings, added, e->cycles);
            wrong++;
        }
    }
    free_built(&program);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cycles_are_as_worked_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
