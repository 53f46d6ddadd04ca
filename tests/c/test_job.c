/* The public API from end to end, so that the sanitizers see it. Python tests judge its figures. */
#include "testing.h"

#include "base/drafts.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/tilewright.h>

#define DIGITS "examples/digits/"
#define OK(call) assert_ok(call, &err)
#define REFUSED(call, text) assert_refused(call, &err, text)

static char folder[] = "/tmp/tilewright-test-XXXXXX";
static tw_error err;

static int make_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_has_then_free(char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in:\n%s", part, text);
    tw_free(text);
}

static tw_job *calibrated_job(void)
{
    tw_job *job;
    OK(tw_job_new(NULL, &job, &err));
    OK(tw_job_set(job, "cache", tw_path_join(folder, "cache").text, &err));
    OK(tw_job_set(job, "trace", "true", &err));
    OK(tw_job_load(job, DIGITS "digits.onnx", &err));
    OK(tw_job_calibrate_folder(job, DIGITS "samples", &err));
    return job;
}

static void a_batch_is_run_saved_and_shown(void **state)
{
    (void)state;
    tw_path saved = tw_path_join(folder, "run");
    for (int round = 0; round < 2; round++) {
        tw_job *job = calibrated_job();
        tw_run *run;
        OK(tw_job_compile(job, &err));
        OK(tw_run_new_folder(job, DIGITS "samples", &run, &err));
        OK(tw_run_evaluate(run, TW_STAGE_FLOAT, &err));
        OK(tw_run_check(run, &err));
        assert_int_equal(tw_run_sample_count(run), 10);
        for (int digit = 0; digit < 10; digit++) {
            double scores[10];
            OK(tw_run_select(run, digit, &err));
            OK(tw_run_output(run, TW_STAGE_COMPILED, 0, scores, &err));
            for (int other = 0; other < 10; other++)
                assert_true(scores[other] <= scores[digit]);
        }
        char *text;
        OK(tw_run_report(run, TW_FORMAT_TEXT, &text, &err));
        assert_has_then_free(text, "Batch of 10");
        OK(tw_run_report(run, TW_FORMAT_JSON, &text, &err));
        assert_has_then_free(text, round ? "\"compile\"\n" : "\"cached\": []");
        OK(tw_run_save(run, saved.text, &err));
        tw_run_free(run);
        tw_job_free(job);
    }
    char *html;
    OK(tw_report_html(saved.text, saved.text, &html, &err));
    assert_has_then_free(html, "<details id='code-1-0'>");
}

static void calls_out_of_order_are_refused(void **state)
{
    (void)state;
    tw_job *job;
    tw_sample *sample;
    tw_run *run;
    double scores[10];
    OK(tw_job_new(NULL, &job, &err));
    REFUSED(tw_job_compile(job, &err), "no model yet");
    REFUSED(tw_job_load(job, DIGITS "README.md", &err), "README.md");
    OK(tw_job_load(job, DIGITS "digits.onnx", &err));
    REFUSED(tw_job_load(job, DIGITS "digits.onnx", &err), "a model already");
    REFUSED(tw_job_set(job, "input-shape", "1x1x8x8", &err), "loaded already");
    OK(tw_sample_new(job, &sample, &err));
    REFUSED(tw_run_new(job, sample, &run, &err), "has no value");
    OK(tw_sample_noise(sample, &err));
    OK(tw_run_new(job, sample, &run, &err));
    REFUSED(tw_run_evaluate(run, TW_STAGE_COMPILED, &err), "no compiled model yet");
    REFUSED(tw_run_output(run, TW_STAGE_FLOAT, 0, scores, &err), "has not evaluated");
    REFUSED(tw_run_select(run, 1, &err), "no sample 1");
    tw_run_free(run);
    tw_sample_free(sample);
    tw_job_free(job);
}

static bool allow_some(void *reports_left, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return (*(_Atomic int *)reports_left)-- > 0;
}

static void a_cancelled_job_can_go_on(void **state)
{
    (void)state;
    _Atomic int reports_left = INT_MAX;
    tw_job *job;
    OK(tw_job_new(&(tw_observer){allow_some, .context = (void *)&reports_left}, &job, &err));
    OK(tw_job_load(job, DIGITS "digits.onnx", &err));
    tw_status status = TW_ERROR_CANCELLED;
    int tries = 0;
    for (; status == TW_ERROR_CANCELLED; tries++) {
        reports_left = tries * tries;
        status = tw_job_compile(job, &err);
    }
    OK(status);
    assert_true(tries > 2);
    tw_job_free(job);
}

static void a_sweep_keeps_its_points(void **state)
{
    (void)state;
    tw_job *job = calibrated_job();
    tw_hardware *base;
    OK(tw_job_fix(job, &err));
    OK(tw_hardware_new(&base, &err));
    for (int round = 0; round < 2; round++) {
        tw_sweep *sweep;
        char *text;
        OK(tw_sweep_new(tw_path_join(folder, "sweep").text, base, &sweep, &err));
        OK(tw_sweep_vary(sweep, "product", "QC-P,QC-X,QC-N", &err));
        OK(tw_sweep_add(sweep, job, &err));
        if (round == 0)
            REFUSED(tw_sweep_finish(sweep, 0, TW_FORMAT_TEXT, &text, &err), "2 of 3 points");
        for (int i = 0; i < tw_sweep_point_count(sweep); i++) {
            const char *model, *hardware;
            if (!tw_sweep_pending(sweep, i, &model, &hardware))
                continue;
            assert_int_equal(round, 0);
            OK(tw_sweep_measure(model, hardware, NULL, &text, &err));
            REFUSED(tw_sweep_record(sweep, i, "{}", &err), "damaged");
            OK(tw_sweep_record(sweep, i, text, &err));
            tw_free(text);
        }
        OK(tw_sweep_finish(sweep, 1, TW_FORMAT_TEXT, &text, &err));
        assert_non_null(strstr(strstr(text, "Smallest"), "--product QC-N"));
        assert_has_then_free(text, "Impossible: 1 point");
        tw_sweep_free(sweep);
    }
    tw_hardware_free(base);
    tw_job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_run_saved_and_shown),
        cmocka_unit_test(calls_out_of_order_are_refused),
        cmocka_unit_test(a_cancelled_job_can_go_on),
        cmocka_unit_test(a_sweep_keeps_its_points),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
