/* The memory breakdown of a GPU, and the causes of failures, on scripted events. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "scripted_job.h"
#include "text/text.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define DEVICE "cuda:0"
#define POOL "torch:cuda:0"

#define assert_breakdown(breakdown, tensors, cached, other)                                        \
    do {                                                                                           \
        assert_int_equal((breakdown).tensor_bytes, (tensors)*MIB);                                 \
        assert_int_equal((breakdown).cached_bytes, (cached)*MIB);                                  \
        assert_int_equal((breakdown).other_bytes, (other)*MIB);                                    \
    } while (0)

/* Addresses and sizes are in MiB. */
static uint64_t make(struct scripted_job *job, const char *space, uint64_t at, uint64_t size)
{
    return job_make_at(job, space, GIB + at * MIB, size * MIB, 0);
}

static uint64_t map_page(struct scripted_job *job, uint64_t at)
{
    uint64_t page = job_make_at(job, DEVICE, 0, 20 * MIB, BLOCK_HAS_HANDLE);

    job_place(job, page, GIB + at * MIB);
    return page;
}

static void fail_in_driver(struct scripted_job *job, uint64_t size, uint64_t device_free)
{
    job_gauge(job, DEVICE, GAUGE_DEVICE_FREE, device_free * MIB);
    job_fail(job, DEVICE, size * MIB);
}

static struct scripted_job *start_on_gpu(uint64_t capacity)
{
    struct scripted_job *job = job_start((struct scope){0});

    job_gauge(job, DEVICE, GAUGE_CAPACITY, capacity * MIB);
    return job;
}

static const struct device_model *first_device(const struct model *model)
{
    return &model->processes.items[0].devices.items[0];
}

static const struct failure *failure_of(const struct model *model, const char *space, size_t index)
{
    assert_true(index < space_of(model, space)->failures.count);
    return &space_of(model, space)->failures.items[index];
}

/* `unsaid` must be missing from the summary. Frees the model. */
static void check_words(struct model *model, const char *said, const char *unsaid)
{
    char *text = summary_of(model), *end = text;

    /* A sentence may break anywhere, so each run of white space becomes one space. */
    for (const char *at = text; *at; at++) {
        if (!strchr(" \n", *at))
            *end++ = *at;
        else if (end > text && end[-1] != ' ')
            *end++ = ' ';
    }
    *end = '\0';
    if (!strstr(text, said) || strstr(text, unsaid))
        fail_msg("expected '%s' and no '%s' in:\n%s", said, unsaid, text);
    free(text);
    model_free(model);
}

static void a_new_segment_is_the_pools_at_the_peak_that_it_sets(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(1000);

    make(job, DEVICE, 0, 7);
    make(job, DEVICE, 100, 100);
    make(job, POOL, 100, 60);

    struct model *model = job_finish(job);
    assert_breakdown(first_device(model)->at_peak, 60, 40, 7);
    assert_int_equal(first_device(model)->capacity_bytes, 1000 * MIB);
    check_words(model, "GPU 0 at its peak", "the tensor peak");
}

static void the_two_peaks_have_their_own_breakdowns(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(1000);

    make(job, DEVICE, 100, 100);
    job_free(job, make(job, "tf:GPU_0_bfc", 100, 90));
    make(job, "tf:GPU_0_bfc", 100, 10);
    job_free(job, make(job, DEVICE, 0, 50));

    struct model *model = job_finish(job);
    assert_breakdown(first_device(model)->at_pool_peak, 90, 10, 0);
    assert_breakdown(first_device(model)->at_peak, 10, 90, 50);
    check_words(model, "GPU 0 at the tensor peak", "fail");
}

static void a_pool_inside_a_pool_is_counted_once(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(1000);

    make(job, DEVICE, 0, 100);
    make(job, POOL, 0, 60);
    make(job, "pool:cache", 10, 30);
    make(job, "pool:on the host", 5000, 30);

    struct model *model = job_finish(job);
    assert_breakdown(first_device(model)->at_pool_peak, 60, 40, 0);
    assert_int_equal(space_of(model, "pool:cache")->device, 0);
    assert_int_equal(space_of(model, "pool:on the host")->device, NO_DEVICE);
    model_free(model);
}

static void pages_side_by_side_form_one_gap_and_segments_do_not(void **state)
{
    (void)state;
    for (int paged = 0; paged <= 1; paged++) {
        struct scripted_job *job = start_on_gpu(60);

        for (uint64_t at = 0; at < 60; at += 20)
            paged ? map_page(job, at) : make(job, DEVICE, at, 20);
        job_free(job, make(job, POOL, 0, 60));
        make(job, POOL, 0, 5);
        job_fail(job, POOL, 56 * MIB);

        struct model *model = job_finish(job);
        const struct breakdown *breakdown = &failure_of(model, POOL, 0)->gpu_state.breakdown;
        assert_breakdown(*breakdown, 5, 55, 0);
        assert_int_equal(breakdown->largest_gap_bytes, (paged ? 55 : 20) * MIB);
        model_free(model);
    }
}

