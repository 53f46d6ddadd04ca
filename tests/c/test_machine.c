/* The instruction table against LLVM's, hardware settings, and the power estimate. */
#include "machine/disassemble.h"
#include "machine/instructions.h"
#include "machine/silicon.h"
#include "sim_bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/options.h>

/* Each word beside the text that we give it, which clang must assemble into the same word. */
static void clang_reads_our_disassembly(void **state)
{
    (void)state;
    uint64_t seed = 1;
    char *source;
    size_t size;
    FILE *out = open_memstream(&source, &size);
    for (int i = 0; i < 8 * tw_instruction_count; i++) {
        const tw_instruction *row = &tw_instructions[i % tw_instruction_count];
        uint32_t word = row->match | (random_between(&seed, 0, UINT32_MAX) & ~row->mask);
        if (row->action >= TW_DO_MAC || row->action == TW_DO_NOTHING)
            continue;
        /* The assembler refuses overlapping groups, so these are far apart. */
        if (row->action > TW_DO_VSETVL)
            word = row->match | (((word & ~0x1ff8f80u) | 8 << 7 | 16 << 15 | 24 << 20 |
                                  (strstr(row->operands, "%k") ? word & 31 << 15 : 0)) &
                                 ~row->mask);
        if (row->action == TW_DO_CSR)
            word &= 0x7fffffff;
        char text[TW_DISASSEMBLY_BYTES];
        tw_disassemble(word, 0, text);
        char *target = strstr(text, "0x");
        if (strstr(row->operands, "%p"))
            snprintf(target, 16, ". + %d", (int32_t)strtoul(target, NULL, 16));
        fprintf(out, ".word 0x%08x\n%s\n", word, text);
    }
    fclose(out);
    built program = build_program("", "all.S", source);
    const tw_program *p = program.program;
    assert_true(p->code_end - p->code_start > 16000);
    for (uint32_t at = 0; at < p->code_end - p->code_start; at += 8)
        assert_memory_equal(p->code + at, p->code + at + 4, 4);
    free_built(&program);
    free(source);
}

/* The other way: every vector encoding that LLVM knows for Zve32x is in the table. */
static void no_vector_instruction_is_missing(void **state)
{
    (void)state;
    static const uint32_t opcodes[] = {0x57, 0x07, 0x27};
    char *source;
    size_t size;
    FILE *out = open_memstream(&source, &size);
    int unknown = 0;
    for (uint32_t i = 0; i < 3 * 128 * 8 * 32; i++) {
        uint32_t opcode = opcodes[i % 3], selector = i / 3 % 32, funct3 = i / 96 % 8;
        uint32_t word = i / 768 << 25 | funct3 << 12 | 8 << 7 | opcode |
                        selector << (opcode == 0x57 && funct3 != 6 ? 15 : 20);
        bool is_64_bit = opcode == 0x57 ? word >> 26 == 0x12 && selector / 2 == 1 : funct3 == 7;
        if (!is_64_bit && !tw_decode(word, &(tw_decoded){0}))
            unknown += fprintf(out, ".insn 4, 0x%08x\n", word) > 0;
    }
    fclose(out);
    built program = build_program("", "unknown.S", source);
    tw_bytes listing = run_on_file("\"$(ls /usr/bin/llvm-objdump* | tail -1)\" -d %s",
                                   program.elf.data, program.elf.size);
    const char *text = (const char *)listing.data, *known = strstr(text, "\tv");
    if (known)
        fail_msg("LLVM knows %.40s", known);
    for (; *text; text++)
        unknown -= *text == '<' && strncmp(text, "<unknown>", 9) == 0;
    assert_int_equal(unknown, 0);
    free(listing.data);
    free_built(&program);
    free(source);
}

static void custom_instructions_disassemble(void **state)
{
    (void)state;
    static const struct {
        uint32_t word;
        const char *text;
    } cases[] = {
        {0x60b5040b, "tw.mac v8, a0, a1, a2"},     {0x60b5100b, "tw.dma a0, a1, a2"},
        {0x0eb5042b, "tw.ldg v8, a0, a1, 8"},      {0x0405102b, "tw.wait l2_to_lrm, a0"},
        {0x00b1242b, "tw.shift v8, v2, a1"},       {0x0000302b, "tw.sys.barrier zero, zero, zero"},
        {0x80551073, "csrrw zero, tw.region, a0"}, {0x0600302b, ".word 0x0600302b"},
        {0x8204412b, "tw.pack.s v2, v8, 2"},       {0x0001542b, "tw.unpack.u v8, v2, 1"},
        {0x003160ab, "tw.maxb.u v1, v2, v3"},      {0x5c85220b, "tw.lut v4, a0, v8, a1, 4"}};
    for (int i = 0; i < COUNT(cases); i++) {
        char text[TW_DISASSEMBLY_BYTES];
        tw_disassemble(cases[i].word, 0, text);
        assert_string_equal(text, cases[i].text);
    }
}

