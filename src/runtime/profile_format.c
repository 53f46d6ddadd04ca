/* Profiles as tables for people, and as JSON. */
#include "base/table.h"
#include "base/text.h"
#include "runtime/profile.h"

enum { FORMAT_VERSION = 1, ROWS_SHOWN = 12 };

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

static void add_count(tw_table *table, uint64_t count)
{
    tw_table_cell(table, "%s", tw_format_count(table->arena, (int64_t)count));
}

static void print_table(const tw_table *table, int rows, FILE *out)
{
    fputc('\n', out);
    tw_table_print(table, out);
    if (rows > ROWS_SHOWN)
        fprintf(out, "  and %d more\n", rows - ROWS_SHOWN);
}

static void print_cycles(const char *heading, tw_profile_rows rows, uint64_t total, tw_arena *arena,
                         FILE *out)
{
    if (rows.count == 0)
        return;
    tw_table table = {.arena = arena, .alignment = "lrrrrrrr"};
    tw_table_cell(&table, "%s", heading);
    tw_table_header(&table, "cycles|share");
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        tw_table_cell(&table, "%s", tw_cause_name(cause));
    for (int i = 0; i < rows.count && i < ROWS_SHOWN; i++) {
        const tw_profile_row *row = &rows.rows[i];
        tw_table_cell(&table, "%s", row->name);
        add_count(&table, row->total);
        tw_table_cell(&table, "%.1f%%", percent(row->total, total));
        for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
            add_count(&table, row->cycles[cause]);
    }
    print_table(&table, rows.count, out);
}

static void print_summary(const tw_profile *p, tw_arena *arena, FILE *out)
{
    const tw_counters *c = &p->counters;
    tw_table table = {.arena = arena, .alignment = "lrl"};
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++) {
        tw_table_cell(&table, "%s cycles", tw_cause_name(cause));
        add_count(&table, c->cycles[cause]);
        tw_table_cell(&table, "%5.1f%% of all", percent(c->cycles[cause], c->total));
    }
    tw_table_cell(&table, "MACs");
    add_count(&table, c->events[TW_EVENT_MAC]);
    tw_table_cell(&table, "%5.1f%% MAC utilization", 100 * p->mac_utilization);
    for (size_t i = 0; i < sizeof p->ports / sizeof *p->ports; i++) {
        tw_table_cell(&table, "%s bytes", p->ports[i].title);
        add_count(&table, p->ports[i].bytes);
        tw_table_cell(&table, "%5.1f%% bandwidth utilization", 100 * p->ports[i].utilization);
    }
    uint64_t fetches = c->events[TW_EVENT_INSTRUCTION];
    tw_table_cell(&table, "fetch cache misses");
    add_count(&table, c->fetch_misses);
    tw_table_cell(&table, "%5.1f%% of %s instructions", percent(c->fetch_misses, fetches),
                  tw_format_count(arena, (int64_t)fetches));
    print_table(&table, 0, out);
}

static void print_instructions(const tw_profile *p, tw_arena *arena, FILE *out)
{
    tw_table table = {.arena = arena, .alignment = "lr"};
    tw_table_header(&table, "instruction|count");
    for (int i = 0; i < p->instructions.count && i < ROWS_SHOWN; i++) {
        tw_table_cell(&table, "%s", p->instructions.rows[i].name);
        add_count(&table, p->instructions.rows[i].total);
    }
    print_table(&table, p->instructions.count, out);
}

static void print_core(const tw_profile *p, tw_arena *arena, FILE *out)
{
    const char *entry = tw_printable(arena, p->entry);
    uint64_t total = p->counters.total;
    fprintf(out, "core %d: %s: %s cycles, %.3f us, %.0f mW (an estimate)\n", p->core, entry,
            tw_format_count(arena, (int64_t)total), p->microseconds, p->estimated_mw);
    print_summary(p, arena, out);
    print_cycles("region", p->regions, total, arena, out);
    print_cycles("function", p->functions, total, arena, out);
    print_cycles("line", p->lines, total, arena, out);
    print_instructions(p, arena, out);
}

