#include <stdlib.h>

#include "trace/live.h"
#include "unit.h"

#define IDS 200000

struct truth {
    struct live_blocks live;
    bool is_live[IDS + 1];
    size_t count;
};

static uint64_t size_of(uint64_t id)
{
    return 7 * id + 1;
}

static void add(struct truth *truth, uint64_t id)
{
    *live_add(&truth->live, id) = (struct block){.id = id, .size = size_of(id)};
    truth->is_live[id] = true;
    truth->count++;
}

static void remove_if_live(struct truth *truth, uint64_t id)
{
    struct block *block = live_find(&truth->live, id);

    assert_ptr_equal(live_find_behind(&truth->live, IDS, IDS - id), block);
    assert_int_equal(block != NULL, truth->is_live[id]);
    if (!block)
        return;
    assert_int_equal(block->size, size_of(id));
    live_remove(&truth->live, block);
    truth->is_live[id] = false;
    truth->count--;
}

static void assert_each_is_listed_once(const struct truth *truth)
{
    bool *seen = must_calloc(IDS + 1, sizeof(bool));

    FOR_EACH_LIVE(block, &truth->live) {
        assert_false(seen[block->id]);
        assert_int_equal(block->size, size_of(block->id));
        seen[block->id] = true;
    }
    assert_memory_equal(seen, truth->is_live, sizeof(truth->is_live));
    assert_int_equal(truth->live.count, truth->count);
    free(seen);
}

static void empty_and_free(struct truth *truth)
{
    for (uint64_t i = 0; i <= IDS; i++) {
        remove_if_live(truth, i * 7919 % (IDS + 1));
        if (i % (IDS / 8) == 0)
            assert_each_is_listed_once(truth);
    }
    assert_int_equal(truth->live.groups.count, 0);
    live_clear(&truth->live);
    free(truth);
}

static void blocks_of_every_age_are_found_until_they_are_freed(void **state)
{
    uint64_t random = 1;

    (void)state;
    for (uint64_t frees = 0; frees <= 12; frees += 4) {
        struct truth *truth = must_calloc(1, sizeof(*truth));

        for (uint64_t id = 1; id <= IDS; id++) {
            add(truth, id);
            for (uint64_t i = 0; i < frees; i++) {
                uint64_t age = random_below(&random, UINT64_C(1) << random_below(&random, 18));
                remove_if_live(truth, age < id ? id - age : 0);
            }
        }
        empty_and_free(truth);
    }
}

/* As they do from a checkpoint. */
static void blocks_may_come_in_any_order(void **state)
{
    struct truth *truth = must_calloc(1, sizeof(*truth));
    uint64_t random = 2;

    (void)state;
    for (int i = 0; i < IDS; i++) {
        uint64_t id = 1 + random_below(&random, IDS);

        if (truth->is_live[id])
            remove_if_live(truth, id);
        else
            add(truth, id);
    }
    empty_and_free(truth);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_of_every_age_are_found_until_they_are_freed),
        cmocka_unit_test(blocks_may_come_in_any_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