static void settings_are_read_as_people_type_them(void **state)
{
    (void)state;
    tw_hardware hw = hardware_with("product=qc-n ocm-size=1.5MB lrm-size=2048 ext-read-bw=64GB/s "
                                   "ocm-bw=256GBps ext-read-efficiency=50% ecc=true");
    assert_true(hw.mesh_side == 8 && hw.ocm_bytes == 3 << 19 && hw.lrm_bytes == 2048 && hw.ecc);
    assert_true(hw.ext_read.bandwidth == 64e9 && hw.ext_read.efficiency == 0.5);
    assert_true(hw.ocm_read.bandwidth == 256e9 && hw.ocm_write.bandwidth == 256e9);

    tw_error err;
    tw_hardware copy = tw_hardware_default();
    json_t *json = tw_hardware_to_json(&hw);
    assert_ok(tw_hardware_from_json(json, &copy, &err), &err);
    json_t *again = tw_hardware_to_json(&copy);
    assert_true(json_equal(json, again));
    json_object_set_new(json, "ocm_sise", json_integer(1));
    assert_refused(tw_hardware_from_json(json, &copy, &err), &err, "ocm_sise");
    json_decref(json);
    json_decref(again);

    assert_refused(tw_hardware_configure(&hw, "macs-per-pe", "12", &err), &err, "--macs-per-pe");
    assert_refused(tw_hardware_configure(&hw, "ocm-size", "lots", &err), &err, "--ocm-size");
    assert_refused(tw_hardware_configure(&hw, "clock-ghz", "nan", &err), &err, "--clock-ghz");
    hw = hardware_with("cores=8 ocm-size=256kB");
    assert_refused(tw_hardware_validate(&hw, &err), &err, "stacks");
}

static void every_setting_and_event_is_documented(void **state)
{
    (void)state;
    tw_bytes timing, power;
    tw_error err;
    assert_ok(tw_read_file("docs/timing.md", 1 << 20, &timing, &err), &err);
    assert_ok(tw_read_file("docs/power.md", 1 << 20, &power, &err), &err);
    for (int i = 0; tw_hardware_option(i); i++)
        if (!strstr((char *)timing.data, tw_option_name(tw_hardware_option(i))))
            fail_msg("docs/timing.md lacks %s", tw_option_name(tw_hardware_option(i)));
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        assert_non_null(strstr((char *)power.data, tw_event_name(event)));
    free(timing.data);
    free(power.data);
}

static void power_is_events_times_energies(void **state)
{
    (void)state;
    tw_hardware hw = hardware_with("clock-ghz=2");
    tw_energy_table table = {0};
    tw_error err;
    json_t *json = json_pack("{s{sf sf}}", "picojoules", "mac", 0.5, "instruction", 5.0);
    assert_ok(tw_energy_from_json(json, &table, &err), &err);
    json_decref(json);
    /* 500 + 50 pJ in 5 ns */
    uint64_t events[TW_EVENT_COUNT] = {[TW_EVENT_MAC] = 1000, [TW_EVENT_INSTRUCTION] = 10};
    assert_true(tw_estimate_milliwatts(&table, &hw, events, 10) == 110);
    /* An event that the table leaves out keeps the hardware's energy. */
    events[TW_EVENT_LANE_OP] = 5;
    assert_float_equal(tw_estimate_milliwatts(&table, &hw, events, 10),
                       110 + tw_silicon_picojoules(&hw, TW_EVENT_LANE_OP), 1e-4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(clang_reads_our_disassembly),
                                       cmocka_unit_test(no_vector_instruction_is_missing),
                                       cmocka_unit_test(custom_instructions_disassemble),
                                       cmocka_unit_test(settings_are_read_as_people_type_them),
                                       cmocka_unit_test(every_setting_and_event_is_documented),
                                       cmocka_unit_test(power_is_events_times_energies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
