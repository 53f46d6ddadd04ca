/* fixed.onnx reads back as the graph that was written, and a damaged one is refused. */
#include "fixed/custom.h"
#include "fixed/onnx_format.h"
#include "fixed/onnx_io.h"
#include "random_fx.h"
#include "testing.h"

#include <stdlib.h>
#include <string.h>

#define assert_same(a, b, member) assert_memory_equal(&(a)->member, &(b)->member, sizeof(a)->member)

static void assert_same_value(const tw_fx *a, const tw_fx *b);

static void assert_same_arguments(const tw_fx_argument *a, const tw_fx_argument *b, int count)
{
    for (int i = 0; i < count; i++)
        assert_true(tw_shape_equal(&a[i].shape, &b[i].shape) && a[i].frac_bits == b[i].frac_bits &&
                    a[i].min == b[i].min && a[i].max == b[i].max);
}

static void assert_same_custom(const tw_fx_custom *a, const tw_fx_custom *b)
{
    assert_string_equal(a->call.function, b->call.function);
    assert_same(a, b, call.constant_count);
    assert_same(a, b, call.scratch_bytes);
    assert_memory_equal(a->call.constants, b->call.constants, 8 * a->call.constant_count);
    assert_true(a->operand_count == b->operand_count && a->result_count == b->result_count);
    assert_same_arguments(a->operands, b->operands, a->operand_count);
    assert_same_arguments(a->results, b->results, a->result_count);
    assert_int_equal(a->body->value_count, b->body->value_count);
    for (int i = 0; i < a->body->value_count; i++)
        assert_same_value(a->body->values[i], b->body->values[i]);
}

static void assert_same_value(const tw_fx *a, const tw_fx *b)
{
    assert_true(a->op == b->op && a->type == b->type && tw_shape_equal(&a->shape, &b->shape));
    assert_true(a->origin == b->origin && a->groups == b->groups && a->fill == b->fill);
    assert_true(a->axes == b->axes && a->axis == b->axis && a->in_count == b->in_count);
    assert_same(a, b, bounds);
    assert_same(a, b, window);
    assert_same(a, b, perm);
    assert_same(a, b, start);
    assert_same(a, b, step);
    for (int k = 0; k < a->in_count; k++)
        assert_int_equal(a->in[k]->id, b->in[k]->id);
    if (a->op == TW_FX_CUSTOM)
        assert_same_custom(a->custom, b->custom);
    if (a->op == TW_FX_CONSTANT)
        assert_memory_equal(a->data, b->data, tw_shape_count(&a->shape) * tw_fx_type_size(a->type));
}

static void assert_same_ports(const tw_fx_port *a, const tw_fx_port *b, int count)
{
    for (int i = 0; i < count; i++) {
        assert_string_equal(a[i].name, b[i].name);
        assert_true(a[i].value->id == b[i].value->id && a[i].frac_bits == b[i].frac_bits);
        assert_true(a[i].is_integer == b[i].is_integer && a[i].min == b[i].min &&
                    a[i].max == b[i].max);
    }
}

static tw_bytes serialized(const tw_fx_graph *graph)
{
    tw_bytes bytes;
    tw_error err;
    assert_ok(tw_fx_onnx_serialize(graph, &bytes, &err), &err);
    return bytes;
}

static void assert_round_trip(const tw_fx_graph *a)
{
    tw_bytes bytes = serialized(a);
    tw_fx_graph *b;
    tw_error err;
    assert_true(tw_fx_onnx_recognize(bytes.data, bytes.size));
    assert_ok(tw_fx_onnx_parse(bytes.data, bytes.size, &b, &err), &err);
    free(bytes.data);
    assert_true(a->value_count == b->value_count && a->origin_count == b->origin_count);
    assert_true(a->input_count == b->input_count && a->output_count == b->output_count);
    for (int i = 0; i < a->value_count; i++)
        assert_same_value(a->values[i], b->values[i]);
    for (int i = 0; i < a->origin_count; i++) {
        assert_string_equal(a->origins[i].name, b->origins[i].name);
        assert_string_equal(a->origins[i].op_type, b->origins[i].op_type);
        assert_int_equal(a->origins[i].macs, b->origins[i].macs);
    }
    assert_same_ports(a->inputs, b->inputs, a->input_count);
    assert_same_ports(a->outputs, b->outputs, a->output_count);
    tw_fx_graph_free(b);
}

