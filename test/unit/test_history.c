/* Histories, against a plain record of every block and every level. */
#include "unit.h"

#include <stdlib.h>

#include "model/history.h"
#include "scripted_job.h"

#define SLOTS 64
#define NEVER SIZE_MAX
#define MOST_RUN_LEVELS (3 * 2048 + 1)

/* Positions count the changes. */
struct true_block {
    uint64_t id, size, born_us, end_us;
    size_t made, freed;
    uint32_t steps_before, steps_by_end;
    enum block_class class_id;
};

struct truth {
    ARRAY(struct true_block) blocks;
    ARRAY(struct level) levels;
    ARRAY(size_t) begins; /* the position of the first change in each step */
    size_t slots[SLOTS];  /* indices of blocks, plus 1 */
    uint64_t live_bytes;
};

static void change_slot(struct scripted_job *job, struct truth *truth, uint64_t *seed)
{
    size_t *slot = &truth->slots[random_below(seed, 1 + random_below(seed, SLOTS))];
    struct true_block *old = *slot ? &truth->blocks.items[*slot - 1] : NULL;
    uint64_t size = 1 + random_below(seed, random_below(seed, 500) ? 1000 : 1000000), id = 0;
    uint32_t steps = (uint32_t)truth->begins.count;

    job->now_us += random_below(seed, 3);
    if (old) {
        old->freed = truth->levels.count;
        old->end_us = job->now_us;
        old->steps_by_end = steps;
        truth->live_bytes -= old->size;
    }
    if (old && random_below(seed, 4))
        job_free(job, old->id);
    else
        id = old ? job_replace(job, old->id, size) : job_make(job, "host", size);
    if (id) {
        ARRAY_PUSH(truth->blocks, (struct true_block){id, size, job->now_us, 0, truth->levels.count,
                                                      NEVER, steps, 0, CLASS_UNDECIDED});
        truth->live_bytes += size;
    }
    *slot = id ? truth->blocks.count : 0;
    ARRAY_PUSH(truth->levels, (struct level){job->now_us, truth->live_bytes, {0}, {0}});
}

static void classify(struct truth *truth)
{
    uint64_t last_us = truth->levels.items[truth->levels.count - 1].time_us;
    uint64_t span_us = last_us - truth->levels.items[0].time_us;
    uint32_t steps = (uint32_t)truth->begins.count;

    for (size_t i = 0; i < truth->blocks.count; i++) {
        struct true_block *block = &truth->blocks.items[i];
        bool is_freed = block->freed != NEVER;
        uint32_t begins = (is_freed ? block->steps_by_end : steps) - block->steps_before;
        uint64_t lifetime_us = (is_freed ? block->end_us : last_us) - block->born_us;

        if (steps ? begins >= (steps == 1 ? 1 : 2) : 2 * lifetime_us >= span_us)
            block->class_id = CLASS_PERSISTENT;
        else if (is_freed)
            block->class_id = CLASS_TEMPORARY;
        for (size_t at = block->made; at < block->freed && at < truth->levels.count; at++)
            truth->levels.items[at].class_bytes[block->class_id] += block->size;
    }
}

static struct model *run_randomly(struct truth *truth, uint64_t seed, size_t steps, size_t changes)
{
    struct scripted_job *job = job_start_for((struct request){.wants_history = true});

    *truth = (struct truth){0};
    for (size_t step = 0; step <= steps; step++) {
        if (step) {
            job_begin_step(job, "train");
            ARRAY_PUSH(truth->begins, truth->levels.count);
        }
        for (size_t i = 0; i < changes; i++)
            change_slot(job, truth, &seed);
    }
    classify(truth);
    return job_finish(job);
}

/* After the first, the timeline's levels must be true ones, in order, and hold the highest and the
 * lowest of each slice. */
