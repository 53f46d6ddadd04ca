/* A run, or two side by side, as one page. */
#include <tilewright/report.h>

#include "base/drafts.h"
#include "base/file.h"
#include "base/table.h"
#include "base/text.h"
#include "report/folder.h"
#include "report/html.h"
#include "report/report.h"
#include "report/verdicts.h"
#include "sim/sim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct html_page {
    tw_html_run runs[2];
    int run_count;
    tw_arena *arena;
    FILE *out;
} html_page;

static double cycles_of(const json_t *owner, const char *cause)
{
    return tw_json_number(json_object_get(owner, "cycles"), cause);
}

static void text_cell(const html_page *p, const char *text)
{
    fprintf(p->out, "<td class=text>%s</td>", tw_markup(p->arena, text));
}

static const char *count_text(const html_page *p, double count)
{
    return tw_format_count(p->arena, llround(fmin(fabs(count), 1e18)));
}

static void count_cell(const html_page *p, double count)
{
    fprintf(p->out, "<td data-value=%.0f>%s</td>", count, count_text(p, count));
}

static const char *by_sign(double x, const char *above_zero, const char *below_zero)
{
    if (x == 0)
        return "";
    return x > 0 ? above_zero : below_zero;
}

/* `less_is_better` is 1, -1, or 0 when neither way is. */
static void change_cell(const html_page *p, double from, double to, int less_is_better)
{
    double gain = (from - to) * less_is_better, change = from > 0 ? 100 * (to - from) / from : 0;
    fprintf(p->out, "<td data-value='%g' class='%s'>", change, by_sign(gain, "better", "worse"));
    fprintf(p->out, change != 0 ? "%+.1f%%</td>" : "</td>", change);
}

typedef enum style { COUNT, SIZE, REAL, PERCENT } style;

static const struct figure {
    const char *label, *key;
    bool is_cycles;
    style style;
    int less_is_better;
} figures[] = {{"Latency (ms)", "latency_ms", false, REAL, 1},
               {"FPS", "fps", false, REAL, -1},
               {"Cycles", "total", true, COUNT, 1},
               {"&emsp;compute", "compute", true, COUNT, 1},
               {"&emsp;mac", "mac", true, COUNT, 1},
               {"&emsp;data_array", "data_array", true, COUNT, 1},
               {"&emsp;data_ocm", "data_ocm", true, COUNT, 1},
               {"&emsp;data_external", "data_external", true, COUNT, 1},
               {"Cycles over the bound", "over_bound", false, REAL, 1},
               {"MACs", "macs", false, COUNT, 0},
               {"MAC utilisation", "mac_utilization", false, PERCENT, -1},
               {"Estimated power (mW)", "estimated_mw", false, REAL, 1},
               {"Estimated energy (mJ)", "estimated_mj", false, REAL, 1},
               {"Estimated area (mm&sup2;)", "estimated_mm2", false, REAL, 1},
               {"External reads", "ext_read_bytes", false, SIZE, 1},
               {"External writes", "ext_write_bytes", false, SIZE, 1},
               {"Peak L2", "max_l2_bytes", false, SIZE, 0},
               {"Peak LRM", "max_lrm_bytes", false, SIZE, 0}};

static void print_figure(const html_page *p, const struct figure *f)
{
    double values[2] = {0};
    for (int i = 0; i < p->run_count; i++)
        if (!f->is_cycles && !json_object_get(p->runs[i].report, f->key))
            return; /* an older release wrote that run */
    fprintf(p->out, "<tr><td class=text>%s</td>", f->label);
    for (int i = 0; i < p->run_count; i++) {
        const json_t *report = p->runs[i].report;
        double x = values[i] =
            f->is_cycles ? cycles_of(report, f->key) : tw_json_number(report, f->key);
        if (f->style == COUNT || (f->style == REAL && x >= 1000))
            count_cell(p, x);
        else if (f->style == SIZE)
            fprintf(p->out, "<td>%s</td>", tw_format_size(p->arena, x));
        else if (f->style == REAL)
            fprintf(p->out, "<td>%.4g</td>", x);
        else
            fprintf(p->out, "<td>%.1f%%</td>", 100 * x);
    }
    if (p->run_count == 2)
        change_cell(p, values[0], values[1], f->less_is_better);
    fputs("</tr>\n", p->out);
}

static const char *value_text(const html_page *p, const char *key, const json_t *value)
{
    double number = json_number_value(value);
    if (!strcmp(key, "memory"))
        return json_is_object(value) ? tw_markup(p->arena, tw_json_string(value, "name")) : "none";
    if (json_is_boolean(value))
        return json_is_true(value) ? "on" : "off";
    if (!json_is_number(value))
        return tw_markup(p->arena, tw_json_text(value));
    if (strstr(key, "_size"))
        return tw_format_size(p->arena, number);
    if (strstr(key, "_bw"))
        return number > 0 ? tw_arena_printf(p->arena, "%gGBps", number / 1e9) : "default";
    return tw_arena_printf(p->arena, "%g", number);
}

