/* A report for people. Each section is printed if the JSON has what it needs. */
#include "report/report.h"
#include "report/verdicts.h"

#include "base/table.h"
#include "base/text.h"
#include "machine/hardware.h"
#include "sim/sim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    BAR_WIDTH = 40,
    LONGEST_NAME = 44,
    MOST_LAYERS = 60,
    MOST_SAMPLES = 20,
    MOST_STEPS_SHOWN = 20
};

typedef struct text_page {
    const json_t *report;
    tw_arena *arena;
    FILE *out;
} text_page;

static const char *count_at(const text_page *p, const json_t *object, const char *key)
{
    return tw_format_count(p->arena, llround(tw_json_number(object, key)));
}

static const char *size_at(const text_page *p, const json_t *object, const char *key)
{
    return tw_format_size(p->arena, tw_json_number(object, key));
}

static void print_section(const text_page *p, const char *title, const tw_table *table)
{
    fprintf(p->out, "\n%s\n", title);
    tw_table_print(table, p->out);
}

#define ROW(table, label, ...) \
    (tw_table_cell(table, "%s", label), tw_table_cell(table, __VA_ARGS__))

static const char *calibration_text(const text_page *p)
{
    const char *kind = tw_json_string(p->report, "calibration");
    long long count = tw_json_integer(p->report, "calibration_samples");
    if (!strcmp(kind, "noise"))
        return "seeded noise, so accuracy figures mean nothing";
    if (!count)
        return *kind ? "the model's own" : "none yet";
    return tw_arena_printf(p->arena, "%lld sample%s, from %s%s", count, count == 1 ? "" : "s",
                           strcmp(kind, "files") ? "the " : "", kind);
}

const char *tw_modes_text(tw_arena *arena, const json_t *report, const char *none)
{
    const json_t *modes = json_object_get(report, "modes");
    const char *text = none;
    for (size_t i = 0; i < json_array_size(modes); i++) {
        const char *mode = tw_json_text(json_array_get(modes, i));
        text = i ? tw_arena_printf(arena, "%s, %s", text, mode) : mode;
    }
    return text;
}

static const char *shares_text(const text_page *p, const char *whole_key, const char *parts_key)
{
    const char *text = "", *name;
    const json_t *part;
    json_object_foreach(json_object_get(p->report, parts_key), name, part)
    {
        double percent = 100 * json_number_value(part) / tw_json_number(p->report, whole_key);
        if (percent > 0)
            text =
                tw_arena_printf(p->arena, "%s%s%s %.0f%%", text, *text ? ", " : "", name, percent);
    }
    return text;
}

static void print_job(const text_page *p)
{
    const json_t *r = p->report, *hw = json_object_get(r, "hardware");
    tw_table t = {.arena = p->arena, .alignment = "ll"};
    ROW(&t, "Model", "%s (%s)", tw_json_string(r, "model"), tw_json_string(r, "model_stage"));
    ROW(&t, "Calibration", "%s", calibration_text(p));
    const json_t *modes = json_object_get(r, "modes");
    for (size_t i = 0; i < json_array_size(modes); i++)
        ROW(&t, "Mode", "%s (not a cold run with 32-bit inputs and outputs)",
            json_string_value(json_array_get(modes, i)));
    long long cores = tw_json_integer(hw, "cores");
    ROW(&t, "Processor", "%s, %lld core%s, %lld MACs a PE", tw_json_string(hw, "product"), cores,
        cores == 1 ? "" : "s", (long long)tw_json_integer(hw, "macs_per_pe"));
    ROW(&t, "Clock", "%g GHz, assumed; the RTL synthesizes to %g GHz on %s",
        tw_json_number(hw, "clock_ghz"), tw_json_number(r, "synthesized_ghz"),
        tw_json_string(r, "process"));
    if (tw_json_integer(hw, "clusters") > 1)
        ROW(&t, "Clusters", "%lld of those, each with its own L2 and its own sample",
            (long long)tw_json_integer(hw, "clusters"));
    ROW(&t, "Memory", "%s L2, %s LRM a PE", size_at(p, hw, "ocm_size"), size_at(p, hw, "lrm_size"));
    ROW(&t, "Estimated area", "%.3g mm\u00b2 on %s: %s", tw_json_number(r, "estimated_mm2"),
        tw_json_string(r, "process"),
        shares_text(p, "estimated_mm2", "estimated_mm2_by_component"));
    tw_dram dram = {0};
    tw_error ignored;
    if (tw_dram_from_json(json_object_get(hw, "memory"), &dram, &ignored) == TW_OK &&
        tw_has_dram(&dram))
        ROW(&t, "DRAM", "%s: %g GBps for reads and writes together, %.0f ns to read", dram.name,
            tw_dram_peak(&dram), tw_dram_latency_ns(&dram, false));
    ROW(&t, tw_has_dram(&dram) ? "Ports to it" : "External bandwidth",
        "%g GBps read, %g GBps write", tw_json_number(hw, "ext_read_bw") / 1e9,
        tw_json_number(hw, "ext_write_bw") / 1e9);
    if (json_object_get(r, "toolchain")) {
        ROW(&t, "Peak use", "%s L2, %s LRM, %s external scratch", size_at(p, r, "max_l2_bytes"),
            size_at(p, r, "max_lrm_bytes"), size_at(p, r, "ext_scratch_bytes"));
        ROW(&t, "Code", "%s, from %s", size_at(p, r, "code_bytes"), tw_json_string(r, "toolchain"));
    }
    ROW(&t, "Network", "%.4g GMACs", tw_json_number(r, "macs") / 1e9);
    fputs("Job\n", p->out);
    tw_table_print(&t, p->out);
}

