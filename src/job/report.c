/* Builds report.json. A part that cannot be allocated is NULL, and json_pack passes that up. */
#include "job/report.h"

#include "base/snr.h"
#include "base/text.h"
#include "job/accuracy.h"
#include "job/custom_ops.h"
#include "job/estimates.h"
#include "machine/cost.h"
#include "report/bounds.h"
#include "report/folder.h"
#include "report/report.h"
#include "runtime/profile.h"

#include <math.h>

enum { LARGEST_COUNT = 5 };

static json_t *describe_shape(const tw_io *io)
{
    json_t *shape = json_array();
    for (int i = 0; i < io->spec.shape.rank; i++)
        shape = tw_json_appended(shape, json_integer(io->spec.shape.dims[i]));
    return shape;
}

static json_t *describe_port(const tw_job *job, const tw_io *io)
{
    json_t *port =
        json_pack("{so so}", "name", tw_json_name(io->spec.name), "shape", describe_shape(io));
    if (!job->fixed && !job->program)
        return port;
    return tw_json_merged(port, json_pack("{si sb so so}", "frac_bits", io->frac_bits, "is_integer",
                                          io->is_integer, "min", tw_json_real(io->min), "max",
                                          tw_json_real(io->max)));
}

static json_t *describe_ports(const tw_job *job, const tw_io *ports, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = tw_json_appended(list, describe_port(job, &ports[i]));
    return list;
}

/* Before there is a program, only a part of each is known. */
static json_t *describe_state(const tw_job *job, int index)
{
    if (job->program)
        return tw_state_to_json(&job->program->manifest->states[index]);
    const tw_io *in = &job->inputs[job->input_count + index];
    json_t *state = json_pack("{so so so}", "input", tw_json_name(in->spec.name), "output",
                              tw_json_name(job->outputs[job->output_count + index].spec.name),
                              "shape", describe_shape(in));
    if (!job->fixed)
        return state;
    return tw_json_merged(state,
                          json_pack("{si si}", "bits", in->state_bits, "frac_bits", in->frac_bits));
}

static json_t *describe_states(const tw_job *job)
{
    json_t *list = json_array();
    for (int i = 0; i < job->state_count; i++)
        list = tw_json_appended(list, describe_state(job, i));
    return list;
}

static int64_t count_macs(const tw_job *job)
{
    if (job->program)
        return job->network->macs;
    if (!job->fixed)
        return tw_graph_macs(job->real ? job->real : job->quantized);
    int64_t macs = 0;
    for (int i = 0; i < job->fixed->origin_count; i++)
        macs += job->fixed->origins[i].macs;
    return macs;
}

json_t *tw_describe_bound(tw_bound bound)
{
    return json_pack("{ss so so so so so so}", "resource", bound.resource, "cycles",
                     tw_json_real(ceil(bound.cycles)), "mac", tw_json_real(ceil(bound.mac)), "l2",
                     tw_json_real(ceil(bound.l2)), "external", tw_json_real(ceil(bound.external)),
                     "l2_bytes", tw_json_real(bound.l2_bytes), "external_bytes",
                     tw_json_real(bound.external_bytes));
}

static json_t *describe_layers(const tw_job *job, const tw_hardware *hw)
{
    json_t *list = json_array();
    for (int i = 0; i < job->network->layer_count; i++) {
        const tw_layer *layer = &job->network->layers[i];
        json_t *bound = json_pack("{so}", "bound", tw_describe_bound(tw_layer_bound(layer, hw)));
        list = tw_json_appended(list, tw_json_merged(tw_layer_to_json(layer), bound));
    }
    return list;
}

static json_t *describe_program(const tw_job *job, const tw_hardware *hw)
{
    const tw_manifest *manifest = job->program->manifest;
    return json_pack("{ss so sI sI sI sI so so}", "toolchain", manifest->toolchain, "modes",
                     tw_modes_to_json(manifest), "max_l2_bytes", (json_int_t)manifest->max_l2_bytes,
                     "max_lrm_bytes", (json_int_t)manifest->max_lrm_bytes, "ext_scratch_bytes",
                     (json_int_t)manifest->ext_scratch_bytes, "code_bytes",
                     (json_int_t)(job->program->code_end - job->program->code_start), "bound",
                     tw_describe_bound(tw_network_bound(job->network, hw)), "layers",
                     describe_layers(job, hw));
}