static void random_graphs_read_back_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        random_fx r = random_fx_new(&(random_fx_options){seed, 10, seed % 3 ? 500 : 6, 0});
        assert_round_trip(r.graph);
        tw_fx_graph_free(r.graph);
    }
}

static void ports_keep_any_names(void **state)
{
    (void)state;
    tw_fx_builder b = {.graph = tw_fx_graph_new(), .allows_wraps = true};
    tw_fx *x = tw_fx_input(&b, &(tw_fx_port){.name = "%1", .min = -0.1}, &(tw_shape){1, {3}});
    tw_fx_input(&b, &(tw_fx_port){.name = "unused \xff\"\n"}, &(tw_shape){0});
    tw_fx *y = tw_fx_binary(&b, TW_FX_MUL, x, x);
    tw_fx_output(&b, &(tw_fx_port){.name = "%%0", .value = y, .frac_bits = -3});
    tw_fx_output(&b, &(tw_fx_port){.name = "%1", .value = x});
    tw_fx_output(&b, &(tw_fx_port){.name = "again", .value = y});
    tw_fx_output(&b, &(tw_fx_port){.name = "constant", .value = tw_fx_scalar(&b, 7)});
    assert_round_trip(b.graph);

    tw_fx_output(&b, &(tw_fx_port){.name = "again", .value = x});
    tw_error err;
    assert_refused(tw_fx_onnx_serialize(b.graph, &(tw_bytes){0}, &err), &err, "named 'again'");
    tw_fx_graph_free(b.graph);
}

/* x * x and the sum of x, by a custom op that also takes a constant. */
static tw_fx_graph *graph_with_custom_op(void)
{
    tw_fx_builder b = {.graph = tw_fx_graph_new(), .allows_wraps = true};
    const tw_shape three = {1, {3}};
    tw_fx *operands[] = {tw_fx_input(&b, &(tw_fx_port){.name = "x"}, &three), tw_fx_scalar(&b, 5)};
    tw_fx *x = tw_fx_parameter(&b, &three);
    tw_fx_begin_origin(&b, &(tw_fx_origin){"square", "Mul", 3});
    tw_fx *results[] = {tw_fx_binary(&b, TW_FX_MUL, x, x),
                        tw_fx_reduce(&b, TW_FX_REDUCE_SUM, x, 1)};
    tw_fx_begin_origin(&b, &(tw_fx_origin){"call", "CustomOp", 0});
    tw_fx_custom custom = {.call = {"moments", (int64_t[]){7, -8}, 2, 4096},
                           .operands = (tw_fx_argument[]){{three, 4, -9, 9}, {{0}, 0, 5, 5}},
                           .results = (tw_fx_argument[]){{three, 8, 0, 81}, {{1, {1}}, 4, -27, 27}},
                           .operand_count = 2,
                           .result_count = 2};
    tw_fx_outline(&b, &custom, (tw_fx *[]){x, NULL}, operands, results);
    tw_fx_output(&b, &(tw_fx_port){.name = "squares", .value = results[0]});
    tw_fx_output(&b, &(tw_fx_port){.name = "sum", .value = results[1]});
    tw_error err;
    assert_ok(tw_fx_finish(&b, &err), &err);
    return b.graph;
}

