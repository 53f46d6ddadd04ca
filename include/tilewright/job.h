/*
 * A model's way to the processor: load, calibrate, fix, compile. Then runs of it, on samples.
 *
 * A call that takes a `tw_job *` needs the job to itself. Calls that take a `const tw_job *`, and
 * calls on different samples and runs, may overlap on any number of threads. A job must outlive its
 * samples and runs. A call that fails leaves the job at the last stage that it finished.
 */
#ifndef TILEWRIGHT_JOB_H
#define TILEWRIGHT_JOB_H

#include <tilewright/hardware.h>
#include <tilewright/options.h>

#include <stddef.h>

typedef struct tw_job tw_job;
typedef struct tw_io tw_io;         /* an input or output of the model */
typedef struct tw_sample tw_sample; /* a value for each input */
typedef struct tw_run tw_run;       /* what the stages make of a sample, or a batch of them */

typedef enum tw_stage {
    TW_STAGE_FLOAT = 0,
    TW_STAGE_QUANTIZED = 1,
    TW_STAGE_FIXED = 2,
    TW_STAGE_COMPILED = 3
} tw_stage;

typedef enum tw_artifact {
    TW_ARTIFACT_QUANTIZED = 0, /* QDQ ONNX, with its ranges beside it in PATH.tranges */
    TW_ARTIFACT_FIXED = 1,     /* integer ONNX */
    TW_ARTIFACT_SOURCE = 2,    /* C */
    TW_ARTIFACT_ASSEMBLY = 3,  /* needs the setting "keep-assembly" */
    TW_ARTIFACT_PROGRAM = 4    /* a .qo file */
} tw_artifact;

/* `observer` is copied, and may be NULL. Runs call it from their own threads. */
TW_API tw_status tw_job_new(const tw_observer *observer, tw_job **out, tw_error *err);
TW_API void tw_job_free(tw_job *job);

/*
 * `key` is a flag of `tilewright run` without its dashes, and `value` is as typed; tw_job_option
 * lists them. A setting must come before the stage that it affects.
 */
TW_API tw_status tw_job_set(tw_job *job, const char *key, const char *value, tw_error *err);

/*
 * Warns, once for each, of settings that have made no difference, such as "mean" when no image was
 * read. Call it when the job's work is done.
 */
TW_API tw_status tw_job_warn_unused(const tw_job *job, tw_error *err);

/* Reads a float, quantized, fixed-point or compiled model. Once for each job. */
TW_API tw_status tw_job_load(tw_job *job, const char *path, tw_error *err);
/* What reports and messages call the model from now on, in place of its path. */
TW_API tw_status tw_job_rename(tw_job *job, const char *name, tw_error *err);

/* Whether a file is a fixed-point or compiled model, which a job takes and tw_model_read does not.
 */
TW_API tw_status tw_job_is_lowered(const char *path, bool *is_lowered, tw_error *err);

/* Whether the job holds the model at that stage, as loaded or as made. */
TW_API bool tw_job_has(const tw_job *job, tw_stage stage);

/* The default at first. Loading a compiled model sets what it was compiled for. */
TW_API void tw_job_get_hardware(const tw_job *job, tw_hardware *hw);
/* Copies `hw`. A compiled job is not compiled again, and refuses hardware that cannot hold it. */
TW_API tw_status tw_job_set_hardware(tw_job *job, const tw_hardware *hw, tw_error *err);

/* In the model's order. NULL past the end. */
TW_API const tw_io *tw_job_input(const tw_job *job, int index);
TW_API const tw_io *tw_job_output(const tw_job *job, int index);

TW_API const char *tw_io_name(const tw_io *io);
TW_API int tw_io_rank(const tw_io *io);
TW_API const int64_t *tw_io_dims(const tw_io *io);
TW_API size_t tw_io_count(const tw_io *io);
/* Whether the model has integers or booleans there, and not real numbers. */
TW_API bool tw_io_is_integer(const tw_io *io);
/* From the fixed-point stage on, the integer n stands for n / 2^frac_bits. */
TW_API int tw_io_frac_bits(const tw_io *io);

/*
 * Calibration quantizes a float model. A quantized one keeps its scales, and only its ranges are
 * measured. A later stage has no use for it, and warns.
 */

/* Sets every input of `sample`, or else `*ended`. Called on the calibrating thread. */
typedef tw_status (*tw_sample_source)(void *context, tw_sample *sample, bool *ended, tw_error *err);

/* Images, .npy and .npz files in a folder, or one such file. */
TW_API tw_status tw_job_calibrate_folder(tw_job *job, const char *path, tw_error *err);
TW_API tw_status tw_job_calibrate_samples(tw_job *job, const tw_sample *const *samples, int count,
                                          tw_error *err);
/* `count` only feeds progress reports, and is 0 when it is not known. */
TW_API tw_status tw_job_calibrate_stream(tw_job *job, tw_sample_source source, void *context,
                                         int64_t count, tw_error *err);
TW_API tw_status tw_job_calibrate_noise(tw_job *job, int count, tw_error *err);

/* Each does the steps that remain. A float model that is not calibrated yet gets noise. */
TW_API tw_status tw_job_quantize(tw_job *job, tw_error *err);
TW_API tw_status tw_job_fix(tw_job *job, tw_error *err);
TW_API tw_status tw_job_compile(tw_job *job, tw_error *err);

