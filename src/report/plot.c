#include "report/plot.h"

#include "base/table.h"

#include <math.h>

enum { LEFT = 60, RIGHT = 20, TOP = 12, BOTTOM = 44, MOST_TICKS = 64 };

void tw_axis_cover(tw_plot_axis *axis, double value)
{
    if (!(value > 1e-30 && value < 1e30))
        return;
    if (axis->is_log && (axis->low == 0 || value < axis->low))
        axis->low = value;
    axis->high = fmax(axis->high, value);
}

static void add_margins(tw_plot_axis *axis)
{
    if (axis->high == 0)
        tw_axis_cover(axis, 1);
    axis->low /= 1.5;
    axis->high *= axis->is_log ? 1.5 : 1.06;
}

/* From 0 at the axis's start to 1 at its end. What lies beyond is put at the edge. */
static double place(const tw_plot_axis *axis, double value)
{
    double share =
        axis->is_log ? log(value / axis->low) / log(axis->high / axis->low) : value / axis->high;
    return fmin(fmax(share, 0), 1);
}

static double x_of(const tw_plot *plot, double x)
{
    return LEFT + place(&plot->x, x) * (plot->width - LEFT - RIGHT);
}

static double y_of(const tw_plot *plot, double y)
{
    return plot->height - BOTTOM - place(&plot->y, y) * (plot->height - TOP - BOTTOM);
}

static int choose_ticks(const tw_plot_axis *axis, double ticks[MOST_TICKS])
{
    static const double round_numbers[] = {1, 2, 5, 10};
    int count = 0;
    if (!axis->is_log) {
        double unit = pow(10, floor(log10(axis->high / 8)));
        int choice = 0;
        while (choice < 3 && unit * round_numbers[choice] < axis->high / 8)
            choice++;
        for (; count * unit * round_numbers[choice] <= axis->high; count++)
            ticks[count] = count * unit * round_numbers[choice];
        return count;
    }
    int a_decade = axis->high / axis->low < 1000 ? 3 : 1;
    for (int power = (int)floor(log10(axis->low)); power <= log10(axis->high); power++) {
        for (int i = 0; i < a_decade && count < MOST_TICKS; i++) {
            double tick = round_numbers[i] * pow(10, power);
            if (tick >= axis->low && tick <= axis->high)
                ticks[count++] = tick;
        }
    }
    return count;
}

static const char *tick_text(tw_arena *arena, double value)
{
    return value >= 1e6   ? tw_arena_printf(arena, "%gM", value / 1e6)
           : value >= 1e3 ? tw_arena_printf(arena, "%gk", value / 1e3)
                          : tw_arena_printf(arena, "%g", value);
}

void tw_plot_begin(tw_plot *plot)
{
    add_margins(&plot->x);
    add_margins(&plot->y);
    FILE *out = plot->out;
    int bottom = plot->height - BOTTOM, right = plot->width - RIGHT;
    fprintf(out,
            "<svg x='%d' y='%d' width='%d' height='%d' viewBox='0 0 %d %d' font-size='12' "
            "fill='#333'>\n",
            plot->left, plot->top, plot->width, plot->height, plot->width, plot->height);
    double ticks[MOST_TICKS];
    for (int i = choose_ticks(&plot->x, ticks); i-- > 0;)
        fprintf(out,
                "<path d='M%.1f %dV%d' stroke='#e4e4e4'/>"
                "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                x_of(plot, ticks[i]), TOP, bottom, x_of(plot, ticks[i]), bottom + 16,
                tick_text(plot->arena, ticks[i]));
    for (int i = choose_ticks(&plot->y, ticks); i-- > 0;)
        fprintf(out,
                "<path d='M%d %.1fH%d' stroke='#e4e4e4'/>"
                "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                LEFT, y_of(plot, ticks[i]), right, LEFT - 6, y_of(plot, ticks[i]) + 4,
                tick_text(plot->arena, ticks[i]));
    fprintf(out,
            "<path d='M%d %dV%dH%d' fill='none' stroke='#666'/>\n"
            "<text x='%d' y='%d' text-anchor='middle'>%s</text>\n"
            "<text transform='translate(14 %d) rotate(-90)' text-anchor='middle'>%s</text>\n",
            LEFT, TOP, bottom, right, (LEFT + right) / 2, plot->height - 8,
            tw_markup(plot->arena, plot->x.label), (TOP + bottom) / 2,
            tw_markup(plot->arena, plot->y.label));
}

void tw_plot_end(const tw_plot *plot)
{
    fputs("</svg>\n", plot->out);
}

void tw_plot_dot(const tw_plot *plot, double x, double y, double radius, const char *colour,
                 const char *title)
{
    fprintf(plot->out,
            "<circle cx='%.1f' cy='%.1f' r='%.1f' fill='%s' fill-opacity='0.75'>"
            "<title>%s</title></circle>\n",
            x_of(plot, x), y_of(plot, y), radius, colour, tw_markup(plot->arena, title));
}

void tw_plot_bar(const tw_plot *plot, double from_x, double to_x, double y, const char *colour,
                 const char *title)
{
    fprintf(plot->out,
            "<rect x='%.2f' y='%.1f' width='%.2f' height='%.1f' fill='%s' fill-opacity='0.55'>"
            "<title>%s</title></rect>\n",
            x_of(plot, from_x), y_of(plot, y), fmax(x_of(plot, to_x) - x_of(plot, from_x), 0),
            plot->height - BOTTOM - y_of(plot, y), colour, tw_markup(plot->arena, title));
}

void tw_plot_line(const tw_plot *plot, double x0, double y0, double x1, double y1,
                  const char *colour)
{
    fprintf(plot->out, "<path d='M%.1f %.1fL%.1f %.1f' stroke='%s' stroke-width='1.5'/>\n",
            x_of(plot, x0), y_of(plot, y0), x_of(plot, x1), y_of(plot, y1), colour);
}

void tw_plot_level(const tw_plot *plot, double y, const char *label)
{
    fprintf(plot->out,
            "<path d='M%d %.1fH%d' stroke='" TW_RED "' stroke-dasharray='5 4'/>"
            "<text x='%d' y='%.1f' text-anchor='end' fill='" TW_RED "'>%s</text>\n",
            LEFT, y_of(plot, y), plot->width - RIGHT, plot->width - RIGHT, y_of(plot, y) - 4,
            tw_markup(plot->arena, label));
}

void tw_plot_upright(const tw_plot *plot, double x, const char *label)
{
    fprintf(plot->out,
            "<path d='M%.1f %dV%d' stroke='" TW_RED "' stroke-dasharray='5 4'/>"
            "<text x='%.1f' y='%d' text-anchor='end' fill='" TW_RED "'>%s</text>\n",
            x_of(plot, x), TOP, plot->height - BOTTOM, x_of(plot, x) - 4, plot->height - BOTTOM - 4,
            tw_markup(plot->arena, label));
}