static void a_custom_op_keeps_its_body(void **state)
{
    (void)state;
    tw_fx_graph *graph = graph_with_custom_op();
    for (int i = 0; i < graph->value_count; i++)
        assert_int_not_equal(graph->values[i]->op, TW_FX_MUL);
    assert_true(graph->origins[0].macs == 0 && graph->origins[1].macs == 3);
    int32_t squares[3], sum;
    tw_error err;
    assert_ok(tw_fx_eval(graph, (const int32_t *[]){(int32_t[]){2, -3, 4}},
                         (int32_t *[]){squares, &sum}, NULL, &err),
              &err);
    assert_true(squares[0] == 4 && squares[1] == 9 && squares[2] == 16 && sum == 3);
    assert_round_trip(graph);
    tw_fx_graph_free(graph);
}

static void a_newer_version_is_refused(void **state)
{
    (void)state;
    random_fx r = random_fx_new(&(random_fx_options){0});
    tw_bytes bytes = serialized(r.graph);
    char *key = memmem(bytes.data, bytes.size, TW_FX_VERSION_KEY, strlen(TW_FX_VERSION_KEY));
    key[strlen(TW_FX_VERSION_KEY) + 2] = '9';
    tw_fx_graph *graph;
    tw_error err;
    assert_true(tw_fx_onnx_recognize(bytes.data, bytes.size));
    assert_refused(tw_fx_onnx_parse(bytes.data, bytes.size, &graph, &err), &err, "version 9");
    key[0] = 'x';
    assert_false(tw_fx_onnx_recognize(bytes.data, bytes.size));
    assert_refused(tw_fx_onnx_parse(bytes.data, bytes.size, &graph, &err), &err,
                   "not a fixed-point");
    free(bytes.data);
    tw_fx_graph_free(r.graph);
}

enum { MOST = 4096 };

static bool is_small(const tw_fx_graph *graph)
{
    for (int i = 0; i < graph->value_count; i++) {
        const tw_fx *value = graph->values[i];
        if (tw_shape_count(&value->shape) > MOST ||
            (value->custom && !is_small(value->custom->body)))
            return false;
    }
    return true;
}

/* Under the sanitizers, this shows that whatever the reader accepts is safe to evaluate. */
static void evaluate_if_small(tw_fx_graph *graph)
{
    static const int32_t zeros[MOST];
    if (!is_small(graph))
        return;
    const int32_t **inputs = TW_NEW(&graph->arena, const int32_t *, graph->input_count);
    int32_t **outputs = TW_NEW(&graph->arena, int32_t *, graph->output_count);
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = zeros;
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = TW_NEW(&graph->arena, int32_t, MOST);
    tw_error err;
    assert_ok(tw_fx_eval(graph, inputs, outputs, NULL, &err), &err);
}

static void a_damaged_file_is_an_error_or_a_valid_graph(void **state)
{
    (void)state;
    int refused = 0, trials = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        bool is_custom = seed % 6 == 0;
        tw_fx_graph *whole = is_custom ? graph_with_custom_op()
                                       : random_fx_new(&(random_fx_options){seed, 6, 24, 0}).graph;
        tw_bytes bytes = serialized(whole);
        int64_t last = (int64_t)(is_custom ? bytes.size - 1 : bytes.size / 3);
        uint64_t random = seed;
        for (int i = 0; i < 200; i++, trials++) {
            uint8_t *byte = bytes.data + random_between(&random, 0, last);
            uint8_t change = 1 << random_between(&random, 0, i % 2 ? 2 : 7);
            *byte ^= change;
            tw_fx_graph *graph = NULL;
            tw_error err;
            if (tw_fx_onnx_parse(bytes.data, bytes.size, &graph, &err) == TW_OK)
                evaluate_if_small(graph);
            else
                refused++;
            tw_fx_graph_free(graph);
            *byte ^= change;
        }
        free(bytes.data);
        tw_fx_graph_free(whole);
    }
    assert_in_range(refused, trials / 3, trials - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_read_back_the_same),
        cmocka_unit_test(ports_keep_any_names),
        cmocka_unit_test(a_custom_op_keeps_its_body),
        cmocka_unit_test(a_newer_version_is_refused),
        cmocka_unit_test(a_damaged_file_is_an_error_or_a_valid_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
