#include "job/session.h"

#include <stdlib.h>

struct tw_session {
    const tw_job *job;
    tw_stage stage;
    tw_stream_memory memory;
    tw_run *frame; /* the latest */
    bool has_lost_state;
};

void tw_stream_memory_clear(tw_stream_memory *memory)
{
    tw_runner_close(&memory->runner);
    tw_arena_free(&memory->arena);
    *memory = (tw_stream_memory){0};
}

const tw_io *tw_job_state(const tw_job *job, int index)
{
    return index >= 0 && index < job->state_count ? &job->inputs[job->input_count + index] : NULL;
}

tw_status tw_session_new(const tw_job *job, tw_stage stage, tw_session **out, tw_error *err)
{
    TW_TRY(tw_job_require(job, stage, err));
    tw_session *session = malloc(sizeof *session);
    if (!session)
        return tw_out_of_memory(err);
    *session = (tw_session){job, .stage = stage};
    *out = session;
    return TW_OK;
}

void tw_session_free(tw_session *session)
{
    if (!session)
        return;
    tw_run_free(session->frame);
    tw_stream_memory_clear(&session->memory);
    free(session);
}

tw_status tw_session_step(tw_session *session, const tw_sample *sample, const tw_run **frame,
                          tw_error *err)
{
    if (session->has_lost_state)
        return tw_fail(err, TW_ERROR_INPUT, "an earlier step failed: reset the session");
    tw_run *run;
    TW_TRY(tw_run_new(session->job, sample, &run, err));
    tw_run_free(session->frame);
    session->frame = run;
    run->stream = &session->memory;
    session->has_lost_state = true;
    TW_TRY(tw_run_evaluate(run, session->stage, err));
    session->has_lost_state = false;
    *frame = run;
    return TW_OK;
}

/* A device that works is kept, since one with the RTL in it takes long to start. */
tw_status tw_session_reset(tw_session *session, tw_error *err)
{
    tw_runner *runner = &session->memory.runner;
    tw_status status = TW_OK;
    if (runner->device && !session->has_lost_state)
        status = tw_runner_reset(runner, err);
    else
        tw_stream_memory_clear(&session->memory);
    session->has_lost_state = status != TW_OK;
    return status;
}
