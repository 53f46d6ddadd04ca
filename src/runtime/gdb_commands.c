/* What gdb's `monitor` command shows. */
#include "runtime/gdb_session.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMMAND = 128, MOST_WORDS = 8 };

static const char help[] =
    "monitor cycles             each core's cycles so far, by cause\n"
    "monitor dma                the transfers that each core has not waited for\n"
    "monitor plane N [FORMAT]   a plane of LRM, as the mesh's grid\n"
    "monitor vector N [FORMAT]  a vector register, likewise\n"
    "FORMAT is i32 (the default) or hex, or u8 or i8 with a byte from 0 to 3, as in 'u8 2'.\n"
    "A grid is of the core that stopped, or of another, as in 'monitor core 1 plane 0'.\n";

typedef struct monitor_command {
    tw_gdb *gdb;
    const char *words[MOST_WORDS + 1]; /* ends in NULL */
} monitor_command;

static void print_cycles(const tw_gdb *gdb, tw_arena *arena, FILE *out)
{
    tw_table table = {arena, .alignment = "rrrrrrr"};
    tw_table_header(&table, "core|cycles");
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        tw_table_cell(&table, "%s", tw_cause_name(cause));
    for (int core = 0; core < gdb->device->core_count; core++) {
        if (!tw_gdb_has_core(gdb, core))
            continue;
        tw_counters counters = tw_sim_counters(tw_gdb_sim(gdb), core);
        tw_table_cell(&table, "%d", core);
        tw_table_cell(&table, "%s", tw_format_count(arena, (int64_t)counters.total));
        for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
            tw_table_cell(&table, "%s", tw_format_count(arena, (int64_t)counters.cycles[cause]));
    }
    tw_table_print(&table, out);
}

static void add_queue(const tw_gdb *gdb, int core, tw_queue queue, tw_table *table)
{
    static const char *const names[] = {"TW_EXT_TO_L2", "TW_L2_TO_EXT", "TW_L2_TO_LRM",
                                        "TW_LRM_TO_L2"};
    tw_sim_transfer transfer;
    for (int i = 0; tw_sim_pending_transfer(tw_gdb_sim(gdb), core, queue, i, &transfer); i++) {
        tw_source_line line = tw_users_line(gdb->device->debug, transfer.pc, &transfer.callers);
        tw_table_cell(table, "%d", core);
        tw_table_cell(table, "%s", names[queue]);
        tw_table_cell(table, "0x%08x", transfer.source);
        tw_table_cell(table, "0x%08x", transfer.destination);
        tw_table_cell(table, "%s", tw_format_count(table->arena, (int64_t)transfer.bytes));
        tw_table_cell(table, "%s", transfer.is_moving ? "moving" : "arrived");
        if (line.file)
            tw_table_cell(table, "%s:%d", line.file, line.line);
        else
            tw_table_cell(table, "%s", line.function);
    }
}

static void print_transfers(const tw_gdb *gdb, tw_arena *arena, FILE *out)
{
    tw_table table = {arena, .alignment = "rlllrll"};
    tw_table_header(&table, "core|queue|from|to|bytes|state|started at");
    int heading_cells = table.cell_count;
    for (int core = 0; core < gdb->device->core_count; core++)
        for (tw_queue queue = 0; tw_gdb_has_core(gdb, core) && queue <= TW_LRM_TO_L2; queue++)
            add_queue(gdb, core, queue, &table);
    if (table.cell_count > heading_cells)
        tw_table_print(&table, out);
    else
        fputs("Every transfer has been waited for.\n", out);
}

/* Takes the next word if it is this one. */
static bool take_word(const char *const **words, const char *word)
{
    bool is_there = **words && strcmp(**words, word) == 0;
    *words += is_there;
    return is_there;
}

/* Likewise if it is a number below `limit`. */
static bool take_index(const char *const **words, int64_t limit, int *index)
{
    if (!**words)
        return false;
    char *end;
    long long number = strtoll(**words, &end, 10);
    if (*end || number < 0 || number >= limit)
        return false;
    *index = (int)number;
    ++*words;
    return true;
}

typedef enum cell_format { AS_I32, AS_HEX, AS_U8, AS_I8 } cell_format;