static const char *shape_text(const text_page *p, const json_t *dims)
{
    const char *text = json_array_size(dims) ? "" : "scalar";
    for (size_t i = 0; i < json_array_size(dims); i++)
        text = tw_arena_printf(p->arena, "%s%s%lld", text, i ? "x" : "",
                               json_integer_value(json_array_get(dims, i)));
    return text;
}

static void add_error_cell(tw_table *t, const json_t *port, const char *stage)
{
    const json_t *error = json_object_get(json_object_get(port, "error"), stage);
    if (json_is_number(json_object_get(error, "snr_db")))
        tw_table_cell(t, "%.1f dB, mse %.2g", tw_json_number(error, "snr_db"),
                      tw_json_number(error, "mse"));
    else if (json_is_number(json_object_get(error, "mse")))
        tw_table_cell(t, "mse %.2g", tw_json_number(error, "mse"));
    else
        tw_table_cell(t, "%s", error ? "not finite" : "");
}

static void add_ports(const text_page *p, tw_table *t, const char *kind, const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        tw_table_cell(t, "%s %zu", kind, i);
        tw_table_cell(t, "%s", tw_json_string(port, "name"));
        tw_table_cell(t, "%s", shape_text(p, json_object_get(port, "shape")));
        if (json_object_get(port, "frac_bits"))
            tw_table_cell(t, "FixedPoint32<%lld>", (long long)tw_json_integer(port, "frac_bits"));
        else
            tw_table_cell(t, "real");
        add_error_cell(t, port, "float");
        add_error_cell(t, port, "quantized");
    }
}

static void add_states(const text_page *p, tw_table *t, const json_t *states)
{
    for (size_t i = 0; i < json_array_size(states); i++) {
        const json_t *state = json_array_get(states, i);
        const char *memory = tw_json_string(state, "memory");
        const char *place = strcmp(memory, "l2") == 0 ? ", in L2" : ", in external memory";
        tw_table_cell(t, "state %zu", i);
        tw_table_cell(t, "%s", tw_json_string(state, "input"));
        tw_table_cell(t, "%s", shape_text(p, json_object_get(state, "shape")));
        if (json_object_get(state, "bits"))
            tw_table_cell(t, "FixedPoint%lld<%lld>%s", (long long)tw_json_integer(state, "bits"),
                          (long long)tw_json_integer(state, "frac_bits"), *memory ? place : "");
        else
            tw_table_cell(t, "real");
        add_error_cell(t, state, "float");
        add_error_cell(t, state, "quantized");
    }
}

static void print_ports(const text_page *p)
{
    const json_t *outputs = json_object_get(p->report, "outputs");
    const json_t *errors = json_object_get(json_array_get(outputs, 0), "error");
    tw_table t = {.arena = p->arena, .alignment = "llllll"};
    tw_table_header(&t, "|name|shape|type");
    tw_table_cell(&t, "%s", json_object_get(errors, "float") ? "against float" : "");
    tw_table_cell(&t, "%s", json_object_get(errors, "quantized") ? "against INT8" : "");
    add_ports(p, &t, "input", json_object_get(p->report, "inputs"));
    add_ports(p, &t, "output", outputs);
    add_states(p, &t, json_object_get(p->report, "states"));
    print_section(p, "Inputs and outputs", &t);
}

/* The end of a long name says most. */
static const char *short_name(const text_page *p, const char *name)
{
    if (strlen(name) <= LONGEST_NAME)
        return name;
    name += strlen(name) - LONGEST_NAME + 3;
    while ((*name & 0xc0) == 0x80)
        name++;
    return tw_arena_printf(p->arena, "...%s", name);
}