static void one_error_of_pytorchs_is_one_event(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(130);

    make(job, DEVICE, 0, 100);
    make(job, POOL, 40, 10);
    uint64_t spare = make(job, DEVICE, 100, 20);
    job_free(job, make(job, POOL, 100, 20));
    fail_in_driver(job, 60, 10);
    job_free(job, spare);
    fail_in_driver(job, 60, 30);
    job_fail(job, POOL, 59 * MIB);

    struct model *model = job_finish(job);
    const struct failure *failure = failure_of(model, POOL, 0);
    assert_int_equal(failure->cause, CAUSE_FRAGMENTATION);
    assert_breakdown(failure->gpu_state.breakdown, 10, 90, 0);
    assert_int_equal(failure->gpu_state.breakdown.largest_gap_bytes, 50 * MIB);
    assert_int_equal(failure->gpu_state.free_bytes, 30 * MIB);
    assert_int_equal(failure_of(model, DEVICE, 0)->outcome, OUTCOME_PASSED_ON);
    assert_int_equal(unrecovered_count(space_of(model, DEVICE)), 0);
    check_words(model, "expandable_segments:True", "In all,");
}

static void a_request_in_pages_that_fails_twice_is_one_event(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(65);

    map_page(job, 0);
    make(job, POOL, 0, 20);
    for (int round = 0; round < 2; round++) {
        uint64_t first = job_make_at(job, DEVICE, 0, 20 * MIB, BLOCK_HAS_HANDLE);
        uint64_t second = job_make_at(job, DEVICE, 0, 20 * MIB, BLOCK_HAS_HANDLE);
        fail_in_driver(job, 20, 5);
        job_free(job, first);
        job_free(job, second);
    }
    job_fail(job, POOL, 60 * MIB);

    struct model *model = job_finish(job);
    assert_int_equal(space_of(model, DEVICE)->folded_count, 2);
    assert_int_equal(failure_of(model, POOL, 0)->gpu_state.free_bytes, 45 * MIB);
    assert_breakdown(first_device(model)->at_peak, 20, 0, 0);
    assert_int_equal(first_device(model)->at_peak.unmapped_bytes, 40 * MIB);
    check_words(model, "The GPU did not have room: 45.0 MiB of its 65.0 MiB was free",
                "fragmentation");
}

static void a_failure_that_the_pool_recovers_from_is_no_error(void **state)
{
    (void)state;
    /* PyTorch asks again for the same, and TensorFlow for less. */
    for (uint64_t granted = 80; granted >= 70; granted -= 10) {
        struct scripted_job *job = start_on_gpu(100);

        fail_in_driver(job, 80, 75);
        job->thread = 2;
        make(job, DEVICE, 200, 1);
        job->thread = 0;
        make(job, DEVICE, 0, granted);
        make(job, POOL, 0, 10);

        struct model *model = job_finish(job);
        assert_int_equal(failure_of(model, DEVICE, 0)->outcome, OUTCOME_RECOVERED);
        check_words(model, "1 allocation failed at first, and succeeded on a retry", "!");
    }
}

static void another_librarys_failure_stands(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(100);

    make(job, DEVICE, 0, 100);
    make(job, POOL, 0, 10);
    fail_in_driver(job, 30, 0);
    make(job, POOL, 10, 10);
    job_fail(job, POOL, 90 * MIB);

    struct model *model = job_finish(job);
    assert_int_equal(failure_of(model, DEVICE, 0)->outcome, OUTCOME_FAILED);
    assert_int_equal(failure_of(model, DEVICE, 0)->cause, CAUSE_KEPT_BY_POOL);
    check_words(model, "In all, 2 allocations failed", "fragmentation");
}

static void a_request_that_is_tried_twice_without_a_pool_is_one_event(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(100);

    make(job, DEVICE, 0, 90);
    fail_in_driver(job, 30, 6);
    fail_in_driver(job, 30, 6);

    struct model *model = job_finish(job);
    assert_int_equal(failure_of(model, DEVICE, 0)->outcome, OUTCOME_REPEATED);
    assert_int_equal(failure_of(model, DEVICE, 1)->outcome, OUTCOME_FAILED);
    assert_int_equal(failure_of(model, DEVICE, 1)->gpu_state.elsewhere_bytes, 4 * MIB);
    check_words(model, "which is 90% of the GPU's 100 MiB.", "In all,");
}