/* The main settings, and any others in which the runs differ. */
static void print_hardware(const html_page *p)
{
    json_t *first = json_object_get(p->runs[0].report, "hardware");
    const json_t *last = json_object_get(p->runs[p->run_count - 1].report, "hardware");
    for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *values[] = {json_object_iter_value(at), json_object_get(last, key)};
        bool differs = !json_equal(values[0], values[1]);
        if (!differs && !strstr(" product cores clusters macs_per_pe clock_ghz ocm_size lrm_size "
                                "memory ext_read_bw ext_write_bw ",
                                tw_arena_printf(p->arena, " %s ", key)))
            continue;
        fputs("<tr>", p->out);
        text_cell(p, key);
        for (int i = 0; i < p->run_count; i++)
            fprintf(p->out, differs ? "<td><b>%s</b></td>" : "<td>%s</td>",
                    value_text(p, key, values[i]));
        fputs("</tr>\n", p->out);
    }
}

/* A release's runs name no process. */
static void print_process(const html_page *p)
{
    fputs("<tr>", p->out);
    text_cell(p, "Process of the estimates");
    for (int i = 0; i < p->run_count; i++) {
        const json_t *report = p->runs[i].report;
        fputs("<td>", p->out);
        if (json_object_get(report, "process"))
            fprintf(p->out, "%s, where the RTL reaches %g GHz; clock_ghz is assumed",
                    tw_markup(p->arena, tw_json_string(report, "process")),
                    tw_json_number(report, "synthesized_ghz"));
        fputs("</td>", p->out);
    }
    fputs("</tr>\n", p->out);
}

static void print_modes(const html_page *p)
{
    fputs("<tr>", p->out);
    text_cell(p, "Modes");
    for (int i = 0; i < p->run_count; i++)
        fprintf(p->out, "<td class=modes>%s</td>",
                tw_markup(p->arena, tw_modes_text(p->arena, p->runs[i].report, "none")));
    fputs(p->run_count == 2 ? "<td></td></tr>\n" : "</tr>\n", p->out);
}

static void print_verdicts(const html_page *p)
{
    fputs("<h2>Verdicts</h2>\n<figure>", p->out);
    tw_html_header(p->out, "verdicts", p->run_count == 2 ? "<Step|<A|<B" : "<Step|<");
    for (int step = 0; step < TW_JUDGED_STEP_COUNT; step++) {
        fprintf(p->out, "<tr><td class=text>%s</td>", tw_judged_step_name(step));
        for (int i = 0; i < p->run_count; i++) {
            const char *verdict = tw_verdict_text(p->runs[i].report, step, p->arena);
            fprintf(p->out, "<td class=text>%s</td>",
                    verdict ? tw_markup(p->arena, verdict) : "not judged");
        }
        fputs("</tr>\n", p->out);
    }
    fputs("</tbody></table></figure>\n", p->out);
}

static void print_summary(const html_page *p)
{
    fputs("<h2>Summary</h2>\n<figure>", p->out);
    tw_html_header(p->out, "summary", p->run_count == 2 ? "<Result|A|B|change" : "<Result|");
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        print_figure(p, &figures[i]);
    print_modes(p);
    fputs("</tbody></table></figure>&emsp;&emsp;&emsp;\n<figure>", p->out);
    tw_html_header(p->out, "hardware", p->run_count == 2 ? "<Hardware|A|B" : "<Hardware|");
    print_hardware(p);
    print_process(p);
    fputs("</tbody></table></figure>\n", p->out);
}

static void print_change(const html_page *p, const char *name, double from, double to)
{
    fputs("<tr>", p->out);
    text_cell(p, name);
    count_cell(p, from);
    count_cell(p, to);
    fprintf(p->out, "<td data-value=%.0f>%s%s</td>", to - from, by_sign(to - from, "+", "-"),
            count_text(p, to - from));
    change_cell(p, from, to, 1);
    fputs("</tr>\n", p->out);
}

