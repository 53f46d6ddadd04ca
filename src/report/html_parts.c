/* What the pages of runs and of sweeps share. Their only script sorts tables, and holds no data. */
#include "report/html.h"

#include "base/quantity.h"
#include "base/text.h"
#include "report/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char head[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body { font: 14px/1.45 system-ui, sans-serif; color: #222; background: white;\n"
    "       max-width: 1200px; margin: 2em auto; padding: 0 1em }\n"
    "h1, td.text { overflow-wrap: anywhere } .layers td.text, .components td.text { min-width: "
    "24em }\n"
    "h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: 3px 9px; text-align: right; border-bottom: 1px solid #eee }\n"
    ".text { text-align: left }\n"
    "thead th { position: sticky; top: 0; background: #f3f3f3 }\n"
    "th button { all: unset; cursor: pointer }\n"
    "th button:focus-visible { outline: auto }\n"
    "th[aria-sort=ascending]::after { content: ' \\25b2' }\n"
    "th[aria-sort=descending]::after { content: ' \\25bc' }\n"
    ".bar { display: flex; width: 150px; height: 11px }\n"
    ".key { display: inline-block; width: 10px; height: 10px; margin: 0 4px 0 10px }\n"
    ".better { color: #00704f } .worse { color: #b3400a }\n"
    "figure { display: inline-block; vertical-align: top; margin: 0; max-width: 590px }\n"
    "figcaption { color: #555; padding: 0 20px } svg { max-width: 100%; height: auto }\n"
    "pre { background: #f6f6f6; padding: 1em; overflow: auto; font-size: 12px }\n"
    "summary { cursor: pointer } a { color: " TW_BLUE " }\n"
    "</style>\n";

static const char script[] =
    "<script>\n"
    "for (const header of document.querySelectorAll('.sortable th:has(button)'))\n"
    "  header.onclick = () => {\n"
    "    const body = header.closest('table').tBodies[0];\n"
    "    const sign = header.ariaSort == 'descending' ? 1 : -1;\n"
    "    const compare = (a, b) => 'value' in a.dataset ? a.dataset.value - b.dataset.value\n"
    "      : a.textContent.localeCompare(b.textContent, 'en', {numeric: true});\n"
    "    const column = header.cellIndex;\n"
    "    body.append(...[...body.rows].sort((a, b) =>\n"
    "      sign * compare(a.cells[column], b.cells[column])));\n"
    "    for (const other of header.parentNode.cells) other.ariaSort = null;\n"
    "    header.ariaSort = sign > 0 ? 'ascending' : 'descending';\n"
    "  };\n"
    "for (const link of document.querySelectorAll('td a'))\n"
    "  link.onclick = () => { document.getElementById(link.hash.slice(1)).open = true; };\n"
    "</script>\n</html>\n";

void tw_html_begin(const char *title, tw_arena *arena, FILE *out)
{
    title = tw_markup(arena, title);
    fprintf(out, "%s<title>%s: tilewright report</title>\n<h1>%s</h1>\n", head, title, title);
}

void tw_html_end(FILE *out)
{
    fputs(script, out);
}

void tw_html_header(FILE *out, const char *classes, const char *names)
{
    fprintf(out, "<table class='%s'><thead><tr>", classes);
    for (const char *end = names; *end; names = end + 1) {
        end = strchrnul(names, '|');
        bool is_text = *names == '<', sorts = strstr(classes, "sortable") && end > names;
        fprintf(out, "<th%s>%s%.*s%s</th>", is_text ? " class=text" : "", sorts ? "<button>" : "",
                (int)(end - names - is_text), names + is_text, sorts ? "</button>" : "");
    }
    fputs("</tr></thead><tbody>\n", out);
}

void tw_html_key(FILE *out, const char *colour, const char *name)
{
    fprintf(out, "<span class=key style='background:%s'></span>%s", colour, name);
}

/* What a cell such as "19,236", "4.5%" or "1.5MB" sorts by. */
static double value_of(const char *cell, tw_arena *arena)
{
    char *digits = tw_arena_printf(arena, "%s", cell), *end = digits;
    for (; *cell; cell++)
        if (*cell != ',')
            *end++ = *cell;
    *end = 0;
    double value;
    tw_error ignored;
    if (!strchr(digits, 'B') || tw_quantity_parse(digits, TW_UNIT_SIZE, &value, &ignored) != TW_OK)
        return strtod(digits, NULL);
    return value;
}