static json_t *describe_job(const tw_job *job, const tw_hardware *hw)
{
    json_t *cached = json_array();
    if (job->cached_quantization)
        cached = tw_json_appended(cached, json_string("quantize"));
    if (job->cached_program)
        cached = tw_json_appended(cached, json_string("compile"));
    json_t *report = json_pack(
        "{si si ss so ss ss ss? sI so sI so so s{sf sf} so}", "version", TW_REPORT_VERSION,
        "timing_version", TW_TIMING_VERSION, "tilewright", TW_VERSION, "model",
        tw_json_name(job->path), "model_sha256", job->sha256.text, "model_stage",
        tw_stage_name(job->loaded), "calibration", job->calibration, "calibration_samples",
        (json_int_t)job->calibration_samples, "hardware", tw_hardware_to_json(hw), "macs",
        (json_int_t)count_macs(job), "inputs", describe_ports(job, job->inputs, job->input_count),
        "outputs", describe_ports(job, job->outputs, job->output_count), "seconds", "quantize",
        job->quantize_seconds, "compile", job->compile_seconds, "cached", cached);
    report = tw_json_merged(report, tw_describe_silicon(hw));
    if (job->state_count)
        report = tw_json_merged(report, json_pack("{so}", "states", describe_states(job)));
    if (job->widened)
        report = tw_json_merged(report, json_pack("{so}", "widened", json_deep_copy(job->widened)));
    if (job->repair)
        report = tw_json_merged(report, json_pack("{so}", "repair", json_deep_copy(job->repair)));
    if (tw_custom_op_count(job) > 0)
        report = tw_json_merged(report,
                                json_pack("{so}", "custom_ops", tw_custom_ops_describe(job, NULL)));
    return job->program ? tw_json_merged(report, describe_program(job, hw)) : report;
}

json_t *tw_job_describe(const tw_job *job)
{
    return describe_job(job, &job->hardware);
}

json_t *tw_describe_cycles(const tw_counters *counters)
{
    return tw_cycles_to_json(counters->total, counters->cycles);
}

static json_t *describe_events(const tw_counters *counters)
{
    json_t *events = json_object();
    for (tw_event event = 0; event < TW_EVENT_COUNT; event++)
        events = tw_json_merged(
            events, json_pack("{sI}", tw_event_name(event), (json_int_t)counters->events[event]));
    return events;
}

json_t *tw_describe_cost(const tw_counters *counters, const json_t *planned, const tw_hardware *hw)
{
    double total = (double)counters->total;
    double bound = tw_json_number(json_object_get(planned, "bound"), "cycles");
    double busy = tw_json_number(planned, "macs") / tw_peak_macs_per_cycle(hw);
    return json_pack("{so so so so sI sI}", "cycles", tw_describe_cycles(counters), "events",
                     describe_events(counters), "over_bound", tw_json_real(total / bound),
                     "mac_utilization", tw_json_real(total ? busy / total : 0), "ext_read_bytes",
                     (json_int_t)counters->events[TW_EVENT_EXT_READ_BYTE], "ext_write_bytes",
                     (json_int_t)counters->events[TW_EVENT_EXT_WRITE_BYTE]);
}

static json_t *describe_rates(const tw_run *run)
{
    const tw_counters *counters = &run->items[0].counters;
    double seconds = (double)counters->total / (run->hardware.clock_ghz * 1e9);
    return json_pack("{so so so sI ss ss}", "latency_ms", tw_json_real(1000 * seconds), "fps",
                     tw_json_real(run->hardware.clusters / seconds), "cycles_outside_layers",
                     tw_describe_cycles(&run->regions[0]), "unchecked_cycles",
                     (json_int_t)counters->unchecked, "engine", run->engine, "simd", run->simd);
}

static json_t *add_simulation(json_t *report, const tw_run *run)
{
    const json_t *layers = json_object_get(report, "layers");
    bool made = json_object_set_new(json_object_get(report, "seconds"), "simulate",
                                    json_real(run->simulate_seconds)) == 0;
    for (size_t i = 0; made && i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        made = json_object_update_new(
                   layer, tw_describe_cost(&run->regions[i + 1], layer, &run->hardware)) == 0 &&
               json_object_set_new(layer, "limited_by",
                                   json_string(tw_cause_name(tw_main_cause(layer)))) == 0;
    }
    report =
        tw_json_merged(report, tw_describe_cost(&run->items[0].counters, report, &run->hardware));
    report = tw_json_merged(report, made ? describe_rates(run) : NULL);
    if (tw_report_power(report, &run->job->settings.energy))
        return report;
    json_decref(report);
    return NULL;
}

/* Over every sample of the run. */
static json_t *describe_error(const tw_run *run, int output, tw_stage stage, tw_stage reference)
{
    size_t count = tw_io_count(&run->job->outputs[output]);
    tw_snr snr = {0};
    for (int item = 0; item < run->item_count; item++)
        tw_run_add_errors(run, item, output, stage, reference, 0, (int64_t)count, false, &snr);
    return json_pack("{so so so}", "mse", tw_json_real(snr.noise / (double)count / run->item_count),
                     "max", tw_json_real(snr.largest), "snr_db",
                     tw_json_real(tw_snr_decibels(snr)));
}

/* One that has a single long axis is most likely a classifier's scores. */
static bool is_vector(const tw_io *io)
{
    for (int i = 0; i < io->spec.shape.rank; i++)
        if (io->spec.shape.dims[i] > 1)
            return (size_t)io->spec.shape.dims[i] == tw_io_count(io) && !io->is_integer;
    return false;
}

