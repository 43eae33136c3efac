#include <stdlib.h>

#include "trace/batch.h"
#include "trace/skim.h"
#include "unit.h"

#define RESTORED 3000
#define IDS 60000

static struct block block_numbered(uint64_t id)
{
    return (struct block){.id = id, .size = id % 5 ? id % 1000 : SMALL_BLOCK + id};
}

static void check_free(struct skim *skim, struct live_blocks *kept, uint64_t newest, uint64_t id)
{
    uint64_t size = block_numbered(id).size, distance = newest - id;
    bool is_kept = id <= RESTORED || size >= SMALL_BLOCK;

    if (is_kept)
        assert_true(skim_may_keep(skim, id, skim_size_of(skim, newest, distance)));

    struct block freed = skim_free(skim, kept, newest, distance);
    assert_int_equal(freed.id, id);
    assert_int_equal(freed.size, is_kept || distance < YOUNG_BLOCKS ? size : 0);
}

static void a_free_has_its_size_if_the_block_is_restored_large_or_young(void **state)
{
    (void)state;
    struct live_blocks kept = {0};
    uint64_t live[RESTORED], seed = 1;

    for (uint64_t id = 1; id <= RESTORED; id++) {
        *live_add(&kept, id) = block_numbered(id);
        live[id - 1] = id;
    }

    struct skim *skim = skim_begin(&kept);
    for (uint64_t id = RESTORED + 1; id <= IDS; id++) {
        uint64_t *victim = &live[random_below(&seed, RESTORED)];
        struct block block = block_numbered(id);

        check_free(skim, &kept, id - 1, *victim);
        skim_make(skim, &kept, &block);
        *victim = id;
    }
    for (size_t i = 0; i < RESTORED; i++)
        check_free(skim, &kept, IDS, live[i]);
    assert_int_equal(kept.count, 0);
    for (uint64_t id = 1; id <= IDS; id++)
        assert_false(skim_may_keep(skim, id, 0));
    live_clear(&kept);
    free(skim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_free_has_its_size_if_the_block_is_restored_large_or_young),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
