/* The collector's table of live blocks, against a plain array. */
#include "collect/block_table.h"
#include "unit.h"

#define PLACES 3000

struct truth {
    uint64_t id; /* 0 if there is no block */
    bool is_marked;
};

static void check_listings(const struct block_table *table, const struct truth *truths,
                           uint64_t stride)
{
    size_t live_count = 0, marked_count = 0;

    for (size_t place = 0; place < PLACES; place++) {
        live_count += truths[place].id != 0;
        marked_count += truths[place].is_marked;
    }
    assert_int_equal(table->count, live_count);
    FOR_EACH_BLOCK(live, table) {
        assert_int_equal(live->block.id, truths[live->address / stride - 1].id);
        live_count--;
    }
    FOR_EACH_MARKED_BLOCK(live, table) {
        assert_true(truths[live->address / stride - 1].is_marked);
        marked_count--;
    }
    assert_int_equal(live_count, 0);
    assert_int_equal(marked_count, 0);
}

static void churn(uint64_t stride)
{
    struct truth truths[PLACES] = {0};
    struct block_table table = {0};
    uint64_t random = stride;

    for (uint64_t id = 1; id <= 30000; id++) {
        size_t place = random_below(&random, PLACES);
        uint64_t address = (place + 1) * stride;
        struct live_block *live = block_table_find(&table, address);

        assert_int_equal(live ? live->block.id : 0, truths[place].id);
        if (live && random_below(&random, 2)) {
            block_table_remove(&table, live);
            truths[place] = (struct truth){0};
        } else {
            live = block_table_insert(&table, address);
            assert_int_equal(live->block.id, truths[place].id);
            live->block.id = id;
            truths[place] = (struct truth){id, true};
        }
        if (id % 1000 == 0) {
            check_listings(&table, truths, stride);
            block_table_unmark(&table);
            for (size_t i = 0; i < PLACES; i++)
                truths[i].is_marked = false;
        }
    }
    block_table_clear(&table);
}

static void it_agrees_with_an_array_however_addresses_lie(void **state)
{
    static const uint64_t strides[] = {1, 8, 48, 4096, 2 << 20, UINT64_C(1) << 52};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(strides); i++)
        churn(strides[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_an_array_however_addresses_lie),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