static void check_timeline(const struct timeline *timeline, const struct level *levels,
                           size_t count)
{
    const struct level *kept = timeline->levels.items;
    size_t next = 1;

    for (size_t i = 0; i < count && next < timeline->levels.count; i++)
        next += memcmp(&kept[next], &levels[i], sizeof(*kept)) == 0;
    assert_int_equal(next, timeline->levels.count);
    assert_memory_equal(&kept[next - 1], &levels[count - 1], sizeof(*kept));
    if (!timeline->slice_us) {
        assert_int_equal(timeline->levels.count, count + 1);
        return;
    }
    for (size_t i = 0, first = 1; i < count; i++) {
        uint64_t slice = (levels[i].time_us - timeline->begin_us) / timeline->slice_us;
        bool above = false, below = false;

        while ((kept[first].time_us - timeline->begin_us) / timeline->slice_us < slice)
            first++;
        for (size_t j = first; j < next && j < first + 3; j++) {
            bool in_slice = (kept[j].time_us - timeline->begin_us) / timeline->slice_us == slice;
            above |= in_slice && kept[j].bytes >= levels[i].bytes;
            below |= in_slice && kept[j].bytes <= levels[i].bytes;
        }
        assert_true(above && below);
    }
}

static void check_detail(const struct truth *truth, const struct step_detail *detail)
{
    size_t first = truth->begins.items[detail->index];
    size_t end = detail->index + 1 < truth->begins.count ? truth->begins.items[detail->index + 1]
                                                         : truth->levels.count;
    struct tally expected[CLASS_COUNT] = {0}, found[CLASS_COUNT] = {0};

    check_timeline(&detail->timeline, &truth->levels.items[first], end - first);
    assert_memory_equal(detail->timeline.levels.items[0].class_bytes,
                        truth->levels.items[first - 1].class_bytes, sizeof(uint64_t) * CLASS_COUNT);
    for (size_t i = 0; i < truth->blocks.count; i++) {
        const struct true_block *block = &truth->blocks.items[i];
        bool was_live = block->made < end && block->freed >= first;

        expected[block->class_id].count += was_live;
        expected[block->class_id].bytes += was_live * block->size;
    }
    for (int class_id = 0; class_id < CLASS_COUNT; class_id++) {
        for (size_t i = 0; i < detail->blocks[class_id].count; i++) {
            struct sized_blocks blocks = detail->blocks[class_id].items[i];
            found[class_id].count += blocks.count;
            found[class_id].bytes += blocks.count * blocks.size;
        }
    }
    assert_memory_equal(found, expected, sizeof(found));
}

static void check_curves(const struct truth *truth, const struct history *history)
{
    struct cdf_point sizes[CDF_MAX_POINTS], lifetimes[CDF_MAX_POINTS];
    size_t size_count = cdf_unpack(&history->curves_by_bytes[CURVE_TEMPORARY], sizes);
    size_t lifetime_count = cdf_unpack(&history->lifetimes, lifetimes);

    for (size_t part = 0; part <= 4; part++) {
        struct cdf_point size = sizes[(size_count - 1) * part / 4];
        struct cdf_point lifetime = lifetimes[(lifetime_count - 1) * part / 4];
        uint64_t bytes = 0, blocks = 0;

        for (size_t i = 0; i < truth->blocks.count; i++) {
            const struct true_block *block = &truth->blocks.items[i];
            if (block->class_id == CLASS_TEMPORARY && block->size <= size.size)
                bytes += block->size;
            blocks += block->freed != NEVER && block->end_us - block->born_us <= lifetime.size;
        }
        assert_int_equal(size.blocks, bytes);
        assert_int_equal(lifetime.blocks, blocks);
    }
}

static void check_random_run(uint64_t seed, size_t steps, size_t changes)
{
    struct truth truth;
    struct model *model = run_randomly(&truth, seed, steps, changes);
    const struct history *history = space_of(model, "host")->history;

    assert_in_range(history->timeline.levels.count, 2, MOST_RUN_LEVELS);
    check_timeline(&history->timeline, truth.levels.items, truth.levels.count);
    check_curves(&truth, history);
    assert_int_equal(history->details.count, steps > 0);
    if (steps)
        check_detail(&truth, &history->details.items[0]);
    if (steps > 2)
        assert_in_range(history->details.items[0].index, 1, steps - 2);
    model_free(model);
    free(truth.blocks.items);
    free(truth.levels.items);
    free(truth.begins.items);
}

static void short_runs_keep_every_level(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++)
        check_random_run(seed, seed % 6, 200);
}

static void long_runs_keep_every_spike(void **state)
{
    (void)state;
    check_random_run(1, 0, 60000);
    check_random_run(2, 1, 30000);
    check_random_run(3, 4, 12000);
    check_random_run(4, 3000, 20);
}