tw_cause tw_main_cause(const json_t *layer)
{
    const json_t *cycles = json_object_get(layer, "cycles");
    tw_cause most = 0;
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        if (tw_json_number(cycles, tw_cause_name(cause)) >
            tw_json_number(cycles, tw_cause_name(most)))
            most = cause;
    return most;
}

const char *tw_limit_text(const json_t *layer)
{
    static const char *const words[TW_CAUSE_COUNT] = {"compute", "MAC", "array", "L2", "external"};
    return words[tw_main_cause(layer)];
}

static const char *resource_text(const json_t *bound)
{
    const char *resource = tw_json_string(bound, "resource");
    return !strcmp(resource, "mac") ? "MAC" : !strcmp(resource, "l2") ? "L2" : "external";
}

static int64_t total_cycles(const json_t *owner)
{
    return tw_json_integer(json_object_get(owner, "cycles"), "total");
}

static void add_layer(const text_page *p, tw_table *t, size_t index, const json_t *layer)
{
    const json_t *cycles = json_object_get(layer, "cycles");
    tw_table_cell(t, "%zu", index);
    tw_table_cell(t, "%s", short_name(p, tw_json_string(layer, "name")));
    tw_table_cell(t, "%s", count_at(p, cycles, "total"));
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        tw_table_cell(t, "%s", count_at(p, cycles, tw_cause_name(cause)));
    tw_table_cell(t, "%.2f", 1000 * tw_json_number(layer, "estimated_mj"));
    tw_table_cell(t, "%.0f%%", 100 * tw_json_number(layer, "mac_utilization"));
    if (json_is_number(json_object_get(layer, "over_bound")))
        tw_table_cell(t, "%.1fx", tw_json_number(layer, "over_bound"));
    else
        tw_table_cell(t, "-");
    tw_table_cell(t, "%s", tw_limit_text(layer));
}

