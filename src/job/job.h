/* The inside of a job and of its samples, for the files of this folder. */
#ifndef TW_JOB_JOB_H
#define TW_JOB_JOB_H

#include <tilewright/job.h>

#include "base/digest.h"
#include "compile/compile.h"
#include "job/settings.h"
#include "runtime/kernel.h"

#define TW_RANGES_SUFFIX ".tranges"

struct tw_io {
    tw_input_spec spec; /* with the dtype of the model as loaded */
    /* From the fixed-point stage on. */
    int frac_bits;
    bool is_integer;
    double min, max;
    int state_bits;
};

/* The first of the samples that calibration saw, unless they were noise. */
enum { TW_MOST_KEPT_SAMPLES = 4 };
typedef struct tw_kept_samples {
    tw_sample *samples[TW_MOST_KEPT_SAMPLES];
    int count;
} tw_kept_samples;

struct tw_job {
    tw_observer observer;
    tw_settings settings;
    tw_hardware hardware;
    tw_arena arena;

    const char *path; /* NULL until a model is loaded */
    tw_digest sha256;
    tw_stage loaded;
    tw_io *inputs, *outputs;
    tw_input_spec *specs; /* of the inputs, as one array */
    int input_count, output_count;
    int state_count; /* their ends follow the others, in those three arrays and in the graphs */

    tw_graph *real;

    tw_graph *quantized;
    tw_bytes quantized_file; /* only when the job made it */
    tw_ranges *ranges;
    const char *calibration; /* as in the report; NULL for a float model that awaits it */
    int64_t calibration_samples;
    tw_kept_samples kept;
    json_t *widened; /* as in the report; NULL if 8 bits would do throughout */
    json_t *repair;  /* as in the report; NULL without --target-snr */

    tw_fx_graph *fixed;
    tw_bytes fixed_file;

    tw_compiled compiled; /* but for the ELF file, which `kernel` has */
    tw_kernel *kernel;
    const tw_program *program; /* in the kernel */
    const tw_entry *network;   /* in its manifest */

    double quantize_seconds, compile_seconds;
    bool cached_quantization, cached_program;
    atomic_bool has_read_image, warned_of_saturation, warned_of_accuracy;
};

struct tw_sample {
    const tw_job *job;
    tw_arena arena;
    void **arrays; /* as job->specs describes them; those of states are a run's to fill */
    bool *is_set;
    const char *name; /* of the first file that it came from, or NULL */
    bool is_noise;
};

static inline int tw_inputs_with_states(const tw_job *job)
{
    return job->input_count + job->state_count;
}

static inline int tw_outputs_with_states(const tw_job *job)
{
    return job->output_count + job->state_count;
}

/* job.c */

double tw_seconds_now(void);
const char *tw_stage_name(tw_stage stage);
tw_status tw_job_require(const tw_job *job, tw_stage stage, tw_error *err);
tw_status tw_job_require_model(const tw_job *job, tw_error *err);
/* Applies the "threads" setting to this thread's OpenMP regions, until tw_threads_restore. */
int tw_threads_limit(const tw_job *job);
void tw_threads_restore(int previous);
/* Writes one file directly, where tw_job_save may write two. */
tw_status tw_job_write(const tw_job *job, tw_artifact artifact, const char *path, tw_error *err);

/* settings.c */

/* Warns of the options that a model of the loaded stage has no use for. */
void tw_job_warn_of_stage(const tw_job *job);

/* load.c */

/* Parses and simplifies a model that the job has serialized. */
tw_status tw_job_parse_graph(const tw_bytes *file, tw_graph **out, tw_error *err);
/* Each takes over its argument on success, and the second its ELF file in any case. */
tw_status tw_job_adopt_fixed(tw_job *job, tw_fx_graph *fixed, tw_error *err);
tw_status tw_job_adopt_program(tw_job *job, tw_compiled *compiled, tw_error *err);

/* compile.c */

/* Lowers a quantized model, and gives its ports the job's formats. Free `*out` after a failure too.
 */
tw_status tw_job_lower(const tw_job *job, const tw_graph *quantized, const tw_ranges *ranges,
                       const tw_observer *observer, tw_fx_graph **out, tw_error *err);

/* A program for fixed-point models and their files, by the job's hardware and cache. */
tw_status tw_job_compile_entries(const tw_job *job, const tw_entry_graph *entries,
                                 const tw_bytes *files, int count, tw_compiled *out,
                                 bool *was_cached, tw_error *err);

/* The program for another quantized model, with the job's ranges and options, and no warnings. */
tw_status tw_job_compile_candidate(const tw_job *job, const tw_graph *quantized, tw_kernel **out,
                                   tw_error *err);

/* sample.c */

enum { TW_NOISE_SEED = 0 };
tw_sample_format tw_job_sample_format(const tw_job *job);
tw_status tw_sample_require_complete(const tw_sample *sample, tw_error *err);
tw_status tw_sample_copy(const tw_sample *sample, tw_sample **out, tw_error *err);
/* Fills `sample` from the stream, or sets `*ended`. */
tw_status tw_sample_take(tw_sample *sample, tw_samples *samples, bool *ended, tw_error *err);

#endif
