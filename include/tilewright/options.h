/* The options of jobs and of hardware, for programs that offer them to their own users. */
#ifndef TILEWRIGHT_OPTIONS_H
#define TILEWRIGHT_OPTIONS_H

#include <tilewright/status.h>

typedef struct tw_option tw_option;

/* What an option is about. A command takes all the options of the topics that concern it. */
typedef enum tw_topic {
    TW_TOPIC_NONE = 0, /* only the library takes it */
    TW_TOPIC_SHAPES = 1,
    TW_TOPIC_MODEL = 2,
    TW_TOPIC_IMAGES = 4,
    TW_TOPIC_CALIBRATION = 8,
    TW_TOPIC_PORTS = 16,
    TW_TOPIC_MODES = 32,
    TW_TOPIC_COMPILER = 64,
    TW_TOPIC_SIMULATOR = 128,
    TW_TOPIC_POWER = 256,
    TW_TOPIC_RUN = 512,
    TW_TOPIC_HOST = 1024,
    TW_TOPIC_HARDWARE = 2048,
    TW_TOPIC_SCORING = 4096
} tw_topic;

/* The options of tw_job_set, tw_hardware_configure and tw_eval_set. NULL past the end. */
TW_API const tw_option *tw_job_option(int index);
TW_API const tw_option *tw_hardware_option(int index);
TW_API const tw_option *tw_eval_option(int index);

/* As a key: "pixel-scale". */
TW_API const char *tw_option_name(const tw_option *option);
TW_API tw_topic tw_option_topic(const tw_option *option);
/* Each may be NULL. The default is as it would be typed. */
TW_API const char *tw_option_help(const tw_option *option);
TW_API const char *tw_option_default(const tw_option *option);
/* Whether each value adds to those before it, and does not replace them. */
TW_API bool tw_option_repeats(const tw_option *option);

#endif