static int most_first(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

/* The cycles that a layer needs to be among the slowest MOST_LAYERS. */
static int64_t cycles_worth_a_row(const text_page *p, const json_t *layers)
{
    size_t count = json_array_size(layers);
    if (count <= MOST_LAYERS)
        return 0;
    int64_t *cycles = TW_NEW(p->arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        cycles[i] = total_cycles(json_array_get(layers, i));
    qsort(cycles, count, sizeof *cycles, most_first);
    return cycles[MOST_LAYERS - 1];
}

static void print_layers(const text_page *p)
{
    const json_t *layers = json_object_get(p->report, "layers");
    size_t count = json_array_size(layers), shown = 0;
    int64_t least = cycles_worth_a_row(p, layers);
    tw_table t = {.arena = p->arena, .alignment = "rlrrrrrrrrrl"};
    tw_table_header(
        &t, "|name|cycles|compute|mac|array|ocm|external|est. \u00b5J|MAC use|over|limited by");
    for (size_t i = 0; i < count; i++) {
        int64_t cycles = total_cycles(json_array_get(layers, i));
        if (cycles > least || (cycles == least && shown < MOST_LAYERS)) {
            add_layer(p, &t, i, json_array_get(layers, i));
            shown++;
        }
    }
    const char *title = "Layers";
    if (shown < count)
        title = tw_arena_printf(p->arena, "Layers (the slowest %zu; report.json has all %zu)",
                                shown, count);
    print_section(p, title, &t);
}

static void print_performance(const text_page *p)
{
    const json_t *r = p->report, *bound = json_object_get(r, "bound");
    double fps = tw_json_number(r, "fps");
    tw_table t = {.arena = p->arena, .alignment = "ll"};
    ROW(&t, "Latency", "%.4g ms", tw_json_number(r, "latency_ms"));
    ROW(&t, "FPS", "%.2f", fps);
    bool has_own_table = json_array_size(json_object_get(r, "picojoules_given")) > 0;
    ROW(&t, "Estimated power", "%.1f mW, %.1f FPS/W, on %s%s", tw_json_number(r, "estimated_mw"),
        tw_json_number(r, "estimated_fps_per_watt"), tw_json_string(r, "process"),
        has_own_table ? " but for the power table's events" : "");
    if (!has_own_table)
        ROW(&t, "Estimated leakage", "%.3g mW of that", tw_json_number(r, "estimated_leakage_mw"));
    ROW(&t, "Estimated energy", "%.3g mJ: %s", tw_json_number(r, "estimated_mj"),
        shares_text(p, "estimated_mj", "estimated_mj_by_component"));
    ROW(&t, "External reads", "%s, %.2f GBps", size_at(p, r, "ext_read_bytes"),
        tw_json_number(r, "ext_read_bytes") * fps / 1e9);
    ROW(&t, "External writes", "%s, %.2f GBps", size_at(p, r, "ext_write_bytes"),
        tw_json_number(r, "ext_write_bytes") * fps / 1e9);
    ROW(&t, "MAC utilisation", "%.2f%%", 100 * tw_json_number(r, "mac_utilization"));
    if (json_is_number(json_object_get(r, "over_bound")))
        ROW(&t, "Over its bound", "%.2fx the %s bound of %s cycles",
            tw_json_number(r, "over_bound"), resource_text(bound), count_at(p, bound, "cycles"));
    double total = tw_json_number(json_object_get(r, "cycles"), "total");
    const json_t *hardware = json_object_get(r, "hardware");
    if (strcmp(tw_json_string(r, "engine"), "rtl") == 0)
        ROW(&t, "Timing", "%s", "counted by the RTL");
    if (tw_json_integer(r, "unchecked_cycles"))
        ROW(&t, "Unchecked", "%.1f%% of the cycles are of instructions that the RTL lacks",
            100 * tw_json_number(r, "unchecked_cycles") / total);
    if (tw_json_integer(hardware, "cores") * tw_json_integer(hardware, "clusters") > 1)
        ROW(&t, "Sharing", "%s", "between cores it is modelled: the RTL has one core");
    print_section(p, "Performance", &t);
}

static void print_cycles(const text_page *p)
{
    const json_t *cycles = json_object_get(p->report, "cycles");
    double most = 1, total = fmax(tw_json_number(cycles, "total"), 1);
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        most = fmax(most, tw_json_number(cycles, tw_cause_name(cause)));
    tw_table t = {.arena = p->arena, .alignment = "lrrl"};
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++) {
        double count = tw_json_number(cycles, tw_cause_name(cause));
        const char *bar = "";
        for (long i = lround(BAR_WIDTH * count / most); i > 0; i--)
            bar = tw_arena_printf(p->arena, "%s\u2587", bar);
        ROW(&t, tw_cause_name(cause), "%s", count_at(p, cycles, tw_cause_name(cause)));
        tw_table_cell(&t, "%.1f%%", 100 * count / total);
        tw_table_cell(&t, "%s", bar);
    }
    print_section(p, tw_arena_printf(p->arena, "Cycles: %s", count_at(p, cycles, "total")), &t);
}

static const char *largest_text(const text_page *p, const json_t *owner)
{
    const json_t *largest = json_object_get(owner, "largest");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(largest); i++)
        text = tw_arena_printf(p->arena, "%s%s%lld (%.4g)", text, i ? ", " : "",
                               (long long)tw_json_integer(json_array_get(largest, i), "index"),
                               tw_json_number(json_array_get(largest, i), "value"));
    return text;
}

static void print_batch(const text_page *p, const json_t *samples)
{
    size_t count = json_array_size(samples);
    tw_table t = {.arena = p->arena, .alignment = "rlrl"};
    tw_table_header(&t, "|file|cycles");
    tw_table_cell(&t, "%s", *largest_text(p, json_array_get(samples, 0)) ? "largest" : "");
    for (size_t i = 0; i < count && i < MOST_SAMPLES; i++) {
        const json_t *sample = json_array_get(samples, i);
        tw_table_cell(&t, "%zu", i);
        tw_table_cell(&t, "%s", short_name(p, tw_json_string(sample, "file")));
        tw_table_cell(&t, "%s", count_at(p, sample, "cycles"));
        tw_table_cell(&t, "%s", largest_text(p, sample));
    }
    print_section(p,
                  tw_arena_printf(p->arena, "Batch of %zu%s", count,
                                  count > MOST_SAMPLES ? " (report.json lists them all)" : ""),
                  &t);
}

static const char *custom_op_text(const text_page *p, const json_t *op)
{
    if (json_is_true(json_object_get(op, "is_exact")))
        return "the same bits as its subgraph";
    if (!json_is_number(json_object_get(op, "snr_db")))
        return "no finite signal-to-noise ratio against its subgraph";
    return tw_arena_printf(p->arena, "%.1f dB against its subgraph", tw_json_number(op, "snr_db"));
}

