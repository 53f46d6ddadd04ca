/*
 * The table of a job's options. From it come the command's flags with their help and defaults,
 * the keys of tw_job_set and so Python's keywords, the cache keys, and what a sweep's workers get.
 */
#include "runtime/options.h"
#include "job/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_THREADS = 1024, CHANNELS = 3 };

/* Lists may be typed as Python prints them. */
static const char *skip_opening(const char *text)
{
    return text + strspn(text, " [(");
}

static bool is_closing(const char *text)
{
    return !text[strspn(text, " ])")];
}

/* Takes "1x3x224x224", "1,3,224,224" and "[1, 3, 224, 224]". */
static bool parse_dims(const char *text, tw_shape *shape)
{
    text = skip_opening(text);
    for (shape->rank = 0; shape->rank < TW_MAX_RANK && isdigit((unsigned char)*text);) {
        char *end;
        long long dim = strtoll(text, &end, 10);
        if (dim < 0 || dim > TW_MAX_ELEMENTS)
            return false;
        shape->dims[shape->rank++] = dim;
        text = end + strspn(end, " \t");
        if (is_closing(text))
            return true;
        if (!strchr("xX,", *text))
            return false;
        text += 1 + strspn(text + 1, " \t");
    }
    return false;
}

tw_status tw_pin_shape(void *pinned, const char *text, tw_arena *arena, tw_error *err)
{
    const char *equals = strrchr(text, '=');
    tw_input_shape pin = {0};
    if (!parse_dims(equals ? equals + 1 : text, &pin.shape))
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected NAME=1x3x224x224, with at most %d dimensions, not '%s'",
                       TW_MAX_RANK, text);
    if (equals)
        pin.name = tw_arena_printf(arena, "%.*s", (int)(equals - text), text);
    tw_pinned_shapes *list = pinned;
    *TW_PUSH(arena, list->shapes, list->count) = pin;
    return TW_OK;
}

static const char *scan_value(const char *text, double *value)
{
    static const char *const truths[] = {"false", "true"};
    text += strspn(text, " \t");
    for (int i = 0; i < 2; i++) {
        size_t length = strlen(truths[i]);
        *value = i;
        if (!strncasecmp(text, truths[i], length))
            return text + length + strspn(text + length, " \t");
    }
    return tw_scan_real(text, value);
}

tw_status tw_pin_value(void *pinned, const char *text, tw_arena *arena, tw_error *err)
{
    const char *equals = strrchr(text, '='), *rest = NULL;
    double *values = NULL;
    int count = 0;
    if (equals && equals > text)
        rest = scan_value(skip_opening(equals + 1), TW_PUSH(arena, values, count));
    while (rest && *rest == ',' && !is_closing(rest + 1))
        rest = scan_value(rest + 1, TW_PUSH(arena, values, count));
    if (!rest || !is_closing(rest + (*rest == ',')))
        return tw_fail(err, TW_ERROR_INPUT, "expected NAME=16000, or NAME=1,2,3, not '%s'", text);
    const char *name = tw_arena_printf(arena, "%.*s", (int)(equals - text), text);
    tw_pinned_shapes *list = pinned;
    *TW_PUSH(arena, list->shapes, list->count) =
        (tw_input_shape){name, .values = values, .value_count = count};
    return TW_OK;
}

/* One number for all channels, or one for each. */
static tw_status parse_channels(void *channels, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    double values[CHANNELS];
    const char *rest = tw_scan_real(skip_opening(text), &values[0]);
    int count = 1;
    while (rest && !is_closing(rest + (*rest == ',')) && count < CHANNELS)
        rest = tw_scan_real(rest + (*rest == ','), &values[count++]);
    if (!rest || !is_closing(rest + (*rest == ',')) || (count != 1 && count != CHANNELS))
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected one number, or three as in 0.485,0.456,0.406, not '%s'", text);
    for (int i = 0; i < CHANNELS; i++)
        ((float *)channels)[i] = (float)values[i % count];
    return TW_OK;
}

static tw_status parse_std(void *channels, const char *text, tw_arena *arena, tw_error *err)
{
    float std[CHANNELS];
    TW_TRY(parse_channels(std, text, arena, err));
    if (!(std[0] > 0 && std[1] > 0 && std[2] > 0))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not above zero", text);
    memcpy(channels, std, sizeof std);
    return TW_OK;
}

static tw_status parse_fit(void *fit, const char *text, tw_arena *arena, tw_error *err)
{
    (void)arena;
    return tw_image_fit_parse(text, fit, err);
}

