#include <stdlib.h>

#include "base/memory.h"
#include "trace/unpack.h"
#include "unit.h"

/* The column is copied to a block of its own size, so that a sanitizer sees any read past it. */
static void assert_unpacks_as_it_reads(const uint8_t *bytes, size_t size)
{
    uint8_t *copy = must_calloc(size, 1);
    uint32_t *values = must_calloc(size + UNPACK_SLACK, sizeof(*values));
    struct cursor column = cursor_over(size ? memcpy(copy, bytes, size) : copy, size);
    struct unpacked numbers = unpack_numbers(column, values);
    uint64_t value;

    for (uint64_t expected = get_varint(&column); !column.failed; expected = get_varint(&column)) {
        assert_true(take_unpacked(&numbers, &value));
        assert_int_equal(value, expected);
    }
    assert_false(take_unpacked(&numbers, &value));
    assert_false(take_unpacked(&numbers, &value));
    free(values);
    free(copy);
}

static void numbers_of_any_length_are_unpacked_wherever_the_column_is_cut(void **state)
{
    uint64_t random = 1;

    (void)state;
    for (uint64_t most_bits = 1; most_bits < 64; most_bits++) {
        struct buffer column = {0};

        while (column.size < 300)
            put_varint(&column, ((UINT64_C(2) << random_below(&random, most_bits + 1)) - 1) ^
                                    random_below(&random, 128));
        for (size_t size = 0; size <= column.size; size++)
            assert_unpacks_as_it_reads(column.bytes, size);
        buffer_clear(&column);
    }
}

static void a_long_or_endless_number_may_lie_anywhere(void **state)
{
    (void)state;
    for (size_t length = 1; length <= MAX_VARINT_SIZE + 1; length++) {
        for (size_t at = 0; at < 140; at++) {
            uint8_t bytes[256];

            memset(bytes, 5, sizeof(bytes));
            memset(bytes + at, 0x81, length);
            assert_unpacks_as_it_reads(bytes, sizeof(bytes));
        }
    }
}

static size_t count_times(const char *runs, const char *steps, size_t most, bool ends_badly,
                          uint64_t *room)
{
    struct op_times times = unpack_times(cursor_over(runs, strlen(runs)),
                                         cursor_over(steps, strlen(steps)), 100, most, room);

    assert_int_equal(times.is_followed_by_error, ends_badly);
    return (size_t)(times.end - times.next);
}

static void each_op_gets_the_time_of_its_run(void **state)
{
    const uint64_t expected[] = {101, 101, 104, 104, 104, 104, 104, 104, 104, 104, 104, 111};
    uint64_t times[COUNT_OF(expected) + UNPACK_SLACK];

    (void)state;
    assert_int_equal(count_times("\x02\x09\x01", "\x01\x03\x07", 12, false, times), 12);
    assert_memory_equal(times, expected, sizeof(expected));
    assert_int_equal(count_times("\x02\x09\x01", "\x01\x03", 12, true, times), 11);
    assert_int_equal(count_times("\x02\x80", "\x01\x03", 12, true, times), 2);
    assert_int_equal(count_times("\x02\xFF\x7F", "\x01\x03", 12, true, times), 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_any_length_are_unpacked_wherever_the_column_is_cut),
        cmocka_unit_test(a_long_or_endless_number_may_lie_anywhere),
        cmocka_unit_test(each_op_gets_the_time_of_its_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
