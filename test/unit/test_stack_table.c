/* The table of stacks, against a search of all its nodes. */
#include "trace/stacks.h"
#include "unit.h"

#define STACKS 300
#define DEEPEST 8
#define PLACES 3 /* so few that stacks often meet */

static uint32_t search(const struct stack_table *table, uint32_t parent, struct frame frame)
{
    for (uint32_t id = 1; id <= table->nodes.count; id++) {
        const struct stack_node *node = stack_node(table, id);

        if (node->parent == parent && node->frame.number == frame.number)
            return id;
    }
    return 0;
}

static void add_stacks(struct stack_table *table, uint64_t *random)
{
    for (int i = 0; i < STACKS; i++) {
        uint32_t id = 0;

        for (uint64_t depth = random_below(random, DEEPEST); depth; depth--) {
            struct frame frame = {.number = random_below(random, PLACES)};
            size_t known = search(table, id, frame), next = table->nodes.count + 1;

            assert_int_equal(stacks_find(table, id, frame), known);
            id = stacks_intern(table, id, frame);
            assert_int_equal(id, known ? known : next);
        }
    }
}

static void a_frame_is_entered_once_also_in_a_table_that_was_read_back(void **unused)
{
    struct stack_table original = {0}, copy = {0};
    struct buffer bytes = {0};
    uint64_t random = 1;

    (void)unused;
    add_stacks(&original, &random);
    put_stack_table(&bytes, &original, 1, 1);

    struct cursor cursor = cursor_over(bytes.bytes, bytes.size);
    get_stack_table(&cursor, &copy);
    assert_int_equal(copy.nodes.count, original.nodes.count);
    stacks_index(&copy);
    add_stacks(&copy, &random);
    buffer_clear(&bytes);
    stacks_clear(&original);
    stacks_clear(&copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_entered_once_also_in_a_table_that_was_read_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
