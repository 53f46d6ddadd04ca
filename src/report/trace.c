/*
 * Each core has a track for its layers, one for its stalls and one for each DMA queue. A slice on a
 * queue's track lasts while the queue is not empty, since a large network makes millions of
 * transfers.
 */
#include "report/trace.h"

#include "base/file.h"
#include "base/shape.h"
#include "base/table.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { LAYERS, STALLS, FIRST_QUEUE, TRACK_COUNT = FIRST_QUEUE + 4 };
enum { MOST_CORES = TW_MAX_CORES * TW_MAX_CLUSTERS };
enum { STALL_OCM, STALL_EXTERNAL };

static const char *const track_names[TRACK_COUNT] = {
    [LAYERS] = "layers",
    [STALLS] = "stalls",
    [FIRST_QUEUE + TW_EXT_TO_L2] = "DMA external to L2",
    [FIRST_QUEUE + TW_L2_TO_EXT] = "DMA L2 to external",
    [FIRST_QUEUE + TW_L2_TO_LRM] = "DMA L2 to LRM",
    [FIRST_QUEUE + TW_LRM_TO_L2] = "DMA LRM to L2"};

typedef struct slice {
    uint64_t start, end;
    uint32_t value; /* a region, a kind of stall, or a number of transfers */
} slice;

typedef struct track {
    slice *slices;
    size_t count, capacity;
    /* A queue's transfers finish in order, so the n-th finish is that of the n-th issue. */
    size_t finished;
} track;

struct tw_trace {
    track tracks[MOST_CORES][TRACK_COUNT];
    _Atomic bool out_of_memory;
};

tw_trace *tw_trace_new(void)
{
    return calloc(1, sizeof(tw_trace));
}

void tw_trace_free(tw_trace *trace)
{
    for (int core = 0; trace && core < MOST_CORES; core++)
        for (int i = 0; i < TRACK_COUNT; i++)
            free(trace->tracks[core][i].slices);
    free(trace);
}

static void append(tw_trace *trace, track *t, slice s)
{
    if (t->count == t->capacity) {
        size_t capacity = 2 * t->capacity + 64;
        slice *grown = realloc(t->slices, capacity * sizeof *grown);
        if (!grown) {
            trace->out_of_memory = true;
            return;
        }
        t->slices = grown;
        t->capacity = capacity;
    }
    t->slices[t->count++] = s;
}

void tw_trace_record(void *context, const tw_sim_event *event)
{
    tw_trace *trace = context;
    track *tracks = trace->tracks[event->core], *layers = &tracks[LAYERS];
    track *queue = &tracks[FIRST_QUEUE + event->value % 4];
    uint64_t now = event->cycle;
    bool is_region = !strcmp(event->name, "region");
    if (!strcmp(event->name, "dma_issue")) {
        append(trace, queue, (slice){now, now, 1});
    } else if (!strcmp(event->name, "dma_finish") && queue->finished < queue->count) {
        queue->slices[queue->finished++].end = now;
    } else if (!strcmp(event->name, "stall_ocm")) {
        append(trace, &tracks[STALLS], (slice){now, now + event->value, STALL_OCM});
    } else if (!strcmp(event->name, "stall_external")) {
        append(trace, &tracks[STALLS], (slice){now, now + event->value, STALL_EXTERNAL});
    } else if (is_region || !strcmp(event->name, "return")) {
        if (layers->count)
            layers->slices[layers->count - 1].end = now;
        if (is_region)
            append(trace, layers, (slice){now, now, event->value});
    }
}

typedef struct timeline {
    const tw_trace *trace;
    const tw_entry *network;
    double cycles_per_microsecond;
} timeline;

static void print_string(const char *text, FILE *out)
{
    json_t *string = json_string(text);
    if (json_dumpf(string, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0)
        fputs("\"\"", out);
    json_decref(string);
}

static void print_slice(const timeline *line, int core, int index, const slice *s, FILE *out)
{
    bool is_layer = s->value >= 1 && s->value <= (uint32_t)line->network->layer_count;
    if (s->end <= s->start || (index == LAYERS && !is_layer))
        return;
    /* Viewers count whole nanoseconds. Rounding both ends alike keeps neighbours apart. */
    uint64_t start = (uint64_t)(1000 * (double)s->start / line->cycles_per_microsecond);
    uint64_t end = (uint64_t)(1000 * (double)s->end / line->cycles_per_microsecond);
    fprintf(out,
            ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f,\"name\":", core + 1,
            core * TRACK_COUNT + index + 1, (double)start / 1000, (double)(end - start) / 1000);
    if (index == LAYERS)
        print_string(line->network->layers[s->value - 1].name, out);
    else if (index == STALLS)
        print_string(s->value == STALL_OCM ? "data_ocm" : "data_external", out);
    else
        print_string("busy", out);
    fprintf(out, ",\"args\":{\"start_cycle\":%llu,\"cycles\":%llu", (unsigned long long)s->start,
            (unsigned long long)(s->end - s->start));
    if (index >= FIRST_QUEUE)
        fprintf(out, ",\"transfers\":%u", s->value);
    fputs("}}", out);
}

static void print_track(const timeline *line, int core, int index, FILE *out)
{
    const track *t = &line->trace->tracks[core][index];
    fprintf(out,
            ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
            "\"args\":{\"name\":\"%s\"}}",
            core + 1, core * TRACK_COUNT + index + 1, track_names[index]);
    for (size_t i = 0; i < t->count;) {
        slice s = t->slices[i++];
        for (; index >= FIRST_QUEUE && i < t->count && t->slices[i].start <= s.end; i++) {
            s.end = t->slices[i].end;
            s.value++;
        }
        print_slice(line, core, index, &s, out);
    }
}

static void print_timeline(const void *subject, tw_arena *arena, FILE *out)
{
    (void)arena;
    const timeline *line = subject;
    fputs("{\"version\":1,\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (int core = 0; core < MOST_CORES; core++) {
        if (core && !line->trace->tracks[core][LAYERS].count)
            continue;
        fprintf(out,
                "%s\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
                "\"args\":{\"name\":\"core %d\"}}",
                core ? "," : "", core + 1, core);
        for (int index = 0; index < TRACK_COUNT; index++)
            print_track(line, core, index, out);
    }
    fputs("\n]}\n", out);
}

tw_status tw_trace_write(const tw_trace *trace, const tw_entry *network, double clock_ghz,
                         const char *path, tw_error *err)
{
    if (trace->out_of_memory)
        return tw_out_of_memory(err);
    char *text;
    TW_TRY(tw_print_to_text(print_timeline, &(timeline){trace, network, 1000 * clock_ghz}, &text,
                            err));
    tw_status status = tw_write_file(path, text, strlen(text), err);
    free(text);
    return status;
}
