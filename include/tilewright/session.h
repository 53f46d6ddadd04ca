/*
 * A stream of frames through a model with state, which the job's setting "state" declares. A
 * session needs one thread at a time, and its job must outlive it. Sessions share nothing.
 */
#ifndef TILEWRIGHT_SESSION_H
#define TILEWRIGHT_SESSION_H

#include <tilewright/job.h>

typedef struct tw_session tw_session;

/* The input of each state, which tw_job_input leaves out. NULL past the end. */
TW_API const tw_io *tw_job_state(const tw_job *job, int index);

/* For a stage that the job has. At TW_STAGE_COMPILED the session has a device of its own. */
TW_API tw_status tw_session_new(const tw_job *job, tw_stage stage, tw_session **out, tw_error *err);
TW_API void tw_session_free(tw_session *session);

/*
 * Runs the next frame. `*frame` is a run of that one sample, with the session's stage evaluated,
 * and lasts until the next call on the session. A step that fails while it computes leaves no
 * usable state, and further ones are refused until a reset.
 */
TW_API tw_status tw_session_step(tw_session *session, const tw_sample *sample, const tw_run **frame,
                                 tw_error *err);

/* Sets every state to zero, as it is in a new session. */
TW_API tw_status tw_session_reset(tw_session *session, tw_error *err);

#endif
