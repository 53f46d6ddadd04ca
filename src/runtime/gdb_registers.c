/*
 * The registers as gdb numbers them, in the order of the target description. The packets for all
 * registers end at the PC, and gdb asks for the large ones singly.
 */
#include "runtime/gdb_session.h"

#include "machine/instructions.h"

#include <string.h>

#define CSR_ROW(id, number, name) {name, number},
static const struct csr_row {
    const char *name;
    uint32_t number;
} csrs[] = {TW_CSRS(CSR_ROW)};

enum { RA = 1, SP = 2, PC = 32, FIRST_VECTOR, FIRST_CSR = FIRST_VECTOR + 32 };
enum { CSR_COUNT = sizeof csrs / sizeof *csrs };

static void describe_vectors(int pes, FILE *out)
{
    static const struct {
        const char *field, *type;
        int in_word;
    } views[] = {{"i32", "int32", 1}, {"i16", "int16", 2}, {"i8", "int8", 4}, {"u8", "uint8", 4}};
    enum { VIEWS = sizeof views / sizeof *views };
    fputs("<feature name='org.gnu.gdb.riscv.vector'>\n", out);
    for (int i = 0; i < VIEWS; i++)
        fprintf(out, "<vector id='all_%s' type='%s' count='%d'/>\n", views[i].field, views[i].type,
                views[i].in_word * pes);
    fputs("<union id='mesh'>\n", out);
    for (int i = 0; i < VIEWS; i++)
        fprintf(out, "<field name='%s' type='all_%s'/>\n", views[i].field, views[i].field);
    fputs("</union>\n", out);
    for (int i = 0; i < 32; i++)
        fprintf(out, "<reg name='v%d' bitsize='%d' type='mesh' group='vector'/>\n", i, 32 * pes);
    fputs("</feature>\n", out);
}

void tw_gdb_describe_target(const void *hardware, tw_arena *arena, FILE *out)
{
    fputs("<?xml version='1.0'?>\n<!DOCTYPE target SYSTEM 'gdb-target.dtd'>\n"
          "<target version='1.0'>\n<architecture>riscv:rv32</architecture>\n<osabi>none</osabi>\n"
          "<feature name='org.gnu.gdb.riscv.cpu'>\n",
          out);
    for (int i = 0; i < PC; i++)
        fprintf(out, "<reg name='x%d' bitsize='32' type='%s'/>\n", i,
                i == RA   ? "code_ptr"
                : i == SP ? "data_ptr"
                          : "int");
    fputs("<reg name='pc' bitsize='32' type='code_ptr'/>\n</feature>\n", out);
    describe_vectors(tw_hardware_pes(hardware), out);
    fputs("<feature name='org.gnu.gdb.riscv.csr'>\n", out);
    for (int i = 0; i < CSR_COUNT; i++) {
        char *name = tw_arena_printf(arena, "%s", csrs[i].name), *dot = strchr(name, '.');
        if (dot)
            *dot = '_'; /* which gdb would take for a member */
        fprintf(out, "<reg name='%s' bitsize='32' type='uint32' save-restore='no'/>\n", name);
    }
    fputs("</feature>\n</target>\n", out);
}

static bool is_vector(uint32_t number)
{
    return number >= FIRST_VECTOR && number < FIRST_CSR;
}

static size_t size_of(const tw_gdb *gdb, uint32_t number)
{
    return sizeof(uint32_t) * (is_vector(number) ? tw_hardware_pes(&gdb->device->hardware) : 1);
}

static uint8_t *vector_of(const tw_gdb *gdb, uint32_t number)
{
    return tw_sim_vector_register(tw_gdb_sim(gdb), gdb->selected_core, (int)number - FIRST_VECTOR);
}

static uint32_t word_of(const tw_gdb *gdb, uint32_t number)
{
    tw_sim *sim = tw_gdb_sim(gdb);
    if (number < PC)
        return tw_sim_registers(sim, gdb->selected_core)[number];
    return number == PC ? tw_sim_pc(sim, gdb->selected_core)
                        : tw_sim_csr(sim, gdb->selected_core, csrs[number - FIRST_CSR].number);
}

bool tw_gdb_read_registers(tw_gdb *gdb, const char *text)
{
    if (*text)
        return false;
    uint32_t words[PC + 1];
    for (int number = 0; number <= PC; number++)
        words[number] = word_of(gdb, number);
    tw_gdb_send_hex(&gdb->link, "", words, sizeof words);
    return true;
}

bool tw_gdb_write_registers(tw_gdb *gdb, const char *text)
{
    uint32_t words[PC + 1];
    if (!tw_gdb_take_bytes(&text, words, sizeof words) || *text || words[PC] != word_of(gdb, PC))
        return false;
    for (int number = 0; number < PC; number++)
        tw_sim_set_register(tw_gdb_sim(gdb), gdb->selected_core, number, words[number]);
    tw_gdb_send_text(&gdb->link, "OK");
    return true;
}

bool tw_gdb_read_register(tw_gdb *gdb, const char *text)
{
    uint32_t number;
    if (!tw_gdb_take_number(&text, &number) || *text || number >= FIRST_CSR + CSR_COUNT)
        return false;
    if (is_vector(number))
        tw_gdb_send_hex(&gdb->link, "", vector_of(gdb, number), size_of(gdb, number));
    else
        tw_gdb_send_hex(&gdb->link, "", &(uint32_t){word_of(gdb, number)}, sizeof(uint32_t));
    return true;
}

/* The PC and the CSRs take only the values that they have: an instruction may be under way. */
bool tw_gdb_write_register(tw_gdb *gdb, const char *text)
{
    uint32_t number, words[TW_GDB_PACKET_BYTES / 2 / sizeof(uint32_t)];
    if (!tw_gdb_take_number(&text, &number) || number >= FIRST_CSR + CSR_COUNT ||
        !tw_gdb_take(&text, "=") || !tw_gdb_take_bytes(&text, words, size_of(gdb, number)) || *text)
        return false;
    if (is_vector(number))
        memcpy(vector_of(gdb, number), words, size_of(gdb, number));
    else if (number < PC)
        tw_sim_set_register(tw_gdb_sim(gdb), gdb->selected_core, (int)number, words[0]);
    else if (words[0] != word_of(gdb, number))
        return false;
    tw_gdb_send_text(&gdb->link, "OK");
    return true;
}