static json_t *describe_largest(const tw_run *run, int item, int output, tw_stage stage)
{
    size_t count = tw_io_count(&run->job->outputs[output]), kept = 0;
    struct {
        size_t index;
        double value;
    } best[LARGEST_COUNT + 1];
    for (size_t i = 0; i < count; i++) {
        double value = tw_run_value(run, item, stage, output, i);
        size_t at = kept;
        for (; at > 0 && value > best[at - 1].value; at--)
            best[at] = best[at - 1];
        best[at].index = i;
        best[at].value = value;
        kept += kept < LARGEST_COUNT;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < kept; i++)
        list = tw_json_appended(list, json_pack("{sI so}", "index", (json_int_t)best[i].index,
                                                "value", tw_json_real(best[i].value)));
    return list;
}

static json_t *describe_output(const tw_run *run, int output, tw_stage stage)
{
    json_t *errors = json_object();
    for (tw_stage other = TW_STAGE_FLOAT; other < stage && other < TW_STAGE_FIXED; other++)
        if (run->evaluated[other])
            errors = tw_json_merged(errors, json_pack("{so}", tw_stage_name(other),
                                                      describe_error(run, output, stage, other)));
    json_t *facts = json_pack("{so}", "error", errors);
    if (!is_vector(&run->job->outputs[output]))
        return facts;
    return tw_json_merged(facts,
                          json_pack("{so}", "largest", describe_largest(run, 0, output, stage)));
}

static json_t *describe_samples(const tw_run *run, tw_stage stage)
{
    json_t *list = json_array();
    for (int i = 0; i < run->item_count; i++) {
        const tw_run_item *item = &run->items[i];
        const char *file = item->sample->name;
        json_t *sample = json_pack("{so sb}", "file", file ? tw_json_name(file) : json_null(),
                                   "is_noise", item->sample->is_noise);
        if (stage == TW_STAGE_COMPILED)
            sample = tw_json_merged(sample,
                                    json_pack("{sI}", "cycles", (json_int_t)item->counters.total));
        if (run->job->output_count && is_vector(&run->job->outputs[0]))
            sample = tw_json_merged(
                sample, json_pack("{so}", "largest", describe_largest(run, i, 0, stage)));
        list = tw_json_appended(list, sample);
    }
    return list;
}

static json_t *describe_quantization(const tw_run *run)
{
    if (!run->evaluated[TW_STAGE_FLOAT] || !run->evaluated[TW_STAGE_QUANTIZED])
        return json_null();
    tw_accuracy worst = tw_run_accuracy(run, TW_STAGE_QUANTIZED, TW_STAGE_FLOAT);
    if (isnan(worst.snr_db))
        return json_null();
    return json_pack("{ss so so}", "verdict", worst.snr_db < TW_LEAST_SNR_DB ? "far" : "close",
                     "output", tw_json_name(run->job->outputs[worst.output].spec.name), "snr_db",
                     tw_json_real(worst.snr_db));
}

static json_t *describe_lowering(const tw_run *run)
{
    const tw_layer_check *check = &run->layers;
    if (!run->checked_layers)
        return json_null();
    json_t *step =
        json_pack("{ss si sI sI}", "verdict", check->first_off ? "failed" : "within rounding",
                  "layers", check->layers, "wraps", (json_int_t)check->wraps, "saturations",
                  (json_int_t)check->saturations);
    if (!check->first_off)
        return step;
    return tw_json_merged(step, json_pack("{so so}", "layer",
                                          tw_json_name(tw_layer_name(check->first_off)), "message",
                                          tw_json_name(check->failure.message)));
}

/* Each is null unless the run has judged that step. */
static json_t *describe_steps(const tw_run *run)
{
    return json_pack("{so so so}", "float_to_quantized", describe_quantization(run),
                     "quantized_to_fixed", describe_lowering(run), "fixed_to_program",
                     run->check ? json_pack("{ss}", "verdict", run->check) : json_null());
}

json_t *tw_run_describe(const tw_run *run)
{
    int stage = TW_STAGE_COMPILED;
    while (stage >= 0 && !run->evaluated[stage])
        stage--;
    if (stage < 0)
        return tw_json_merged(tw_job_describe(run->job),
                              json_pack("{so}", "steps", describe_steps(run)));
    json_t *report = stage == TW_STAGE_COMPILED
                         ? add_simulation(describe_job(run->job, &run->hardware), run)
                         : tw_job_describe(run->job);
    bool made =
        tw_custom_op_count(run->job) == 0 ||
        json_object_set_new(report, "custom_ops", tw_custom_ops_describe(run->job, run)) == 0;
    for (int i = 0; made && i < run->job->output_count; i++)
        made = json_object_update_new(json_array_get(json_object_get(report, "outputs"), i),
                                      describe_output(run, i, stage)) == 0;
    return tw_json_merged(report, made ? json_pack("{ss? so so}", "check", run->check, "steps",
                                                   describe_steps(run), "samples",
                                                   describe_samples(run, stage))
                                       : NULL);
}

tw_status tw_job_report(const tw_job *job, tw_format format, char **report, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    return tw_report_format(tw_job_describe(job), format, report, err);
}

tw_status tw_run_report(const tw_run *run, tw_format format, char **report, tw_error *err)
{
    return tw_report_format(tw_run_describe(run), format, report, err);
}
