/* A job's network as C for standard RISC-V vector cores. */
#include "compile/rvv.h"

#include "base/drafts.h"
#include "job/job.h"

#include <sys/stat.h>

static tw_status draft_files(const tw_compiled *compiled, const tw_path paths[3], tw_drafts *drafts,
                             tw_error *err)
{
    const tw_bytes files[] = {compiled->header, compiled->source, compiled->weights};
    for (int i = 0; i < 3; i++) {
        const char *draft;
        TW_TRY(tw_drafts_add(drafts, paths[i].text, &draft, err));
        TW_TRY(tw_write_file(draft, files[i].data, files[i].size, err));
    }
    return TW_OK;
}

static tw_status check_network(const tw_job *job, tw_error *err)
{
    if (!job->fixed)
        return tw_fail(err, TW_ERROR_INPUT, "%s is compiled already", job->path);
    if (job->settings.compile.steady_state)
        return tw_fail(err, TW_ERROR_INPUT, "steady-state does not go with the target rvv");
    for (int i = 0; i < job->fixed->value_count; i++)
        if (job->fixed->values[i]->op == TW_FX_CUSTOM)
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "%s has custom ops, which run only on the mesh", job->path);
    return TW_OK;
}

/* Before the long work. A folder that is not there yet is made after it. */
static tw_status check_folder(const char *folder, const char *first_file, tw_error *err)
{
    struct stat info;
    if (!*folder)
        return tw_fail(err, TW_ERROR_INPUT, "the output's path is empty");
    if (stat(folder, &info) != 0)
        return TW_OK;
    if (!S_ISDIR(info.st_mode))
        return tw_fail(err, TW_ERROR_INPUT, "%s: is a file, and a folder is wanted", folder);
    return tw_check_writable(first_file, err);
}

tw_status tw_job_export_rvv(tw_job *job, const char *folder, int least_vlen, tw_error *err)
{
    const tw_path paths[] = {tw_path_join(folder, TW_RVV_HEADER),
                             tw_path_join(folder, TW_RVV_SOURCE),
                             tw_path_join(folder, TW_RVV_WEIGHTS)};
    tw_hardware hw;
    TW_TRY(tw_rvv_hardware(&job->hardware, least_vlen, &hw, err));
    TW_TRY(check_folder(folder, paths[0].text, err));
    TW_TRY(tw_job_fix(job, err));
    TW_TRY(check_network(job, err));
    if (job->hardware.lrm_bytes != hw.lrm_bytes)
        tw_warn(&job->observer, "--lrm-size has no effect: a standard core has no LRM");

    const tw_compile_options options = {.rvv_vlen = least_vlen,
                                        .byte_ports = job->settings.compile.byte_ports,
                                        .observer = &job->observer};
    tw_compiled compiled;
    if (tw_compile(job->fixed, &hw, &options, &compiled, err) != TW_OK)
        return tw_error_wrap(err, "%s", job->path);
    tw_drafts drafts = {0};
    tw_make_parents(paths[0].text);
    tw_status status = tw_drafts_finish(&drafts, draft_files(&compiled, paths, &drafts, err), err);
    tw_compiled_free(&compiled);
    return status;
}
