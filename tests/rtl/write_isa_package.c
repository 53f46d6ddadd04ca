/* Prints rtl/tw_isa_pkg.sv from the instruction table. `make rtl-isa` saves it. */
#include "machine/instructions.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct constant {
    const char *name;
    uint32_t value;
} constant;

/* clang-format off */
#define DO(id) {"DO_" #id, TW_DO_##id},
static const constant actions[] = {
    {"DO_UNKNOWN", 0},
    DO(NOTHING) DO(ADD) DO(SUB) DO(SLL) DO(SLT) DO(SLTU) DO(XOR) DO(SRL) DO(SRA) DO(OR) DO(AND)
    DO(MUL) DO(MULH) DO(MULHSU) DO(MULHU) DO(DIVIDE) DO(AUIPC) DO(JAL) DO(JALR) DO(BRANCH)
    DO(LOAD) DO(STORE) DO(TRAP) DO(CSR) DO(VSETVL) DO(LANES) DO(MASK_LOGIC) DO(PERMUTE)
    DO(MOVE_REGISTERS) DO(VECTOR_ACCESS) DO(MAC) DO(LOAD_GROUPS) DO(SHIFT) DO(PACK) DO(UNPACK)
    DO(LOOK_UP) DO(BYTE_MAX) DO(DMA) DO(WAIT) DO(SERVICE)};

#define NAMED(id) {#id, TW_##id},
#define LANE(id) NAMED(LANE_##id)
static const constant variants[] = {
    TW_LANE_OPS(LANE)
    NAMED(PERMUTE_TO_SCALAR) NAMED(PERMUTE_FROM_SCALAR)
    NAMED(ADDRESS_UNIT) NAMED(ADDRESS_STRIDED) NAMED(ADDRESS_INDEXED) NAMED(ADDRESS_REGISTERS)};

#define CSR(id, number, name) {"CSR_" #id, number},
static const constant csrs[] = {TW_CSRS(CSR) NAMED(CSR_PARAMETER)};

static const constant opcodes[] = {NAMED(OPCODE_CUSTOM0) NAMED(OPCODE_CUSTOM1)};
static const constant services[] = {NAMED(SYS_BARRIER) NAMED(SYS_INTERRUPT) NAMED(SYS_PRINT)};

/* From the highest bit of decoded_t.flags to the lowest. */
static const constant flags[] = {
    {"signed_a", TW_SIGNED_A}, {"signed_b", TW_SIGNED_B}, {"to_mask", TW_MASK_D},
    {"vector_b", TW_VECTOR_B}, {"immediate_b", TW_IMMEDIATE_B}, {"stores", TW_STORES}};
/* clang-format on */

/* DO_LOAD_GROUPS as DoLoadGroups. */
static void print_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (*c != '_')
            putchar(c == name || c[-1] == '_' ? *c : tolower(*c));
}

static void print_constants(const constant *constants, int count, int bits)
{
    for (int i = 0; i < count; i++) {
        printf("  localparam logic [%d:0] ", bits - 1);
        print_name(constants[i].name);
        printf(" = %d'h%x;\n", bits, constants[i].value);
    }
    puts("");
}

static void print_types(void)
{
    puts("  typedef enum logic [5:0] {");
    for (int i = 0; i < COUNT(actions); i++) {
        printf("    ");
        print_name(actions[i].name);
        printf(" = 6'd%u%s\n", actions[i].value, i + 1 < COUNT(actions) ? "," : "");
    }
    puts("  } action_e;\n\n  typedef struct packed {\n    action_e action;");
    puts("    logic [5:0] variant;  // a Lane, Permute or Address constant, or a truth table");
    for (int i = 0; i < COUNT(flags); i++)
        printf("    logic %s;\n", flags[i].name);
    puts("  } decoded_t;\n");
}

static void print_row(const tw_instruction *row)
{
    printf("      32'b");
    for (int bit = 31; bit >= 0; bit--)
        putchar(row->mask >> bit & 1 ? '0' + (int)(row->match >> bit & 1) : '?');
    printf(": return {");
    for (int i = 0; i < COUNT(actions); i++)
        if (actions[i].value == row->action)
            print_name(actions[i].name);
    printf(", 6'd%d, %d'b", row->variant, COUNT(flags));
    for (int i = 0; i < COUNT(flags); i++)
        putchar(row->flags & flags[i].value ? '1' : '0');
    printf("};  // %s\n", row->mnemonic);
}

int main(void)
{
    puts("// The encodings that the core decodes. Do not edit: `make rtl-isa` writes this from\n"
         "// src/machine/instructions.c.\n"
         "package tw_isa_pkg;\n"
         "  /* verilator lint_off UNUSEDPARAM */");
    print_constants(variants, COUNT(variants), 6);
    print_constants(csrs, COUNT(csrs), 12);
    print_constants(opcodes, COUNT(opcodes), 7);
    print_constants(services, COUNT(services), 2);
    puts("  /* verilator lint_on UNUSEDPARAM */\n");
    print_types();
    puts("  // The first row that matches wins.\n"
         "  function automatic decoded_t decode(logic [31:0] word);\n"
         "    /* verilator lint_off CASEOVERLAP */\n"
         "    casez (word)");
    for (int i = 0; i < tw_instruction_count; i++)
        if (tw_is_in_rtl(&tw_instructions[i]))
            print_row(&tw_instructions[i]);
    puts("      default: return '0;\n"
         "    endcase\n"
         "    /* verilator lint_on CASEOVERLAP */\n"
         "  endfunction\n"
         "endpackage");
    return 0;
}