typedef struct profile_request {
    const tw_device *device;
    tw_core_range cores;
} profile_request;

static void print_cores(const void *subject, tw_arena *arena, FILE *out)
{
    const profile_request *r = subject;
    int printed = 0;
    for (int core = r->cores.first; core < r->cores.end; core++) {
        if (!r->device->cores[core].entry)
            continue;
        if (printed++)
            fputc('\n', out);
        tw_profile profile = tw_profile_gather(r->device, core, arena);
        print_core(&profile, arena, out);
    }
    if (!printed)
        fputs("There is no profile: no kernel has run there since the last was loaded.\n", out);
    else if (!r->device->options.profile)
        fputs("\nTurn on `profile` for cycles by function and source line.\n", out);
}

json_t *tw_cycles_to_json(uint64_t total, const uint64_t cycles[TW_CAUSE_COUNT])
{
    json_t *json = json_pack("{sI}", "total", (json_int_t)total);
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        json = tw_json_merged(json,
                              json_pack("{sI}", tw_cause_name(cause), (json_int_t)cycles[cause]));
    return json;
}

static json_t *rows_to_json(tw_profile_rows rows)
{
    json_t *json = json_array();
    for (int i = 0; i < rows.count; i++) {
        const tw_profile_row *row = &rows.rows[i];
        json =
            tw_json_appended(json, json_pack("{so so}", "name", tw_json_name(row->name), "cycles",
                                             tw_cycles_to_json(row->total, row->cycles)));
    }
    return json;
}

static json_t *core_to_json(const tw_profile *p)
{
    json_t *ports = json_object(), *instructions = json_object();
    for (size_t i = 0; i < sizeof p->ports / sizeof *p->ports; i++)
        ports = tw_json_merged(ports, json_pack("{s{sI sf}}", p->ports[i].key, "bytes",
                                                (json_int_t)p->ports[i].bytes, "utilization",
                                                p->ports[i].utilization));
    for (int i = 0; i < p->instructions.count; i++) {
        const tw_profile_row *row = &p->instructions.rows[i];
        instructions =
            tw_json_merged(instructions, json_pack("{sI}", row->name, (json_int_t)row->total));
    }
    const tw_counters *c = &p->counters;
    return json_pack("{si so so sf sI sf sf so sI so so so so}", "core", p->core, "entry",
                     tw_json_name(p->entry), "cycles", tw_cycles_to_json(c->total, c->cycles),
                     "microseconds", p->microseconds, "macs", (json_int_t)c->events[TW_EVENT_MAC],
                     "mac_utilization", p->mac_utilization, "estimated_mw", p->estimated_mw,
                     "ports", ports, "fetch_misses", (json_int_t)c->fetch_misses, "regions",
                     rows_to_json(p->regions), "functions", rows_to_json(p->functions), "lines",
                     rows_to_json(p->lines), "instructions", instructions);
}

static tw_status add_cores(const profile_request *r, tw_arena *arena, json_t *list, tw_error *err)
{
    TW_GUARD(arena, err);
    for (int core = r->cores.first; core < r->cores.end; core++) {
        if (!r->device->cores[core].entry)
            continue;
        tw_profile profile = tw_profile_gather(r->device, core, arena);
        if (json_array_append_new(list, core_to_json(&profile)) != 0)
            return tw_out_of_memory(err);
    }
    return TW_OK;
}

tw_status tw_device_profile(const tw_device *device, int core, tw_format format, char **text,
                            tw_error *err)
{
    profile_request r = {.device = device};
    TW_TRY(tw_device_cores(device, core, &r.cores, err));
    if (format == TW_FORMAT_TEXT)
        return tw_print_to_text(print_cores, &r, text, err);
    tw_arena arena = {0};
    json_t *json = json_pack("{si s[]}", "version", FORMAT_VERSION, "cores");
    tw_status status = add_cores(&r, &arena, json_object_get(json, "cores"), err);
    if (status == TW_OK)
        status = tw_json_format(json, text, err);
    json_decref(json);
    tw_arena_free(&arena);
    return status;
}
