/* Faults planted in a lowering. The program stays bit-exact, and the check must fail all the same.
 */
#include "testing.h"

#include "base/text.h"
#include "job/job.h"
#include "lower/real.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "examples/digits/"
#define OK(call) assert_ok(call, &err)

static tw_error err;

typedef tw_real (*fault)(tw_lowering *l, tw_real x);

/* An operator whose result is spoilt after its own lowering. */
typedef struct faulty_op {
    tw_op op;
    const tw_op *sound;
    fault spoil;
} faulty_op;

static tw_status lower_faulty(tw_lowering *l, const tw_node *node, tw_error *error)
{
    const faulty_op *faulty = (const faulty_op *)node->op;
    TW_TRY(faulty->sound->lower(l, node, error));
    return tw_lower_finish(l, node, faulty->spoil(l, tw_lower_real(l, node->out[0])));
}

static tw_real leave_alone(tw_lowering *l, tw_real x)
{
    (void)l;
    return x;
}

static tw_real gain_two_percent(tw_lowering *l, tw_real x)
{
    return tw_real_affine(l, x, 1.02, 0);
}

static tw_real add_a_level(tw_lowering *l, tw_real x)
{
    return tw_real_affine(l, x, 1, 1);
}

static tw_real keep_five_bits(tw_lowering *l, tw_real x)
{
    double unit = tw_magnitude(x.range) / 32;
    return tw_real_from(l, (tw_fixed){tw_real_in_units(l, x, unit), unit, 0, x.range});
}

/* As if the proof of its bounds were wrong. */
static tw_real overflow(tw_lowering *l, tw_real x)
{
    enum { FACTOR = 1 << 10 };
    double unit = tw_wide_unit(tw_magnitude(x.range));
    tw_fixed flat = {tw_real_in_units(l, x, unit), unit, 0, x.range};
    flat.value->bounds = (tw_fx_bounds){-1000, 1000};
    flat.value = tw_lower_scalar(l, TW_FX_MUL, flat.value, FACTOR);
    flat.value->bounds = tw_fx_type_bounds(TW_FX_I32);
    flat.scale /= FACTOR;
    return tw_real_from(l, flat);
}

static tw_node *last_computed(const tw_job *job, const char *op_type)
{
    tw_node *node = job->quantized->last;
    while (!tw_node_is(node, op_type) || node->in[0]->data)
        node = node->prev;
    return node;
}

/* Gives the report's step from the quantized model to fixed point. */
static json_t *check_with(const char *op_type, fault spoil)
{
    tw_job *job;
    OK(tw_job_new(NULL, &job, &err));
    OK(tw_job_load(job, DIGITS "digits.onnx", &err));
    OK(tw_job_calibrate_folder(job, DIGITS "samples", &err));
    tw_node *node = last_computed(job, op_type);
    faulty_op faulty = {*node->op, node->op, spoil};
    faulty.op.lower = lower_faulty;
    node->op = &faulty.op;
    OK(tw_job_compile(job, &err));

    tw_run *run;
    OK(tw_run_new_folder(job, DIGITS "samples", &run, &err));
    tw_status status = tw_run_check(run, &err);
    if (spoil == leave_alone) {
        OK(status);
    } else {
        assert_int_equal(status, TW_ERROR_CHECK);
        assert_refused(status, &err, node->out[0]->name);
    }
    char *text;
    OK(tw_run_report(run, TW_FORMAT_TEXT, &text, &err));
    assert_int_equal(strstr(text, "FAILED") != NULL, status != TW_OK);
    free(text);
    OK(tw_run_report(run, TW_FORMAT_JSON, &text, &err));
    json_t *report;
    OK(tw_json_parse(text, strlen(text), &report, &err));
    assert_string_equal(tw_json_string(report, "check"), "bit-exact");
    json_t *step =
        json_incref(json_object_get(json_object_get(report, "steps"), "quantized_to_fixed"));
    if (status != TW_OK && node->op->role != TW_ROLE_QUANTIZATION)
        assert_string_equal(tw_json_string(step, "layer"), node->name);
    json_decref(report);
    free(text);
    tw_run_free(run);
    tw_job_free(job);
    return step;
}

static void expect(json_t *step, const char *verdict, bool wraps)
{
    assert_string_equal(tw_json_string(step, "verdict"), verdict);
    assert_int_equal(tw_json_integer(step, "wraps") > 0, wraps);
    json_decref(step);
}

static void a_sound_lowering_passes(void **state)
{
    (void)state;
    expect(check_with("Conv", leave_alone), "within rounding", false);
}

static void a_wrong_scale_fails(void **state)
{
    (void)state;
    expect(check_with("Conv", gain_two_percent), "failed", false);
}

static void a_wrong_zero_point_fails(void **state)
{
    (void)state;
    expect(check_with("QuantizeLinear", add_a_level), "failed", false);
}

static void too_coarse_a_format_fails(void **state)
{
    (void)state;
    expect(check_with("Conv", keep_five_bits), "failed", false);
}

static void a_wrap_fails_and_is_counted(void **state)
{
    (void)state;
    expect(check_with("Conv", overflow), "failed", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_lowering_passes),     cmocka_unit_test(a_wrong_scale_fails),
        cmocka_unit_test(a_wrong_zero_point_fails),    cmocka_unit_test(too_coarse_a_format_fails),
        cmocka_unit_test(a_wrap_fails_and_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