static const char *format_cell(tw_arena *arena, uint32_t word, cell_format format, int byte)
{
    if (format == AS_HEX)
        return tw_arena_printf(arena, "%08x", word);
    uint8_t part = word >> 8 * byte;
    return tw_arena_printf(arena, "%d",
                           format == AS_U8   ? part
                           : format == AS_I8 ? (int8_t)part
                                             : (int32_t)word);
}

static bool print_grid(const uint32_t *mesh, int side, const char *const *words, tw_arena *arena,
                       FILE *out)
{
    static const char *const formats[] = {"i32", "hex", "u8", "i8"};
    cell_format format = AS_I8;
    while (!take_word(&words, formats[format]) && format > AS_I32)
        format--;
    int byte = 0, width = 2; /* of the columns' numbers */
    if (format >= AS_U8)
        take_index(&words, 4, &byte);
    if (*words)
        return false;
    const char **cells = TW_NEW(arena, const char *, side *side);
    for (int pe = 0; pe < side * side; pe++) {
        cells[pe] = format_cell(arena, mesh[pe], format, byte);
        width = (int)strlen(cells[pe]) > width ? (int)strlen(cells[pe]) : width;
    }
    fputs("    ", out);
    for (int column = 0; column < side; column++)
        fprintf(out, " %*d", width, column);
    for (int pe = 0; pe < side * side; pe++) {
        if (pe % side == 0)
            fprintf(out, "\n%2d |", pe / side);
        fprintf(out, " %*s", width, cells[pe]);
    }
    fputc('\n', out);
    return true;
}

/* False if the words are no such command. */
static bool print_mesh(const tw_gdb *gdb, const char *const *words, tw_arena *arena, FILE *out)
{
    const tw_hardware *hw = &gdb->device->hardware;
    int core = gdb->stopped_core, index;
    if (take_word(&words, "core") && !take_index(&words, gdb->device->core_count, &core)) {
        fprintf(out, "The cores are 0 to %d.\n", gdb->device->core_count - 1);
        return true;
    }
    bool is_plane = take_word(&words, "plane");
    if (!is_plane && !take_word(&words, "vector"))
        return false;
    int count = is_plane ? (int)(hw->lrm_bytes / 4) : 32;
    if (!take_index(&words, count, &index)) {
        fprintf(out, "The %s are 0 to %d.\n", is_plane ? "planes" : "vector registers", count - 1);
        return true;
    }
    uint32_t size = 4 * tw_hardware_pes(hw), *mesh = tw_arena_alloc(arena, 1, size);
    tw_error err;
    if (!is_plane)
        memcpy(mesh, tw_sim_vector_register(tw_gdb_sim(gdb), core, index), size);
    else if (tw_sim_access_as(tw_gdb_sim(gdb), core, TW_LRM_BASE + index * size, mesh, size, false,
                              &err) != TW_OK)
        return false;
    return print_grid(mesh, hw->mesh_side, words, arena, out);
}

static void print_answer(const void *subject, tw_arena *arena, FILE *out)
{
    const monitor_command *command = subject;
    const char *const *words = command->words;
    const char *lone = words[0] && !words[1] ? words[0] : "";
    if (strcmp(lone, "cycles") == 0)
        print_cycles(command->gdb, arena, out);
    else if (strcmp(lone, "dma") == 0)
        print_transfers(command->gdb, arena, out);
    else if (!words[0] || strcmp(lone, "help") == 0)
        fputs(help, out);
    else if (!print_mesh(command->gdb, words, arena, out))
        fprintf(out, "That is none of these commands:\n%s", help);
}

bool tw_gdb_run_command(tw_gdb *gdb, const char *text)
{
    char line[LONGEST_COMMAND + 1] = "", *rest, *answer;
    size_t length = strlen(text) / 2;
    if (length > LONGEST_COMMAND || !tw_gdb_take_bytes(&text, line, length) || *text)
        return false;
    monitor_command command = {.gdb = gdb};
    for (int i = 0; i < MOST_WORDS; i++)
        command.words[i] = strtok_r(i ? NULL : line, " \t\r\n", &rest);
    tw_error err;
    if (tw_print_to_text(print_answer, &command, &answer, &err) != TW_OK)
        return false;
    tw_gdb_print(gdb, answer, strlen(answer));
    free(answer);
    tw_gdb_send_text(&gdb->link, "OK");
    return true;
}
