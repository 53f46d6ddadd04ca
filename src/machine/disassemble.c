/* Expands the operand patterns of the instruction table. */
#include "machine/disassemble.h"

#include "machine/instructions.h"

#include <stdio.h>
#include <string.h>

static const char *const registers[32] = {"zero", "ra", "sp",  "gp",  "tp", "t0", "t1", "t2",
                                          "s0",   "s1", "a0",  "a1",  "a2", "a3", "a4", "a5",
                                          "a6",   "a7", "s2",  "s3",  "s4", "s5", "s6", "s7",
                                          "s8",   "s9", "s10", "s11", "t3", "t4", "t5", "t6"};

static const char *csr_name(uint32_t number)
{
    switch (number) {
#define CSR_NAME(id, value, name) \
    case value:                   \
        return name;
        TW_CSRS(CSR_NAME)
    default:
        return NULL;
    }
}

#define APPEND(text, ...) \
    snprintf((text) + strlen(text), TW_DISASSEMBLY_BYTES - strlen(text), __VA_ARGS__)

static void append_vtype(char *text, uint32_t vtype)
{
    static const char *const groupings[] = {"m1", "m2", "m4", "m8", NULL, "mf8", "mf4", "mf2"};
    if (vtype > 0xff || vtype & 0x20 || !groupings[vtype & 7])
        APPEND(text, "%u", vtype);
    else
        APPEND(text, "e%d, %s, t%c, m%c", 8 << tw_bits(vtype, 3, 2), groupings[vtype & 7],
               vtype & 0x40 ? 'a' : 'u', vtype & 0x80 ? 'a' : 'u');
}

static void append_operand(char *text, char letter, const tw_decoded *d, uint32_t pc)
{
    static const char *const queues[] = {"ext_to_l2", "l2_to_ext", "l2_to_lrm", "lrm_to_l2"};
    uint32_t funct7 = d->word >> 25, csr = d->word >> 20;
    switch (letter) {
    case 'd':
    case 's':
    case 't':
        APPEND(text, "%s", registers[letter == 'd' ? d->rd : letter == 's' ? d->rs1 : d->rs2]);
        break;
    case 'r':
        APPEND(text, "%s", registers[d->word >> 27]);
        break;
    case 'D':
    case 'S':
    case 'T':
        APPEND(text, "v%d", letter == 'D' ? d->rd : letter == 'S' ? d->rs1 : d->rs2);
        break;
    case 'i':
    case 'k':
        APPEND(text, "%d", d->immediate);
        break;
    case 'h':
        APPEND(text, "%d", d->immediate & 31);
        break;
    case 'u':
        APPEND(text, "0x%x", d->word >> 12);
        break;
    case 'p':
        APPEND(text, "0x%x", pc + (uint32_t)d->immediate);
        break;
    case 'z':
        APPEND(text, "%d", d->rs1);
        break;
    case 'c':
        if (csr_name(csr))
            APPEND(text, "%s", csr_name(csr));
        else
            APPEND(text, "0x%x", csr);
        break;
    case 'e':
        append_vtype(text, (uint32_t)d->immediate);
        break;
    case 'm':
        APPEND(text, "%s", funct7 & 1 ? "" : ", v0.t");
        break;
    case 'n':
        APPEND(text, "%u", funct7 % 8 + 1);
        break;
    case 'g':
        APPEND(text, "%u", 1u << funct7 % 4);
        break;
    default:
        APPEND(text, "%s", queues[funct7]);
        break;
    }
}

void tw_disassemble(uint32_t word, uint32_t pc, char text[TW_DISASSEMBLY_BYTES])
{
    tw_decoded d;
    if (!tw_decode(word, &d)) {
        snprintf(text, TW_DISASSEMBLY_BYTES, ".word 0x%08x", word);
        return;
    }
    const tw_instruction *known = &tw_instructions[d.row];
    snprintf(text, TW_DISASSEMBLY_BYTES, "%s%s", known->mnemonic, *known->operands ? " " : "");
    char *fields = strchr(text, 'N');
    if (fields)
        *fields = (char)('1' + (word >> 29));
    for (const char *at = known->operands; *at; at++) {
        if (*at == '%')
            append_operand(text, *++at, &d, pc);
        else
            APPEND(text, "%c", *at);
    }
}