/* Layers are matched by name, in order. One that a run does not have takes it no cycles. */
static void print_differences(const html_page *p)
{
    const json_t *a = json_object_get(p->runs[0].report, "layers");
    const json_t *b = json_object_get(p->runs[1].report, "layers");
    size_t count = json_array_size(b);
    bool *matched = TW_NEW(p->arena, bool, count);
    fputs("<h2>Differences by layer</h2>\n", p->out);
    tw_html_header(p->out, "sortable differences",
                   "<layer|cycles in A|cycles in B|difference|change");
    for (size_t i = 0; i < json_array_size(a); i++) {
        const char *name = tw_json_string(json_array_get(a, i), "name");
        size_t j = 0;
        while (j < count &&
               (matched[j] || strcmp(tw_json_string(json_array_get(b, j), "name"), name) != 0))
            j++;
        if (j < count)
            matched[j] = true;
        print_change(p, name, cycles_of(json_array_get(a, i), "total"),
                     cycles_of(json_array_get(b, j), "total"));
    }
    for (size_t j = 0; j < count; j++)
        if (!matched[j])
            print_change(p, tw_json_string(json_array_get(b, j), "name"), 0,
                         cycles_of(json_array_get(b, j), "total"));
    fputs("</tbody></table>\n", p->out);
}

/* A function's text and the comment above it: back to an empty line, and on to a closing brace. */
static const char *function_text(const html_page *p, const tw_html_run *run, const json_t *layer)
{
    const char *name = tw_json_string(layer, "function");
    if (!run->source || !*name)
        return NULL;
    const char *start = strstr(run->source, tw_arena_printf(p->arena, "void %s(", name));
    const char *end = start ? strstr(start, "\n}") : NULL;
    if (!end)
        return NULL;
    while (start - run->source >= 2 && (start[-1] != '\n' || start[-2] != '\n'))
        start--;
    if (start - run->source < 2)
        start = run->source;
    return tw_arena_printf(p->arena, "%.*s", (int)(end + 2 - start), start);
}

static void print_layer(const html_page *p, int run, size_t index, const json_t *layer,
                        double longest)
{
    FILE *out = p->out;
    fprintf(out, "<tr><td data-value=%zu>%zu</td>", index, index);
    if (function_text(p, &p->runs[run], layer))
        fprintf(out, "<td class=text><a href='#code-%d-%zu'>%s</a></td>", run, index,
                tw_markup(p->arena, tw_json_string(layer, "name")));
    else
        text_cell(p, tw_json_string(layer, "name"));
    count_cell(p, cycles_of(layer, "total"));
    fputs("<td><div class=bar>", out);
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        fprintf(out, "<span style='width:%.2f%%;background:%s'></span>",
                100 * cycles_of(layer, tw_cause_name(cause)) / longest, tw_cause_colour(cause));
    fputs("</div></td>", out);
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        count_cell(p, cycles_of(layer, tw_cause_name(cause)));
    double microjoules = 1000 * tw_json_number(layer, "estimated_mj");
    fprintf(out, "<td data-value='%g'>", microjoules);
    fprintf(out, microjoules > 0 ? "%.2f</td>" : "</td>", microjoules);
    double use = 100 * tw_json_number(layer, "mac_utilization");
    double over = tw_json_number(layer, "over_bound");
    fprintf(out, "<td data-value='%g'>%.0f%%</td><td data-value='%g'>", use, use, over);
    fprintf(out, over > 0 ? "%.1f&times;</td>" : "</td>", over);
    fprintf(out, "<td>%s</td></tr>\n", tw_limit_text(layer));
}

static void print_causes(const html_page *p)
{
    for (tw_cause cause = 0; cause < TW_CAUSE_COUNT; cause++)
        tw_html_key(p->out, tw_cause_colour(cause), tw_cause_name(cause));
}

static void print_layers(const html_page *p, int run, const char *suffix)
{
    const json_t *layers = json_object_get(p->runs[run].report, "layers");
    double longest = 1;
    for (size_t i = 0; i < json_array_size(layers); i++)
        longest = fmax(longest, cycles_of(json_array_get(layers, i), "total"));
    fprintf(p->out, "<h2>Layers%s</h2>\n<p>Click a heading to sort. Cycles by cause:", suffix);
    print_causes(p);
    fputs("</p>\n", p->out);
    tw_html_header(p->out, "sortable layers",
                   "#|<layer|cycles||compute|mac|array|ocm|external|estimated \u00b5J|MAC use|"
                   "over bound|limited by");
    for (size_t i = 0; i < json_array_size(layers); i++)
        print_layer(p, run, i, json_array_get(layers, i), longest);
    fputs("</tbody></table>\n", p->out);
}

static void print_energy(const html_page *p, int run, const char *suffix)
{
    if (!json_object_get(p->runs[run].report, "estimated_mj_by_component"))
        return; /* an older release wrote that run */
    fprintf(p->out, "<h2>Estimated energy%s</h2>\n", suffix);
    tw_html_energy(p->runs[run].report, p->arena, p->out);
}

