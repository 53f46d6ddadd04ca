#include "runtime/profile.h"

#include "machine/instructions.h"

#include <stdlib.h>
#include <string.h>

static void add_row(tw_arena *arena, tw_profile_rows *rows, const char *name,
                    const uint64_t cycles[TW_CAUSE_COUNT])
{
    tw_profile_row row = {.name = name};
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        row.total += row.cycles[cause] = cycles[cause];
    if (row.total)
        *TW_PUSH(arena, rows->rows, rows->count) = row;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const tw_profile_row *)left)->name, ((const tw_profile_row *)right)->name);
}

static int largest_first(const void *left, const void *right)
{
    const tw_profile_row *a = left, *b = right;
    return a->total != b->total ? (a->total < b->total ? 1 : -1) : by_name(a, b);
}

static void merge_and_sort(tw_profile_rows *rows)
{
    if (rows->count == 0)
        return;
    qsort(rows->rows, rows->count, sizeof *rows->rows, by_name);
    tw_profile_row *last = rows->rows;
    for (const tw_profile_row *row = last + 1; row < rows->rows + rows->count; row++) {
        if (by_name(last, row) != 0) {
            *++last = *row;
            continue;
        }
        last->total += row->total;
        for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
            last->cycles[cause] += row->cycles[cause];
    }
    rows->count = (int)(last - rows->rows) + 1;
    qsort(rows->rows, rows->count, sizeof *rows->rows, largest_first);
}

static void gather_code(const tw_device *device, tw_profile *profile, tw_arena *arena)
{
    const tw_program *program = device->program;
    const tw_pc_profile *at =
        device->options.profile ? tw_device_view(device, profile->core).pc_profile : NULL;
    for (uint32_t pc = program->code_start; at && pc < program->code_end; pc += 4, at++) {
        if (at->executions == 0)
            continue;
        tw_source_line source = tw_debug_source(device->debug, pc);
        add_row(arena, &profile->functions, source.function, at->cycles);
        /* The library's functions have no lines, and stand among the user's by name. */
        if (source.file)
            add_row(arena, &profile->lines,
                    tw_arena_printf(arena, "%s:%d", source.file, source.line), at->cycles);
        else if (!tw_program_network(program))
            add_row(arena, &profile->lines, source.function, at->cycles);
    }
}

/* A network's regions are its layers. A kernel's region n is named by the text at offset n - 1. */
static const char *region_name(const tw_program *program, uint32_t region, tw_arena *arena)
{
    if (region == 0)
        return "(elsewhere)";
    const tw_entry *network = tw_program_network(program);
    if (network && region <= (uint32_t)network->layer_count)
        return network->layers[region - 1].name;
    const tw_section *names = tw_program_section(program, ".regions");
    if (names && region <= names->size)
        return tw_arena_printf(arena, "%.*s", (int)(names->size - (region - 1)),
                               (const char *)names->data + region - 1);
    return tw_arena_printf(arena, "region %u", region);
}

static void gather_regions(const tw_device *device, tw_profile *profile, tw_arena *arena)
{
    uint32_t count = tw_device_view(device, profile->core).region_count;
    for (uint32_t region = 0; count > 1 && region < count; region++) {
        tw_counters counters = tw_device_counters(device, profile->core, (int)region);
        if (counters.total)
            add_row(arena, &profile->regions, region_name(device->program, region, arena),
                    counters.cycles);
    }
}

static void gather_instructions(const tw_device *device, tw_profile *profile, tw_arena *arena)
{
    tw_profile_rows *rows = &profile->instructions;
    const uint64_t *counts = tw_device_view(device, profile->core).instruction_counts;
    for (int i = 0; counts && i < tw_instruction_count; i++)
        if (counts[i])
            *TW_PUSH(arena, rows->rows, rows->count) =
                (tw_profile_row){tw_instructions[i].mnemonic, .total = counts[i]};
}

static void gather_rates(const tw_device *device, tw_profile *profile)
{
    const tw_hardware *hw = &device->hardware;
    const uint64_t *events = profile->counters.events;
    double cycles = profile->counters.total ? (double)profile->counters.total : 1;
    profile->microseconds = (double)profile->counters.total / hw->clock_ghz / 1000;
    profile->mac_utilization =
        (double)events[TW_EVENT_MAC] / (cycles * tw_hardware_pes(hw) * hw->macs_per_pe);
    profile->estimated_mw =
        tw_estimate_milliwatts(&device->options.energies, hw, events, profile->counters.total) +
        hw->dram.standby_mw / (hw->cores * hw->clusters);
    const struct {
        const char *key, *title;
        tw_event event;
        const tw_port *port;
    } ports[] = {{"ext_read", "external read", TW_EVENT_EXT_READ_BYTE, &hw->ext_read},
                 {"ext_write", "external write", TW_EVENT_EXT_WRITE_BYTE, &hw->ext_write},
                 {"l2_read", "L2 read", TW_EVENT_L2_READ_BYTE, &hw->ocm_read},
                 {"l2_write", "L2 write", TW_EVENT_L2_WRITE_BYTE, &hw->ocm_write}};
    for (int i = 0; i < 4; i++) {
        uint64_t bytes = events[ports[i].event];
        profile->ports[i] =
            (struct tw_profile_port){ports[i].key, ports[i].title, bytes,
                                     (double)bytes / (cycles * tw_port_rate(hw, ports[i].port))};
    }
}

tw_profile tw_profile_gather(const tw_device *device, int core, tw_arena *arena)
{
    tw_profile profile = {.core = core,
                          .entry = device->cores[core].entry,
                          .counters = tw_device_counters(device, core, TW_ALL_REGIONS)};
    gather_rates(device, &profile);
    gather_code(device, &profile, arena);
    gather_regions(device, &profile, arena);
    gather_instructions(device, &profile, arena);
    merge_and_sort(&profile.functions);
    merge_and_sort(&profile.lines);
    merge_and_sort(&profile.regions);
    merge_and_sort(&profile.instructions);
    return profile;
}
