/* Language models come as folders, and go to the Python package, which has their tokenizers. */
#ifndef TW_CLI_LANGUAGE_H
#define TW_CLI_LANGUAGE_H

#include "cli/job.h"

#define CLI_CONTEXT_OPTION                                                  \
    {"context",                                                             \
     "N",                                                                   \
     "the most tokens in a language model's cache (2048, or all it takes)", \
     .unit = TW_UNIT_COUNT,                                                 \
     .low = 1,                                                              \
     .high = INT32_MAX}

bool cli_is_language_model(const char *path);

/* Replaces this process by the Python package's `task`, on the first operand and all the flags. */
tw_status cli_hand_over(const cli_args *args, const char *task, tw_error *err);

/* As cli_open_job, for one token of the folder's model, in fixed point. */
tw_status cli_open_token_job(const cli_args *args, const char *folder, tw_job **job, tw_error *err);

#endif
