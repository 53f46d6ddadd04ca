/* A stream of samples. A sample is one array for each of a model's inputs. */
#ifndef TW_DATA_SAMPLES_H
#define TW_DATA_SAMPLES_H

#include "data/image.h"

#include <stdatomic.h>

typedef struct tw_samples tw_samples;

/* Every source copies this. `inputs` must outlive the source. */
typedef struct tw_sample_format {
    const tw_input_spec *inputs;
    int input_count;
    tw_image_options image;
    atomic_bool *has_read_image; /* is set when one is read; may be NULL */
    bool are_frames;             /* so numbers in paths count by value: 9 comes before 10 */
} tw_sample_format;

/* An image, .npy or .npz file. */
typedef struct tw_sample_file {
    const char *input; /* NULL for the next input that has no file; an .npz then fills all */
    const char *path;
} tw_sample_file;

/*
 * Fills `arrays`, which have the inputs' dtypes and shapes (tw_array_fit can do it), or sets
 * `*ended`. Called only on the thread that calls tw_samples_next.
 */
typedef tw_status (*tw_sample_callback)(void *context, void *const *arrays, bool *ended,
                                        tw_error *err);

/*
 * The images, .npy and .npz files in a folder and below it, sorted by path; or one such file. Other
 * and hidden files are passed over, and `observer` is warned of the images among them. An array
 * that stacks samples along its first axis gives each. A model of several inputs needs .npz files,
 * or a subfolder named after each input.
 */
tw_status tw_samples_from_folder(const tw_sample_format *format, const char *path,
                                 const tw_observer *observer, tw_samples **out, tw_error *err);

/* One sample. Every input must get exactly one file. The paths are copied. */
tw_status tw_samples_from_files(const tw_sample_format *format, const tw_sample_file *files,
                                int file_count, tw_samples **out, tw_error *err);

/* Standard normal for real inputs, any pixel for 8-bit ones, and 0 or 1 for other integers. */
tw_status tw_samples_from_noise(const tw_sample_format *format, uint64_t seed, int64_t count,
                                tw_samples **out, tw_error *err);

/* `count` only feeds progress bars, and is 0 when it is not known. */
tw_status tw_samples_from_callback(const tw_sample_format *format, tw_sample_callback callback,
                                   void *context, int64_t count, tw_samples **out, tw_error *err);

/* Fills the caller's `arrays` with the next sample, all finite, or sets `*ended`. */
tw_status tw_samples_next(tw_samples *samples, void *const *arrays, bool *ended, tw_error *err);

/* For progress bars: 0 when not known, and it grows as stacked arrays are met. */
int64_t tw_samples_count(const tw_samples *samples);

/* The file that the latest sample's first input came from, or NULL. */
const char *tw_samples_path(const tw_samples *samples);

void tw_samples_free(tw_samples *samples);

#endif
