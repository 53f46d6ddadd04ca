#include "base/arena.h"
#include "base/file.h"
#include "base/shape.h"
#include "testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void errors_gather_context(void **state)
{
    (void)state;
    tw_error err;
    tw_error_set(&err, TW_ERROR_INPUT, "expected %d bytes", 864);
    assert_int_equal(tw_error_wrap(&err, "node '%s'", "conv3"), TW_ERROR_INPUT);
    assert_string_equal(err.message, "node 'conv3': expected 864 bytes");
}

static tw_status push_then_exhaust(tw_arena *arena, tw_error *err)
{
    TW_GUARD(arena, err);
    int *items = NULL, count = 0;
    for (int i = 0; i < 1000; i++)
        *TW_PUSH(arena, items, count) = i;
    for (int i = 0; i < count; i++)
        assert_int_equal(items[i], i);
    tw_arena_alloc(arena, SIZE_MAX, 2);
    return TW_OK;
}

static void a_guard_turns_exhaustion_into_a_status(void **state)
{
    (void)state;
    tw_arena arena = {0};
    tw_error err;
    assert_int_equal(push_then_exhaust(&arena, &err), TW_ERROR_MEMORY);
    assert_null(tw_arena_alloc(&arena, SIZE_MAX, 2));
    tw_arena_free(&arena);
}

static tw_status guard_and_return(tw_arena *arena, tw_error *err)
{
    TW_GUARD(arena, err);
    return TW_OK;
}

static tw_status exhaust_after_inner_guards(tw_arena *first, tw_arena *second, tw_error *err)
{
    TW_GUARD_BOTH(first, second, err);
    assert_int_equal(guard_and_return(first, err), TW_OK);
    assert_int_equal(push_then_exhaust(first, err), TW_ERROR_MEMORY);
    tw_arena_alloc(first, SIZE_MAX, 2);
    return TW_OK;
}

static void guards_nest_and_all_end_with_their_function(void **state)
{
    (void)state;
    tw_arena first = {0}, second = {0};
    tw_error err;
    assert_int_equal(exhaust_after_inner_guards(&first, &second, &err), TW_ERROR_MEMORY);
    assert_null(first.escape);
    assert_null(second.escape);
    tw_arena_free(&first);
}

static void files_round_trip_and_leave_no_draft(void **state)
{
    (void)state;
    char folder[] = "/tmp/tilewright-test-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    tw_error err;
    tw_bytes bytes;
    assert_refused(tw_read_file(path, 10, &bytes, &err), &err, path);
    assert_ok(tw_write_file(path, "abc", 3, &err), &err);
    assert_refused(tw_read_file(path, 2, &bytes, &err), &err, "over the limit");
    assert_ok(tw_read_file(path, 3, &bytes, &err), &err);
    assert_string_equal((char *)bytes.data, "abc");
    free(bytes.data);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

static void shapes_broadcast_as_in_numpy(void **state)
{
    (void)state;
    tw_shape out;
    assert_true(tw_shape_broadcast(&(tw_shape){3, {2, 1, 5}}, &(tw_shape){2, {4, 1}}, &out));
    assert_string_equal(tw_shape_format(&out).text, "2x4x5");
    assert_false(tw_shape_broadcast(&out, &(tw_shape){1, {4}}, &out));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gather_context),
        cmocka_unit_test(a_guard_turns_exhaustion_into_a_status),
        cmocka_unit_test(guards_nest_and_all_end_with_their_function),
        cmocka_unit_test(files_round_trip_and_leave_no_draft),
        cmocka_unit_test(shapes_broadcast_as_in_numpy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