static void each_cause_has_its_words(void **state)
{
    (void)state;
    /* The pool has 1,000 MiB with gaps of 100 and 200. A device_free of 0 means that the driver is
     * not asked. */
    static const struct {
        uint64_t capacity, device_free, request;
        enum failure_cause cause;
        const char *words;
    } cases[] = {
        {1100, 50, 400, CAUSE_FULL_DEVICE, "a smaller batch"},
        {1100, 50, 1200, CAUSE_FULL_DEVICE, "larger than its whole 1.07 GiB"},
        {1100, 50, 250, CAUSE_FRAGMENTATION,
         "300 MiB unused, and its largest free piece was 200 MiB"},
        {1100, 50, 340, CAUSE_FRAGMENTATION, "Another 50.0 MiB was free on the GPU"},
        {1100, 50, 150, CAUSE_FRAGMENTATION, "for another CUDA stream"},
        {8000, 50, 400, CAUSE_HELD_ELSEWHERE, "used 6.79 GiB of its 7.81 GiB"},
        {8000, 7000, 400, CAUSE_UNKNOWN, "The GPU had enough room"},
        {8000, 0, 400, CAUSE_FULL_POOL, "set_per_process_memory_fraction"},
        {1050, 0, 400, CAUSE_FULL_DEVICE, "it has 1.03 GiB in all"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scripted_job *job = start_on_gpu(cases[i].capacity);

        make(job, DEVICE, 0, 1000);
        make(job, POOL, 100, 700);
        if (cases[i].device_free)
            fail_in_driver(job, cases[i].request, cases[i].device_free);
        job_fail(job, POOL, cases[i].request * MIB);

        struct model *model = job_finish(job);
        assert_int_equal(failure_of(model, POOL, 0)->cause, cases[i].cause);
        check_words(model, cases[i].words,
                    cases[i].cause == CAUSE_FRAGMENTATION ? "was full" : "fragmentation");
    }
}

static void a_little_cached_memory_in_a_full_device_is_no_fragmentation(void **state)
{
    (void)state;
    struct scripted_job *job = start_on_gpu(1001);

    make(job, DEVICE, 0, 1000);
    make(job, POOL, 10, 980);
    fail_in_driver(job, 20, 1);
    job_fail(job, POOL, 12 * MIB);
    check_words(job_finish(job), "The GPU did not have room", "fragmentation");
}

/* Where the kept part begins, the pool has a segment in use and two empty ones. */
static struct scripted_job *wrapped_pool(const char *pool, uint64_t *empty)
{
    struct scripted_job *job = start_on_gpu(1000);

    job->unseen = true;
    make(job, DEVICE, 0, 7);
    make(job, DEVICE, 100, 100);
    *empty = make(job, DEVICE, 200, 50);
    make(job, DEVICE, 300, 30);
    job_gauge(job, pool, GAUGE_RESERVED, 180 * MIB);
    job_free(job, make(job, pool, 200, 50));
    job_free(job, make(job, pool, 300, 30));
    job_free(job, make(job, pool, 100, 100));
    make(job, pool, 100, 60);
    job_resume(job);
    return job;
}

static void after_a_wrap_the_pools_own_count_finds_its_empty_segments(void **state)
{
    (void)state;
    uint64_t empty;
    struct scripted_job *job = wrapped_pool(POOL, &empty);

    /* As empty_cache() does it: the count follows only with the pool's next report. */
    job_free(job, empty);
    fail_in_driver(job, 900, 863);
    job_gauge(job, POOL, GAUGE_RESERVED, 130 * MIB);
    job_fail(job, POOL, 900 * MIB);

    struct model *model = job_finish(job);
    const struct device_model *device = first_device(model);
    assert_breakdown(device->at_peak, 60, 120, 7);
    assert_false(device->at_peak.cached_is_guessed);
    assert_false(is_known(device->at_peak.largest_gap_bytes));
    assert_true(device->pool_peak_is_gone && !device->peak_is_gone);
    assert_breakdown(failure_of(model, DEVICE, 0)->gpu_state.breakdown, 60, 70, 7);
    assert_true(failure_of(model, DEVICE, 0)->gpu_state.breakdown.cached_is_guessed);
    assert_breakdown(failure_of(model, POOL, 0)->gpu_state.breakdown, 60, 70, 7);
    assert_false(failure_of(model, POOL, 0)->gpu_state.breakdown.cached_is_guessed);
    check_words(model, "its peak*", "~");
}

static void after_a_wrap_a_declared_pools_cached_memory_is_a_guess(void **state)
{
    (void)state;
    uint64_t empty;
    struct model *model = job_finish(wrapped_pool("pool:own", &empty));

    assert_breakdown(first_device(model)->at_peak, 60, 40, 87);
    check_words(model, "~40.0 MiB", "~60.0 MiB");
}

static void a_pool_over_an_unseen_device_has_only_its_own_count(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    job_gauge(job, POOL, GAUGE_RESERVED, 100 * MIB);
    make(job, POOL, 0, 60);

    struct model *model = job_finish(job);
    const struct breakdown *breakdown = &first_device(model)->at_pool_peak;
    assert_int_equal(breakdown->tensor_bytes, 60 * MIB);
    assert_int_equal(breakdown->cached_bytes, 40 * MIB);
    assert_false(is_known(breakdown->other_bytes) || is_known(breakdown->total_bytes));
    check_words(model, "unknown", "EiB");
}

static void the_breakdown_keeps_to_the_chosen_steps_and_sees_every_size(void **state)
{
    (void)state;
    struct scripted_job *job = job_start(
        (struct scope){.min_size = 50 * MIB, .some_steps = true, .first_step = 1, .end_step = 2});

    job_begin_step(job, "train");
    make(job, DEVICE, 0, 100);
    job_free(job, make(job, POOL, 0, 100));
    make(job, POOL, 0, 10);
    job_begin_step(job, "train");
    job_begin_step(job, "train");
    make(job, DEVICE, 100, 500);

    struct model *model = job_finish(job);
    assert_breakdown(first_device(model)->at_peak, 10, 90, 0);
    assert_int_equal(first_device(model)->at_pool_peak.step, 1);
    model_free(model);
}

static void each_rank_of_a_job_gets_a_row(void **state)
{
    (void)state;
    struct scripted_job *job = job_start((struct scope){0});

    for (int rank = 0; rank < 8; rank++) {
        job_spawn(job, 200 + rank, "python");
        job->current->ledger.rank = rank;
        job_begin_step(job, "train");
        make(job, phrase_format("cuda:%d", rank).text, 0, 100);
        make(job, phrase_format("torch:cuda:%d", rank).text, 0, 90 - rank);
    }
    check_words(job_finish(job), "GPU 7 at its peak, rank 7", "more GPUs");
}

/* Walking the blocks at each failure would take 10^10 steps. */
static void many_failures_among_many_blocks(void **state)
{
    (void)state;
    const uint64_t count = 100000;
    struct scripted_job *job = start_on_gpu(2 * count);

    make(job, DEVICE, 0, 2 * count);
    for (uint64_t i = 0; i < count; i++) {
        make(job, POOL, 2 * i, 1);
        fail_in_driver(job, 2 * count, 0);
        job_fail(job, POOL, 2 * count * MIB);
    }

    struct model *model = job_finish(job);
    const struct breakdown *last =
        &failure_of(model, POOL, MAX_LISTED_FAILURES - 1)->gpu_state.breakdown;
    assert_breakdown(*last, count, count, 0);
    assert_int_equal(last->largest_gap_bytes, MIB);
    assert_int_equal(space_of(model, DEVICE)->folded_count, count);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_segment_is_the_pools_at_the_peak_that_it_sets),
        cmocka_unit_test(the_two_peaks_have_their_own_breakdowns),
        cmocka_unit_test(a_pool_inside_a_pool_is_counted_once),
        cmocka_unit_test(pages_side_by_side_form_one_gap_and_segments_do_not),
        cmocka_unit_test(one_error_of_pytorchs_is_one_event),
        cmocka_unit_test(a_request_in_pages_that_fails_twice_is_one_event),
        cmocka_unit_test(a_failure_that_the_pool_recovers_from_is_no_error),
        cmocka_unit_test(another_librarys_failure_stands),
        cmocka_unit_test(a_request_that_is_tried_twice_without_a_pool_is_one_event),
        cmocka_unit_test(each_cause_has_its_words),
        cmocka_unit_test(a_little_cached_memory_in_a_full_device_is_no_fragmentation),
        cmocka_unit_test(after_a_wrap_the_pools_own_count_finds_its_empty_segments),
        cmocka_unit_test(after_a_wrap_a_declared_pools_cached_memory_is_a_guess),
        cmocka_unit_test(a_pool_over_an_unseen_device_has_only_its_own_count),
        cmocka_unit_test(the_breakdown_keeps_to_the_chosen_steps_and_sees_every_size),
        cmocka_unit_test(each_rank_of_a_job_gets_a_row),
        cmocka_unit_test(many_failures_among_many_blocks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
