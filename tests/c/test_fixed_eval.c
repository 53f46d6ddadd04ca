/* The reference evaluation, and the bounds that it must stay within. */
#include "fixed/arithmetic.h"
#include "fixed/builder.h"
#include "random_fx.h"
#include "testing.h"

#include <stdlib.h>
#include <string.h>

static void arithmetic_rounds_wraps_and_saturates(void **state)
{
    (void)state;
    static const struct {
        tw_fx_op op;
        int32_t a, b, result;
    } cases[] = {
        {TW_FX_ADD, INT32_MAX, 1, INT32_MIN},
        {TW_FX_SUB, INT32_MIN, 1, INT32_MAX},
        {TW_FX_MUL, 65537, 65537, 131073},
        {TW_FX_SADD, INT32_MAX, 1, INT32_MAX},
        {TW_FX_SSUB, 0, INT32_MIN, INT32_MAX},
        {TW_FX_SMUL, INT32_MIN, INT32_MIN, INT32_MAX},
        {TW_FX_SMUL, 3, 1 << 30, 2},
        {TW_FX_SMUL, -3, 1 << 30, -1},
        {TW_FX_SSRA, INT32_MAX, 1, 1 << 30},
        {TW_FX_SSRA, -6, 2, -1},
        {TW_FX_SSRA, 7, 32, 7},
        {TW_FX_SRA, -1, -1, -1},
        {TW_FX_SLL, -3, 31, INT32_MIN},
        {TW_FX_DIV, -7, 2, -3},
        {TW_FX_AND, -7, 3, 1},
        {TW_FX_LESS, INT32_MIN, INT32_MAX, 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(tw_fx_apply(cases[i].op, cases[i].a, cases[i].b), cases[i].result);
}

static int32_t draw_within(uint64_t *seed, tw_fx_bounds range)
{
    int64_t kind = random_between(seed, 0, 3);
    return kind == 0   ? range.min
           : kind == 1 ? range.max
                       : (int32_t)random_between(seed, range.min, range.max);
}

static tw_fx_bounds draw_bounds(uint64_t *seed)
{
    int64_t scale = INT64_C(1) << random_between(seed, 0, 32);
    int64_t low = random_between(seed, -scale, scale);
    int64_t width = random_between(seed, 0, INT64_C(1) << random_between(seed, 0, 33));
    return (tw_fx_bounds){tw_fx_saturate(low), tw_fx_saturate(low + width)};
}

static void binary_bounds_hold_every_result(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 300000; trial++) {
        tw_fx value = {.op = random_between(&seed, TW_FX_ADD, TW_FX_EQUAL)};
        tw_fx_bounds in[2];
        in[0] = draw_bounds(&seed);
        in[1] = draw_bounds(&seed);
        if (value.op == TW_FX_DIV && in[1].min <= 0)
            continue;
        if (value.op == TW_FX_AND)
            in[1].min = in[1].max = INT32_MAX >> random_between(&seed, 0, 31);
        tw_fx_bounds out = tw_fx_elementwise_bounds(&value, in);
        for (int i = 0; i < 8; i++) {
            int32_t a = draw_within(&seed, in[0]), b = draw_within(&seed, in[1]);
            int32_t result = tw_fx_apply(value.op, a, b);
            if (result < out.min || result > out.max)
                fail_msg("%s(%d, %d) escapes its bounds", tw_fx_op_name(value.op), a, b);
        }
    }
}

static int32_t **evaluate(tw_fx_graph *graph, const int32_t *const *inputs)
{
    int32_t **outputs = TW_NEW(&graph->arena, int32_t *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] =
            TW_NEW(&graph->arena, int32_t, tw_shape_count(&graph->outputs[i].value->shape));
    tw_error err;
    assert_ok(tw_fx_eval(graph, inputs, outputs, NULL, &err), &err);
    return outputs;
}

/* The generator keeps every tensor, so this finds memory that is reused or freed too soon. */
static void reusing_memory_changes_no_result(void **state)
{
    (void)state;
    uint64_t drawn = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        random_fx r = random_fx_new(&(random_fx_options){.seed = seed, .steps = 12});
        int32_t **outputs = evaluate(r.graph, r.inputs);
        for (int i = 0; i < r.graph->output_count; i++)
            assert_memory_equal(outputs[i], r.expected[i],
                                4 * tw_shape_count(&r.graph->outputs[i].value->shape));
        for (int i = 0; i < r.graph->value_count; i++)
            drawn |= RANDOM_FX_OP(r.graph->values[i]->op);
        tw_fx_graph_free(r.graph);
    }
    assert_int_equal(drawn, RANDOM_FX_OP(TW_FX_CUSTOM) - 1);
}