static void print_plots(const html_page *p, int run, const char *suffix)
{
    fprintf(p->out, "<h2>Roofline and L2%s</h2>\n<figure class=roofline>", suffix);
    tw_html_roofline(&p->runs[run], p->arena, p->out);
    fputs(
        "<figcaption>A dot for each layer with MACs, larger for more cycles. External bytes count "
        "as the L2 bytes that take as long. Above the roof, earlier layers fetched the weights. "
        "The colour is the cause of most of its cycles:",
        p->out);
    print_causes(p);
    fputs("</figcaption></figure>\n<figure class=occupancy>", p->out);
    tw_html_occupancy(&p->runs[run], p->arena, p->out);
    fputs("<figcaption>The L2 that is set aside while each layer runs, prefetched weights "
          "included.</figcaption></figure>\n",
          p->out);
}

static void print_code(const html_page *p, int run, const char *suffix)
{
    const json_t *layers = json_object_get(p->runs[run].report, "layers");
    fprintf(p->out, "<h2>Generated C%s</h2>\n", suffix);
    if (!p->runs[run].source)
        fputs("<p>The run folder has no program.c.</p>\n", p->out);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *text = function_text(p, &p->runs[run], layer);
        if (text)
            fprintf(p->out,
                    "<details id='code-%d-%zu'><summary>%zu %s</summary><pre>%s</pre></details>\n",
                    run, i, i, tw_markup(p->arena, tw_json_string(layer, "name")),
                    tw_markup(p->arena, text));
    }
}

static void print_page(const void *subject, tw_arena *arena, FILE *out)
{
    html_page p = *(const html_page *)subject;
    p.arena = arena;
    p.out = out;
    tw_html_begin(basename(tw_json_string(p.runs[0].report, "model")), arena, out);
    for (int i = 0; i < p.run_count; i++) {
        const json_t *report = p.runs[i].report;
        fprintf(out, "<p>%s<b>%s</b>: %s, by tilewright %s and %s.%s</p>\n",
                p.run_count == 1 ? ""
                : i              ? "B is "
                                 : "A is ",
                tw_markup(arena, p.runs[i].folder),
                tw_markup(arena, tw_json_string(report, "model")),
                tw_markup(arena, tw_json_string(report, "tilewright")),
                tw_markup(arena, tw_json_string(report, "toolchain")),
                tw_check_failed(report) ? " <b>Its check failed.</b>" : "");
    }
    print_summary(&p);
    print_verdicts(&p);
    if (p.run_count == 2)
        print_differences(&p);
    void (*const sections[])(const html_page *, int, const char *) = {print_plots, print_layers,
                                                                      print_energy, print_code};
    for (size_t section = 0; section < sizeof sections / sizeof *sections; section++)
        for (int i = 0; i < p.run_count; i++)
            sections[section](&p, i, p.run_count == 1 ? "" : i ? " of B" : " of A");
    tw_html_end(out);
}

static tw_status read_run(tw_html_run *run, tw_error *err)
{
    tw_path path = tw_path_join(run->folder, TW_REPORT_FILE);
    if (access(path.text, F_OK) != 0)
        return tw_fail(err, TW_ERROR_INPUT, "%s is not a run folder: it has no " TW_REPORT_FILE,
                       run->folder);
    TW_TRY(tw_json_read(path.text, &run->report, err));
    if (tw_json_integer(run->report, "version") > TW_REPORT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s is from a newer tilewright", path.text);
    if (!json_is_array(json_object_get(run->report, "layers")) ||
        !json_is_object(json_object_get(run->report, "cycles")))
        return tw_fail(err, TW_ERROR_INPUT, "%s is not the report of a run", path.text);
    run->hardware = tw_hardware_default();
    if (tw_hardware_from_json(json_object_get(run->report, "hardware"), &run->hardware, err) !=
        TW_OK)
        return tw_error_wrap(err, "%s", path.text);

    tw_bytes source = {0};
    path = tw_path_join(run->folder, "program.c");
    if (access(path.text, F_OK) == 0)
        TW_TRY(tw_read_file(path.text, INT32_MAX, &source, err));
    run->source = (char *)source.data;
    return TW_OK;
}

tw_status tw_report_html(const char *run, const char *other, char **html, tw_error *err)
{
    html_page p = {.runs = {{.folder = run}, {.folder = other}}, .run_count = other ? 2 : 1};
    tw_status status = TW_OK;
    for (int i = 0; i < p.run_count && status == TW_OK; i++)
        status = read_run(&p.runs[i], err);
    if (status == TW_OK)
        status = tw_print_to_text(print_page, &p, html, err);
    for (int i = 0; i < p.run_count; i++) {
        json_decref(p.runs[i].report);
        free(p.runs[i].source);
    }
    return status;
}