static void run_step(struct scripted_job *job, const char *kind, uint64_t size)
{
    job->now_us += 10;
    job_begin_step(job, kind);
    job->now_us += 10;
    job_free(job, job_make(job, "host", size));
}

static void each_kind_has_a_typical_step(void **state)
{
    struct scripted_job *job = job_start_for((struct request){.wants_history = true});

    (void)state;
    for (int i = 0; i < 200; i++)
        run_step(job, i % 4 == 3 ? "train" : "eval",
                 i == 3 || i == 103 ? 9000
                 : i % 4 == 3       ? 100
                                    : 7);
    struct model *model = job_finish(job);
    const struct history *history = space_of(model, "host")->history;
    assert_int_equal(history->details.count, 2);
    assert_int_equal(history->details.items[0].blocks[CLASS_TEMPORARY].items[0].size, 100);
    assert_int_equal(history->details.items[1].blocks[CLASS_TEMPORARY].items[0].size, 7);
    model_free(model);
}

static void a_scope_narrows_the_timeline(void **state)
{
    struct scripted_job *job = job_start_for((struct request){
        .scope = {.min_size = 50, .some_steps = true, .first_step = 2, .end_step = 4},
        .wants_history = true,
        .has_detail_step = true,
        .detail_step = 3,
    });

    (void)state;
    job_make(job, "host", 1000);
    job_make(job, "host", 49);
    for (uint64_t i = 0; i < 6; i++)
        run_step(job, "train", 100 + i);
    struct model *model = job_finish(job);
    const struct history *history = space_of(model, "host")->history;
    const struct level expected[] = {
        {50, 1000, {0, 1000, 0}, {0}}, {60, 1102, {102, 1000, 0}, {0}},
        {60, 1000, {0, 1000, 0}, {0}}, {80, 1103, {103, 1000, 0}, {0}},
        {80, 1000, {0, 1000, 0}, {0}},
    };
    assert_int_equal(history->timeline.levels.count, COUNT_OF(expected));
    assert_memory_equal(history->timeline.levels.items, expected, sizeof(expected));
    assert_int_equal(history->timeline.end_us, 90);
    assert_int_equal(history->details.items[0].index, 3);
    model_free(model);
}

static void a_block_freed_unseen_has_no_class(void **state)
{
    struct scripted_job *job = job_start_for((struct request){.wants_history = true});

    (void)state;
    job_make(job, "host", 1000);
    uint64_t lost = job_make(job, "host", 30);
    run_step(job, "train", 100);
    job_damage(job);
    job_free(job, lost);
    run_step(job, "train", 100);
    job_recover(job);
    run_step(job, "train", 100);
    struct model *model = job_finish(job);
    const struct history *history = space_of(model, "host")->history;
    const struct level before = {20, 1130, {100, 1000, 0}, {0}},
                       after = {40, 1000, {0, 1000, 0}, {0}};
    assert_memory_equal(&history->timeline.levels.items[3], &before, sizeof(before));
    assert_memory_equal(&history->timeline.levels.items[5], &after, sizeof(after));
    assert_int_equal(history->missing_periods.count, 1);
    assert_int_equal(history->missing_periods.items[0].begin_us, 20);
    assert_int_equal(history->missing_periods.items[0].end_us, 40);
    model_free(model);
}

static void the_gpus_clock_moves_a_devices_levels(void **state)
{
    struct scripted_job *job =
        job_start_for((struct request){.wants_history = true, .gpu_clock = true});

    (void)state;
    job_begin_step(job, "train");
    job->now_us = 10;
    job->mark = 1;
    job_make_at(job, "cuda:0", 4096, 512, 0);
    job->now_us = 100;
    job_reach(job, 1, 70);
    struct model *model = job_finish(job);
    const struct history *history = space_of(model, "cuda:0")->history;
    assert_int_equal(history->timeline.levels.items[1].time_us, 70);
    assert_int_equal(history->details.items[0].timeline.levels.items[1].time_us, 70);
    assert_int_not_equal(history->curves_by_bytes[CURVE_ALL].length, 0);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_runs_keep_every_level),
        cmocka_unit_test(long_runs_keep_every_spike),
        cmocka_unit_test(each_kind_has_a_typical_step),
        cmocka_unit_test(a_scope_narrows_the_timeline),
        cmocka_unit_test(a_block_freed_unseen_has_no_class),
        cmocka_unit_test(the_gpus_clock_moves_a_devices_levels),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