static tw_status choose_percentile(void *quant, const char *text, tw_arena *arena, tw_error *err)
{
    static const tw_option number = {TW_MEMBER(tw_quant_options, percentile), .unit = TW_UNIT_REAL,
                                     .low = 50, .high = 100, .flags = TW_OPTION_ABOVE_LOW};
    TW_TRY(tw_option_set(&number, quant, text, arena, err));
    ((tw_quant_options *)quant)->method = TW_RANGE_PERCENTILE;
    return TW_OK;
}

static tw_status add_kernel(void *compile, const char *path, tw_arena *arena, tw_error *err)
{
    (void)err;
    tw_compile_options *options = compile;
    for (int i = 0; i < options->kernel_count; i++)
        if (strcmp(options->kernels[i], path) == 0)
            return TW_OK;
    *TW_PUSH(arena, options->kernels, options->kernel_count) = path;
    return TW_OK;
}

static tw_status add_state(void *states, const char *text, tw_arena *arena, tw_error *err)
{
    if (!strchr(text, '='))
        return tw_fail(err, TW_ERROR_INPUT, "expected INPUT=OUTPUT, not '%s'", text);
    tw_state_pairs *pairs = states;
    *TW_PUSH(arena, pairs->items, pairs->count) = text;
    return TW_OK;
}

static tw_status read_energies(void *table, const char *path, tw_arena *arena, tw_error *err)
{
    (void)arena;
    return tw_energy_read(path, table, err);
}

/* The topic says which commands take the option. */
#define USE(topic_, step_, member) \
    .topic = TW_TOPIC_##topic_, .step = TW_STEP_##step_, TW_MEMBER(tw_settings, member)

/* Keeps text that a device would take for `key`. */
static tw_status keep_for_device(const char *key, const char **member, const char *text,
                                 tw_arena *arena, tw_error *err)
{
    tw_device_options tried;
    TW_TRY(tw_option_set(tw_option_find(tw_device_option_table, key), &tried, text, arena, err));
    *member = tw_arena_printf(arena, "%s", text);
    return TW_OK;
}

static tw_status parse_engine(void *member, const char *text, tw_arena *arena, tw_error *err)
{
    return keep_for_device("engine", member, text, arena, err);
}

static tw_status parse_stall_seed(void *member, const char *text, tw_arena *arena, tw_error *err)
{
    return keep_for_device("rtl-stalls", member, text, arena, err);
}

static tw_status parse_gdb_port(void *member, const char *text, tw_arena *arena, tw_error *err)
{
    return keep_for_device("gdb", member, text, arena, err);
}

