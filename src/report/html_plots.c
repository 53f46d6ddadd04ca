/* The two plots of the HTML report. */
#include "report/html.h"

#include "base/table.h"
#include "base/text.h"
#include "report/bounds.h"
#include "report/plot.h"
#include "report/report.h"

#include <math.h>

enum { WIDTH = 580, HEIGHT = 340, MB = 1 << 20 };

/* In pixels. A dot's area grows with its layer's share of the cycles. */
static const double least_radius = 2.5, radius_of_whole_run = 18;

/* The capacity is drawn only when the bars are then at least this part of the height. */
static const double least_readable_share = 0.125;

static double cycles_of(const json_t *owner)
{
    return tw_json_number(json_object_get(owner, "cycles"), "total");
}

/*
 * A layer's bytes are weighed by the memory that binds it more tightly, and counted as L2 bytes
 * that take as long. One roof then serves both memories, and the gap below it is the layer's
 * distance from its bound.
 */
static double intensity_of(const json_t *layer, double l2_rate)
{
    const json_t *bound = json_object_get(layer, "bound");
    double cycles = fmax(tw_json_number(bound, "l2"), tw_json_number(bound, "external"));
    return tw_json_number(layer, "macs") / (fmax(cycles, 1) * l2_rate);
}

void tw_html_roofline(const tw_html_run *run, tw_arena *arena, FILE *out)
{
    const json_t *layers = json_object_get(run->report, "layers");
    double peak = tw_peak_macs_per_cycle(&run->hardware);
    double rate = fmin(tw_port_rate(&run->hardware, &run->hardware.ocm_read), 1e9);
    tw_plot plot = {out,
                    arena,
                    .width = WIDTH,
                    .height = HEIGHT,
                    .x = {"MACs for each byte that must move", .is_log = true},
                    .y = {"MACs a cycle", .is_log = true}};
    tw_axis_cover(&plot.x, 2 * peak / rate);
    tw_axis_cover(&plot.x, peak / rate / 2);
    tw_axis_cover(&plot.y, peak);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        tw_axis_cover(&plot.x, intensity_of(layer, rate));
        tw_axis_cover(&plot.y, tw_json_number(layer, "macs") / cycles_of(layer));
    }
    tw_plot_begin(&plot);
    double start = fmax(plot.x.low, plot.y.low / rate);
    tw_plot_line(&plot, start, start * rate, peak / rate, peak, "#333");
    tw_plot_line(&plot, peak / rate, peak, plot.x.high, peak, "#333");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        double macs = tw_json_number(layer, "macs"), cycles = cycles_of(layer);
        if (macs > 0 && cycles > 0)
            tw_plot_dot(&plot, intensity_of(layer, rate), macs / cycles,
                        least_radius + radius_of_whole_run *
                                           sqrt(cycles / fmax(cycles_of(run->report), cycles)),
                        tw_cause_colour(tw_main_cause(layer)),
                        tw_arena_printf(arena, "%s: %s cycles", tw_json_string(layer, "name"),
                                        tw_format_count(arena, (int64_t)cycles)));
    }
    tw_plot_end(&plot);
}

void tw_html_occupancy(const tw_html_run *run, tw_arena *arena, FILE *out)
{
    const json_t *layers = json_object_get(run->report, "layers");
    double size = (double)run->hardware.ocm_bytes;
    tw_plot plot = {out,
                    arena,
                    .width = WIDTH,
                    .height = HEIGHT,
                    .x = {.label = "cycles"},
                    .y = {.label = "L2 in use (MB)"}};
    double most = tw_json_number(run->report, "max_l2_bytes");
    bool shows_size = most > least_readable_share * size;
    tw_axis_cover(&plot.x, cycles_of(run->report));
    tw_axis_cover(&plot.y, (shows_size ? size : most) / MB);
    tw_plot_begin(&plot);
    double now = 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        double bytes = tw_json_number(layer, "l2_bytes");
        tw_plot_bar(&plot, now, now + cycles_of(layer), bytes / MB, i % 2 ? TW_BLUE : TW_GREEN,
                    tw_arena_printf(arena, "%s: %s", tw_json_string(layer, "name"),
                                    tw_format_size(arena, bytes)));
        now += cycles_of(layer);
    }
    if (shows_size)
        tw_plot_level(&plot, size / MB, "L2 size");
    tw_plot_end(&plot);
}
