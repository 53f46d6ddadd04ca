/* Plots in SVG. Cover the data with both axes, begin, draw, end. Text is escaped here. */
#ifndef TW_REPORT_PLOT_H
#define TW_REPORT_PLOT_H

#include "base/arena.h"

#include <stdio.h>

/* From Okabe and Ito's palette, which colour-blind readers can tell apart. */
#define TW_BLUE "#0072b2"
#define TW_ORANGE "#e69f00"
#define TW_GREEN "#009e73"
#define TW_PINK "#cc79a7"
#define TW_RED "#d55e00"
#define TW_SKY "#56b4e9"
#define TW_BLACK "#000000"
#define TW_GREY "#999999"

typedef struct tw_plot_axis {
    const char *label;
    bool is_log; /* a linear axis starts at 0 */
    double low, high;
} tw_plot_axis;

/* Use under TW_GUARD(arena). */
typedef struct tw_plot {
    FILE *out;
    tw_arena *arena;
    int left, top, width, height;
    tw_plot_axis x, y;
} tw_plot;

void tw_axis_cover(tw_plot_axis *axis, double value);

void tw_plot_begin(tw_plot *plot);
void tw_plot_end(const tw_plot *plot);

/* `title` shows when the pointer rests there. */
void tw_plot_dot(const tw_plot *plot, double x, double y, double radius, const char *colour,
                 const char *title);
void tw_plot_bar(const tw_plot *plot, double from_x, double to_x, double y, const char *colour,
                 const char *title);
void tw_plot_line(const tw_plot *plot, double x0, double y0, double x1, double y1,
                  const char *colour);
/* A dashed line right across. */
void tw_plot_level(const tw_plot *plot, double y, const char *label);
/* The same from top to bottom. */
void tw_plot_upright(const tw_plot *plot, double x, const char *label);

#endif