/* clang-format off */
const tw_option tw_job_options[] = {
    {"input-shape", "NAME=DIMS", "pins free dimensions, as in x=1x3x224x224",
     USE(SHAPES, LOAD, pinned), .parse = tw_pin_shape, .flags = TW_OPTION_REPEATS},
    {"input-value", "NAME=VALUE", "makes an input a constant, as in sr=16000",
     USE(SHAPES, LOAD, pinned), .parse = tw_pin_value, .flags = TW_OPTION_REPEATS},
    {"max-boxes", "N", "the most boxes of a class that a NonMaxSuppression keeps",
     USE(SHAPES, LOAD, pinned.most_boxes), .unit = TW_UNIT_COUNT, .low = 1, .high = INT32_MAX},
    {"tranges", "FILE", "a quantized model's ranges (MODEL.tranges)",
     USE(MODEL, LOAD, ranges_path)},
    {"state", "INPUT=OUTPUT", "keeps that output on the device, as the next frame's input",
     USE(MODEL, LOAD, states), .parse = add_state, .flags = TW_OPTION_REPEATS},

    {"mean", "R,G,B", "or one number for all channels", "0",
     USE(IMAGES, READ_IMAGES, image.mean), .parse = parse_channels},
    {"std", "R,G,B", "likewise", "1",
     USE(IMAGES, READ_IMAGES, image.std), .parse = parse_std},
    {"pixel-scale", "X", "the scale", "1/255",
     USE(IMAGES, READ_IMAGES, image.scale), .unit = TW_UNIT_REAL, .flags = TW_OPTION_ABOVE_LOW},
    {"bgr", NULL, "the model takes blue first; so then do --mean and --std",
     USE(IMAGES, READ_IMAGES, image.bgr)},
    {"fit", "HOW", "stretch, crop, letterbox, or crop:256 as torchvision does", "stretch",
     USE(IMAGES, READ_IMAGES, image.fit), .parse = parse_fit},

    {"samples", "N", "use only the first N, in order of their paths",
     USE(CALIBRATION, READ_SAMPLES, most_samples), .unit = TW_UNIT_COUNT, .low = 1},
    {"activations", "KIND", "where zero lies on their 256 levels", "asymmetric",
     USE(CALIBRATION, QUANTIZE, quant.symmetric), .choices = "asymmetric, symmetric"},
    /* It chooses its method, so the default method must be set after it. */
    {"percentile", "P", "choose the percentile method, and keep P percent of the values", "99.999",
     USE(CALIBRATION, QUANTIZE, quant), .parse = choose_percentile},
    {"range-method", "NAME", "how much of a range to cover", "least-error",
     USE(CALIBRATION, QUANTIZE, quant.method), .choices = "least-error, min-max, percentile"},
    {"weight-bits", "N", "of a weight", "8",
     USE(CALIBRATION, QUANTIZE, quant.weight_bits), .choices = "8, 4", .unit = TW_UNIT_COUNT},
    {"weight-bits-match", "REGEX", "4 bits only for the nodes of these names",
     USE(CALIBRATION, QUANTIZE, quant.weight_bits_match), .flags = TW_OPTION_OR_NONE},
    {"activation-bits", "N", "of an activation; without it, 16 where 8 ruin the result, or with --state", NULL,
     USE(CALIBRATION, QUANTIZE, quant.activation_bits), .choices = "8, 16", .unit = TW_UNIT_COUNT},
    {"activation-bits-match", "REGEX", "that many only for the nodes of these names",
     USE(CALIBRATION, QUANTIZE, quant.activation_bits_match), .flags = TW_OPTION_OR_NONE},
    {"target-snr", "DB", "repair the worst layers until every output has this signal-to-noise",
     USE(CALIBRATION, QUANTIZE, target_snr_db), .unit = TW_UNIT_DECIBELS, .high = 90,
     .flags = TW_OPTION_ABOVE_LOW},

    {"steady-state", NULL, "weights that fit stay in L2 from frame to frame",
     USE(MODES, COMPILE, compile.steady_state)},
    {"io-bits", "N", "of real inputs and outputs", "32",
     USE(PORTS, FIX, compile.byte_ports), .choices = "32, 8"},
    {"state-bits", "N", "of each real number in a state", "16",
     USE(PORTS, FIX, state_bits), .choices = "8, 16, 32", .unit = TW_UNIT_COUNT},
    {"kernel", "FILE.c", "the functions of custom ops, in C or C++",
     USE(COMPILER, COMPILE, compile), .parse = add_kernel,
     .flags = TW_OPTION_REPEATS | TW_OPTION_C_FILE | TW_OPTION_UNCACHED},
    {"before", "NAME", "a function of the kernel files that runs before the network",
     USE(NONE, COMPILE, compile.before)},
    {"after", "NAME", "a function of the kernel files that runs after the network",
     USE(NONE, COMPILE, compile.after)},
    {"keep-assembly", NULL, "write program.s",
     USE(RUN, COMPILE, compile.keep_assembly)},

    {"cycle-limit", "N", "stop the simulation, as a fault, after N cycles",
     USE(SIMULATOR, SIMULATE, cycle_limit), .unit = TW_UNIT_COUNT, .low = 1, .high = 1e15},
    {"engine", "NAME", "sim, the simulator, or rtl, the processor itself under Verilator (sim)",
     USE(RUN, ANY, engine), .parse = parse_engine},
    {"rtl-stalls", "SEED", "make the RTL's external memory stall at random",
     USE(RUN, ANY, stall_seed), .parse = parse_stall_seed},
    {"waves", "FILE", "write the RTL's signals, as FST",
     USE(RUN, ANY, waves)},
    {"gdb", "PORT", "stop at the entry point, and wait for gdb on this port of 127.0.0.1",
     USE(RUN, ANY, gdb_port), .parse = parse_gdb_port},
    {"min-snr", "DB", "what --check demands of a custom op", "25",
     USE(RUN, ANY, min_snr_db), .unit = TW_UNIT_DECIBELS},
    {"trace", NULL, "write trace.json, a timeline for Perfetto",
     USE(RUN, ANY, trace)},
    {"power-table", "FILE", "energies for the power estimate, as JSON",
     USE(POWER, ANY, energy), .parse = read_energies},

    {"threads", "N", "the most threads to use (one for each core)",
     USE(HOST, ANY, threads), .unit = TW_UNIT_COUNT, .low = 1, .high = MOST_THREADS},
    {"cache", "DIR", "keeps quantized and compiled models for reuse",
     USE(NONE, ANY, cache)},
    {0}};
/* clang-format on */

const tw_option *tw_job_option(int index)
{
    int count = sizeof tw_job_options / sizeof *tw_job_options - 1;
    return index >= 0 && index < count ? &tw_job_options[index] : NULL;
}
