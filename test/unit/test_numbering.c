/* The step numbers of a process that marked no steps must be those that the ledger itself gives
 * when the same steps are marked. */
#include "unit.h"

#include <stdlib.h>

#include "steps/numbering.h"

#define EVENTS 4000
#define SEEDS 20

struct twin {
    struct job job;
    struct replayed_process replayed;
};

/* Every event goes to both twins. Only the ledger of `marked` hears of the steps. */
struct twins {
    struct twin marked, unmarked;
    struct stepped_process stepped;
    ARRAY(uint64_t) live;
    struct batch batch;
    uint8_t ops[MOST_IN_BATCH];
    struct block expected[MOST_IN_BATCH];
};

static struct twins *twins_new(void)
{
    struct twins *twins = must_calloc(1, sizeof(*twins));

    process_add_space(&twins->marked.job, &twins->marked.replayed.ledger, "host");
    process_add_space(&twins->unmarked.job, &twins->unmarked.replayed.ledger, "host");
    twins->stepped.replayed = &twins->unmarked.replayed;
    twins->stepped.source = STEPS_DETECTED;
    twins->batch.ops = twins->ops;
    return twins;
}

static void twin_clear(struct twin *twin)
{
    process_clear(&twin->replayed.ledger);
    live_clear(&twin->replayed.blocks);
    job_clear(&twin->job);
}

static void twins_free(struct twins *twins)
{
    twin_clear(&twins->marked);
    twin_clear(&twins->unmarked);
    numbering_clear(&twins->stepped);
    free(twins->live.items);
    free(twins);
}

/* Frees the block `id` unless that is 0, and then allocates one unless `size` is 0. */
static struct event apply(struct twin *twin, uint64_t id, uint64_t size)
{
    struct replayed_process *process = &twin->replayed;
    struct event event = {.kind = !id ? EVENT_ALLOC : size ? EVENT_REPLACE : EVENT_FREE};

    if (id) {
        struct block *block = live_find(&process->blocks, id);

        event.freed = *block;
        live_remove(&process->blocks, block);
        ledger_free(&twin->job, &process->ledger, &event.freed, 0);
    }
    if (size) {
        event.made.size = size;
        ledger_make(&twin->job, &process->ledger, &event.made, 0);
        *live_add(&process->blocks, event.made.id) = event.made;
    }
    return event;
}

static void assert_same_steps(const struct block *actual, const struct block *expected)
{
    assert_int_equal(actual->steps_before, expected->steps_before);
    assert_int_equal(actual->in_step, expected->in_step);
}

/* Also compares the peaks, which is possible only between batches. */
static void end_batch(struct twins *twins)
{
    numbering_fill_batch(&twins->stepped, &twins->batch);
    for (size_t i = 0; i < twins->batch.count; i++) {
        if (twins->ops[i] == OP_FREE)
            assert_same_steps(&twins->batch.freed[i], &twins->expected[i]);
    }
    twins->batch.count = 0;

    struct space space = stepped_space(&twins->stepped, HOST_SPACE);
    assert_memory_equal(&space.peak, &twins->marked.replayed.ledger.spaces.items[HOST_SPACE].peak,
                        sizeof(space.peak));
}

static void send_event(struct twins *twins, uint64_t id, uint64_t size, bool in_batch)
{
    struct batch *batch = &twins->batch;

    if (!in_batch || batch->count == MOST_IN_BATCH)
        end_batch(twins);
    if (!batch->count)
        batch->block_before = twins->unmarked.replayed.ledger.last_block;

    struct event expected = apply(&twins->marked, id, size);
    struct event event = apply(&twins->unmarked, id, size);
    if (size)
        ARRAY_PUSH(twins->live, event.made.id);
    if (in_batch) {
        twins->ops[batch->count] = id ? OP_FREE : OP_ALLOC_HOST;
        twins->expected[batch->count] = expected.freed;
        batch->freed[batch->count++] = event.freed;
        return;
    }
    numbering_fill_event(&twins->stepped, &event);
    assert_same_steps(&event.made, &expected.made);
    assert_same_steps(&event.freed, &expected.freed);
}

static void send_boundary(struct twins *twins, bool begins)
{
    struct process *marked = &twins->marked.replayed.ledger;

    end_batch(twins);
    marked->step_count += begins;
    marked->in_step = begins;
    numbering_change(&twins->stepped, marked->step_count, begins);
}

static uint64_t take_random_block(struct twins *twins, uint64_t *random)
{
    uint64_t *place = &twins->live.items[random_below(random, twins->live.count)];
    uint64_t id = *place;

    *place = twins->live.items[--twins->live.count];
    return id;
}

/* Memory rises and falls in waves, so that peaks are both beaten and outlived. */
static void blocks_and_peaks_are_numbered_as_if_marked(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct twins *twins = twins_new();
        uint64_t random = seed;

        for (size_t i = 0; i < EVENTS; i++) {
            uint64_t size = 1 + random_below(&random, 1000), choice = random_below(&random, 100);
            bool in_batch = random_below(&random, 10), rises = i % 800 < 450;

            if (choice < 2)
                send_boundary(twins, choice || random_below(&random, 2));
            else if (!twins->live.count || choice < (rises ? 60 : 40))
                send_event(twins, 0, size, in_batch);
            else if (choice < 95)
                send_event(twins, take_random_block(twins, &random), 0, in_batch);
            else
                send_event(twins, take_random_block(twins, &random), size, false);
        }
        end_batch(twins);
        FOR_EACH_LIVE(block, &twins->unmarked.replayed.blocks) {
            struct block stepped = stepped_block(&twins->stepped, block);

            assert_same_steps(&stepped, live_find(&twins->marked.replayed.blocks, block->id));
            assert_int_equal(block->steps_before, 0);
        }
        twins_free(twins);
    }
}

static int64_t step_of(const struct twins *twins, uint64_t id)
{
    struct block block = stepped_block(&twins->stepped, &(struct block){.id = id});

    return birth_step_of(&block);
}

/* Block 1 comes before the steps, and blocks 2 to 4 in steps 0 to 2. Block 5 is among the missing
 * events, which may have ended step 2. */
static void a_block_near_missing_events_is_in_no_known_step(void **state)
{
    struct twins *twins = twins_new();

    (void)state;
    for (int block = 1; block <= 4; block++) {
        if (block > 1)
            send_boundary(twins, true);
        apply(&twins->marked, 0, 10);
        apply(&twins->unmarked, 0, 10);
    }
    apply(&twins->unmarked, 0, 10);
    numbering_resume(&twins->stepped, 9);

    const int64_t steps[] = {NO_STEP, 0, 1, NO_STEP, NO_STEP};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_int_equal(step_of(twins, i + 1), steps[i]);
    assert_int_equal(twins->stepped.step_count, 3);
    assert_int_equal(open_step_of(&twins->stepped), NO_STEP);
    assert_int_equal(stepped_space(&twins->stepped, HOST_SPACE).peak.step, NO_STEP);
    twins_free(twins);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_and_peaks_are_numbered_as_if_marked),
        cmocka_unit_test(a_block_near_missing_events_is_in_no_known_step),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