static void every_value_stays_within_its_bounds(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        random_fx r = random_fx_new(&(random_fx_options){.seed = seed, .max_elements = 500});
        tw_fx_builder b = {.graph = r.graph};
        int count = r.graph->value_count, first = r.graph->output_count;
        for (int i = 0; i < count; i++)
            tw_fx_output(&b, &(tw_fx_port){.value = r.graph->values[i]});
        int32_t **outputs = evaluate(r.graph, r.inputs) + first;
        for (int i = 0; i < count; i++) {
            const tw_fx *v = r.graph->values[i];
            for (int64_t k = 0; k < tw_shape_count(&v->shape); k++)
                if (outputs[i][k] < v->bounds.min || outputs[i][k] > v->bounds.max)
                    fail_msg("seed %d: %s escapes its bounds", (int)seed, tw_fx_op_name(v->op));
        }
        tw_fx_graph_free(r.graph);
    }
}

/* Odd products of the largest size: a float sum of more than 258 of them would lose bits. */
static void a_deep_product_is_exact_and_wraps(void **state)
{
    (void)state;
    enum { DEPTH = 40001 };
    tw_fx_builder b = {.graph = tw_fx_graph_new(), .allows_wraps = true};
    tw_fx *x = tw_fx_convert(&b, tw_fx_input(&b, &(tw_fx_port){0}, &(tw_shape){0}), TW_FX_U8);
    tw_fx *sum = tw_fx_matmul(&b, tw_fx_expand(&b, x, &(tw_shape){2, {1, DEPTH}}),
                              tw_fx_expand(&b, x, &(tw_shape){2, {DEPTH, 1}}));
    tw_fx_output(&b, &(tw_fx_port){.value = sum});
    assert_int_equal(sum->bounds.min, INT32_MIN);
    assert_int_equal(evaluate(b.graph, (const int32_t *[]){&(int32_t){255}})[0][0],
                     (int32_t)(255u * 255u * DEPTH));
    tw_fx_graph_free(b.graph);
}

static void a_possible_wrap_is_refused_unless_it_is_asked_for(void **state)
{
    (void)state;
    const tw_fx_op ops[] = {TW_FX_ADD, TW_FX_SUB, TW_FX_MUL, TW_FX_SLL, TW_FX_REDUCE_SUM};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        tw_fx_builder b = {.graph = tw_fx_graph_new()};
        tw_fx *x = tw_fx_input(&b, &(tw_fx_port){0}, &(tw_shape){1, {4}});
        tw_fx *two = tw_fx_scalar(&b, 2), *small = tw_fx_binary(&b, TW_FX_SRA, x, two);
        if (ops[i] == TW_FX_REDUCE_SUM) {
            assert_false(tw_fx_reduce(&b, ops[i], small, 1)->may_wrap);
            assert_null(tw_fx_reduce(&b, ops[i], x, 1));
        } else {
            assert_false(tw_fx_binary(&b, ops[i], small, two)->may_wrap);
            assert_true(tw_fx_modular(&b, ops[i], x, two)->may_wrap);
            assert_null(tw_fx_binary(&b, ops[i], x, two));
        }
        assert_non_null(strstr(b.error.message, "might not fit in 32 bits"));
        tw_fx_graph_free(b.graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_rounds_wraps_and_saturates),
        cmocka_unit_test(binary_bounds_hold_every_result),
        cmocka_unit_test(reusing_memory_changes_no_result),
        cmocka_unit_test(every_value_stays_within_its_bounds),
        cmocka_unit_test(a_deep_product_is_exact_and_wraps),
        cmocka_unit_test(a_possible_wrap_is_refused_unless_it_is_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