void tw_html_table(const tw_table *table, const char *classes, FILE *out)
{
    int columns = (int)strlen(table->alignment);
    const char *names = "";
    for (int i = 0; i < columns; i++)
        names = tw_arena_printf(table->arena, "%s%s%s%s", names, i ? "|" : "",
                                table->alignment[i] == 'l' ? "<" : "", table->cells[i]);
    tw_html_header(out, classes, names);
    for (int i = columns; i < table->cell_count; i++) {
        fputs(i % columns ? "" : "<tr>", out);
        if (table->alignment[i % columns] == 'l')
            fputs("<td class=text>", out);
        else
            fprintf(out, "<td data-value='%.15g'>", value_of(table->cells[i], table->arena));
        fprintf(out, "%s</td>%s", tw_markup(table->arena, table->cells[i]),
                (i + 1) % columns ? "" : "</tr>\n");
    }
    fputs("</tbody></table>\n", out);
}

const char *tw_cause_colour(tw_cause cause)
{
    static const char *const colours[TW_CAUSE_COUNT] = {TW_ORANGE, TW_BLUE, TW_GREEN, TW_PINK,
                                                        TW_RED};
    return colours[cause];
}

static const struct energy_component {
    const char *name, *colour;
} components[] = {{"cores", TW_BLACK},  {"alus", TW_ORANGE}, {"macs", TW_BLUE},
                  {"links", TW_GREEN},  {"lrm", TW_SKY},     {"l2", TW_PINK},
                  {"external", TW_RED}, {"idle", TW_GREY}};
enum { COMPONENT_COUNT = sizeof components / sizeof *components };

static double sum_of(const tw_html_part *part)
{
    double sum = 0;
    for (int i = 0; i < COMPONENT_COUNT; i++)
        sum += tw_json_number(part->components, components[i].name);
    return sum;
}

static void amount_cell(double amount, FILE *out)
{
    fprintf(out, amount < 100 ? "<td data-value='%g'>%.3g</td>" : "<td data-value='%g'>%.0f</td>",
            amount, amount);
}

void tw_html_components(const tw_html_part *parts, size_t count, const char *kind, const char *unit,
                        double scale, tw_arena *arena, FILE *out)
{
    const char *names = tw_arena_printf(arena, "<%s|%s|", kind, unit);
    fputs("<p>By component:", out);
    for (int i = 0; i < COMPONENT_COUNT; i++) {
        tw_html_key(out, components[i].colour, components[i].name);
        names = tw_arena_printf(arena, "%s|%s", names, components[i].name);
    }
    fputs("</p>\n", out);
    double most = 0;
    for (size_t i = 0; i < count; i++)
        most = fmax(most, sum_of(&parts[i]));
    tw_html_header(out, "sortable components", names);
    for (const tw_html_part *part = parts; part < parts + count; part++) {
        fprintf(out, "<tr><td class=text>%s</td>", tw_markup(arena, part->name));
        amount_cell(scale * sum_of(part), out);
        fputs("<td><div class=bar>", out);
        for (int i = 0; most > 0 && i < COMPONENT_COUNT; i++)
            fprintf(out, "<span style='width:%.2f%%;background:%s'></span>",
                    100 * tw_json_number(part->components, components[i].name) / most,
                    components[i].colour);
        fputs("</div></td>", out);
        for (int i = 0; i < COMPONENT_COUNT; i++)
            amount_cell(scale * tw_json_number(part->components, components[i].name), out);
        fputs("</tr>\n", out);
    }
    fputs("</tbody></table>\n", out);
}

void tw_html_energy(const json_t *report, tw_arena *arena, FILE *out)
{
    static const char key[] = "estimated_mj_by_component";
    const json_t *layers = json_object_get(report, "layers");
    tw_html_part *parts = TW_NEW(arena, tw_html_part, json_array_size(layers) + 1);
    parts[0] = (tw_html_part){"(the whole run)", json_object_get(report, key)};
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        parts[i + 1] = (tw_html_part){tw_json_string(layer, "name"), json_object_get(layer, key)};
    }
    tw_html_components(parts, json_array_size(layers) + 1, "layer", "\u00b5J", 1000, arena, out);
}