static void print_result(const text_page *p)
{
    const json_t *outputs = json_object_get(p->report, "outputs");
    const json_t *samples = json_object_get(p->report, "samples");
    const json_t *custom_ops = json_object_get(p->report, "custom_ops");
    const char *check = tw_json_string(p->report, "check");
    tw_table t = {.arena = p->arena, .alignment = "ll"};
    if (json_array_size(samples) > 1)
        print_batch(p, samples);
    else if (json_is_true(json_object_get(json_array_get(samples, 0), "is_noise")))
        ROW(&t, "Input", "seeded noise");
    else
        for (size_t i = 0; i < json_array_size(outputs); i++)
            if (json_object_get(json_array_get(outputs, i), "largest"))
                ROW(&t, tw_arena_printf(p->arena, "Largest of output %zu", i), "%s",
                    largest_text(p, json_array_get(outputs, i)));
    for (size_t i = 0; *check && i < json_array_size(custom_ops); i++) {
        const json_t *op = json_array_get(custom_ops, i);
        ROW(&t, "Custom op", "%s: %s", tw_json_string(op, "name"), custom_op_text(p, op));
    }
    for (int step = 0; step < TW_JUDGED_STEP_COUNT; step++) {
        const char *verdict = tw_verdict_text(p->report, step, p->arena);
        if (verdict)
            ROW(&t, tw_judged_step_name(step), "%s", verdict);
    }
    if (t.cell_count)
        print_section(p, "Result", &t);
}

static const char *decibels_text(const json_t *repair, const char *key, tw_arena *arena)
{
    return json_is_number(json_object_get(repair, key))
               ? tw_arena_printf(arena, "%.1f dB", tw_json_number(repair, key))
               : "exact";
}

static void add_steps(tw_table *t, const json_t *steps)
{
    size_t count = json_array_size(steps);
    for (size_t i = 0; i < count && i < MOST_STEPS_SHOWN; i++) {
        tw_table_cell(t, "%s", tw_json_string(json_array_get(steps, i), "action"));
        tw_table_cell(t, "%s", tw_json_string(json_array_get(steps, i), "layer"));
    }
    if (count > MOST_STEPS_SHOWN) {
        tw_table_cell(t, "and %zu more", count - MOST_STEPS_SHOWN);
        tw_table_cell(t, "the JSON report lists them all");
    }
}

static void print_widened(const json_t *steps, tw_arena *arena, FILE *out)
{
    tw_table t = {.arena = arena, .alignment = "ll"};
    add_steps(&t, steps);
    fputs("\nWhere 8 bits would not do\n", out);
    tw_table_print(&t, out);
}

static void print_repair(const json_t *repair, tw_arena *arena, FILE *out)
{
    const json_t *steps = json_object_get(repair, "steps");
    size_t count = json_array_size(steps);
    bool corrects = json_is_true(json_object_get(repair, "corrected_biases"));
    int64_t before = tw_json_integer(repair, "cycles_before");
    int64_t after = tw_json_integer(repair, "cycles_after");
    tw_table t = {.arena = arena, .alignment = "ll"};
    tw_table_cell(&t, "Worst output");
    tw_table_cell(&t, "%s, %s%s, on %lld calibration samples",
                  decibels_text(repair, "after_db", arena),
                  count || corrects ? "up from " : "with no repair",
                  count || corrects ? decibels_text(repair, "before_db", arena) : "",
                  (long long)tw_json_integer(repair, "samples"));
    if (before && after) {
        tw_table_cell(&t, "Cycles");
        tw_table_cell(&t, "%s, %.2fx the %s without repairs", tw_format_count(arena, after),
                      (double)after / (double)before, tw_format_count(arena, before));
    }
    if (corrects) {
        tw_table_cell(&t, "corrected biases");
        tw_table_cell(&t, "throughout");
    }
    add_steps(&t, steps);
    fprintf(out, "\nRepairs for %g dB\n", tw_json_number(repair, "target_db"));
    tw_table_print(&t, out);
}

static void print_report(const void *report, tw_arena *arena, FILE *out)
{
    const text_page p = {report, arena, out};
    print_job(&p);
    print_ports(&p);
    if (json_object_get(report, "widened"))
        print_widened(json_object_get(report, "widened"), arena, out);
    if (json_object_get(report, "repair"))
        print_repair(json_object_get(report, "repair"), arena, out);
    if (json_object_get(report, "cycles")) {
        print_layers(&p);
        print_performance(&p);
        print_cycles(&p);
    }
    print_result(&p);
}

tw_status tw_report_format(json_t *report, tw_format format, char **text, tw_error *err)
{
    tw_status status = format == TW_FORMAT_JSON || !report
                           ? tw_json_format(report, text, err)
                           : tw_print_to_text(print_report, report, text, err);
    json_decref(report);
    return status;
}