/*
 * Warns if an output is under 15 dB against the float model on the first few calibration samples,
 * and says which layer is to blame. Takes the job to fixed point first, if the model allows that.
 */
TW_API tw_status tw_job_check_accuracy(tw_job *job, tw_error *err);

/* The file appears whole or not at all. */
TW_API tw_status tw_job_save(const tw_job *job, tw_artifact artifact, const char *path,
                             tw_error *err);

/*
 * Writes the network into `folder` as freestanding C for standard RISC-V vector cores whose VLEN is
 * `least_vlen` or more: network.h, network.c and weights.c. Takes the job to fixed point first.
 */
TW_API tw_status tw_job_export_rvv(tw_job *job, const char *folder, int least_vlen, tw_error *err);

/*
 * The compiler's intermediate form after one of its passes, as text for people: its layout may
 * change in any release. Takes the job to fixed point first. Free `text` with tw_free.
 */
TW_API tw_status tw_job_dump(tw_job *job, const char *pass, char **text, tw_error *err);
/* Fails, with a list of the compiler's passes, unless one has that name. */
TW_API tw_status tw_check_pass(const char *pass, tw_error *err);

/* What is known without a run. Free `report` with tw_free. */
TW_API tw_status tw_job_report(const tw_job *job, tw_format format, char **report, tw_error *err);
/* The range and number format of each tensor, for a job that has the quantized stage. */
TW_API tw_status tw_job_number_formats(const tw_job *job, tw_format format, char **table,
                                       tw_error *err);

/* Fails now if tw_run_save would refuse the folder. */
TW_API tw_status tw_job_check_folder(const tw_job *job, const char *folder, tw_error *err);

/* Samples. `input` is an input's name, and may be NULL when the model has only one. */

TW_API tw_status tw_sample_new(const tw_job *job, tw_sample **out, tw_error *err);
TW_API void tw_sample_free(tw_sample *sample);

/* Copies a row-major array of real values. `dtype` is NumPy's name for it, such as "float32". */
TW_API tw_status tw_sample_set(tw_sample *sample, const char *input, const char *dtype, int rank,
                               const int64_t *dims, const void *data, tw_error *err);
/*
 * Sets every input from images, .npy and .npz files. `inputs` may be NULL, and so may any name in
 * it: such a file goes to the next input that has none.
 */
TW_API tw_status tw_sample_load(tw_sample *sample, const char *const *inputs,
                                const char *const *paths, int count, tw_error *err);
/* Sets every input to the first sample of tw_job_calibrate_noise. */
TW_API tw_status tw_sample_noise(tw_sample *sample, tw_error *err);

/* Runs. */

/* Copies `sample`. */
TW_API tw_status tw_run_new(const tw_job *job, const tw_sample *sample, tw_run **out,
                            tw_error *err);
TW_API void tw_run_free(tw_run *run);

/*
 * A batch: each sample is an inference from a cold start. The device takes one on each cluster at a
 * time, and their simulations share the host's cores.
 */
TW_API tw_status tw_run_new_batch(const tw_job *job, const tw_sample *const *samples, int count,
                                  tw_run **out, tw_error *err);
/* A batch of every sample that tw_job_calibrate_folder would find at `path`. */
TW_API tw_status tw_run_new_folder(const tw_job *job, const char *path, tw_run **out,
                                   tw_error *err);
TW_API int tw_run_sample_count(const tw_run *run);
/* Picks the sample whose inputs and outputs are copied out below. It is 0 at first. */
TW_API tw_status tw_run_select(tw_run *run, int sample, tw_error *err);

/*
 * Computes the outputs of a stage that the job has. TW_STAGE_COMPILED is the simulator. A run that
 * has both the job's first stage and one in fixed point warns as tw_job_check_accuracy does.
 */
TW_API tw_status tw_run_evaluate(tw_run *run, tw_stage stage, tw_error *err);

/*
 * Simulates while watching for DMA races, then evaluates the fixed-point stage and compares. Then
 * does tw_run_check_layers, if the job has a quantized stage. After TW_ERROR_CHECK the run can
 * still be read, reported and saved.
 */
TW_API tw_status tw_run_check(tw_run *run, tw_error *err);

/*
 * Compares each layer of the fixed-point stage with the quantized stage's, on the layer's own
 * inputs. TW_ERROR_CHECK names the first that is off by more than its rounding. Needs no program.
 */
TW_API tw_status tw_run_check_layers(tw_run *run, tw_error *err);

/* Each copies tw_io_count elements, of a stage that has been evaluated. */
TW_API tw_status tw_run_output(const tw_run *run, tw_stage stage, int index, double *values,
                               tw_error *err);
TW_API tw_status tw_run_fixed_output(const tw_run *run, tw_stage stage, int index, int32_t *values,
                                     tw_error *err);
/* The integers that the fixed-point model and the program take. Needs no evaluation. */
TW_API tw_status tw_run_fixed_input(const tw_run *run, int index, int32_t *values, tw_error *err);

/* After simulation: the cycles of the slowest sample. */
TW_API uint64_t tw_run_cycles(const tw_run *run);

/* Gives the error against each other stage that has been evaluated. Free with tw_free. */
TW_API tw_status tw_run_report(const tw_run *run, tw_format format, char **report, tw_error *err);

/*
 * Writes the run folder of a simulated run, whole or not at all. It replaces the files of an
 * earlier run there, and touches no others.
 */
TW_API tw_status tw_run_save(const tw_run *run, const char *folder, tw_error *err);

#endif
