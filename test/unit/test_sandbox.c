/* Sampling where /proc tells as little as gVisor's. The texts are shortened from runsc 20221219. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "base/amounts.h"
#include "collect/sampling/job_sum.h"
#include "collect/sampling/shares.h"

#define MAPPING(line, rss, anonymous)                                                              \
    line "\nSize: 65536 kB\nRss: " #rss " kB\nPss: " #rss " kB\nAnonymous: " #anonymous " kB\n"    \
         "AnonHugePages:         0 kB\nVmFlags: rd wr mr mw me \n"

/* 49 MiB are anonymous, 56 are of a file and 42 are shared. */
static const char *const mappings[] = {
    MAPPING("00aca000-00b7d000 rw-p 00000000 00:00 0                  [heap]", 1024, 1024),
    MAPPING("7fb0e7a00000-7fb0ea201000 rw-p 00000000 00:00 0 ", 40960, 40960),
    MAPPING("7fb0ee400000-7fb0eea00000 rw-s 00000000 00:06 18         /dev/shm/y (deleted)", 6144,
            0),
    MAPPING("7fb0eea00000-7fb0eee00000 rw-s 00000000 00:04 3          /memfd:x (deleted)", 4096, 0),
    MAPPING("7fb0eee00000-7fb0f0e00000 rw-s 00000000 00:04 2          /dev/zero (deleted)", 32768,
            0),
    MAPPING("7fb0f0e00000-7fb0f4e00000 rw-p 00000000 00:08 407        /tmp/my data", 65536, 8192),
};

#define STATUS(rss) "Name:\tpython3\nVmSize:\t237156 kB\nVmRSS:\t" #rss " kB\nThreads:\t1\n"
#define AS_LISTED STATUS(150528)

struct job_of_three {
    struct space hosts[3];
    struct tracked processes[3], *members[3];
    struct collector collector;
};

static int set_up(void **state)
{
    struct job_of_three *job = must_calloc(1, sizeof(*job));
    char text[2048], *end = text;

    for (size_t i = 0; i < COUNT_OF(mappings); i++)
        end = stpcpy(end, mappings[i]);
    for (size_t i = 0; i < COUNT_OF(job->processes); i++) {
        struct tracked *process = job->members[i] = &job->processes[i];

        job->hosts[i].name = "host";
        process->ledger.spaces.items = &job->hosts[i];
        process->ledger.spaces.count = 1;
        kinds_parse(&process->sampled.kinds, fmemopen(text, strlen(text), "r"));
    }
    job->collector.processes.items = job->members;
    job->collector.processes.count = COUNT_OF(job->members);
    *state = job;
    return 0;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

static struct resident_sample take(struct tracked *process, const char *text, bool alone)
{
    struct proc_status status;

    assert_true(proc_parse_status(text, &status));
    share_take_status(process, &status, process->ledger.resident.last.time_us + 1, alone);
    return process->ledger.resident.last;
}

static void the_kinds_come_from_the_list_of_mappings(void **state)
{
    struct job_of_three *job = *state;
    struct resident_sample sample = take(job->processes, AS_LISTED, true);

    assert_int_equal(sample.anonymous, 49 * MIB);
    assert_int_equal(sample.file, 56 * MIB);
    assert_int_equal(sample.shared, 42 * MIB);
    assert_int_equal(sample.unknown, 0);
}

static void a_change_since_that_list_is_of_an_unknown_kind(void **state)
{
    struct job_of_three *job = *state;
    struct resident_sample risen = take(job->processes, STATUS(252928), true);
    struct resident_sample fallen = take(job->processes, STATUS(102400), true);

    assert_int_equal(risen.unknown, 100 * MIB);
    assert_int_equal(risen.file, 56 * MIB);
    assert_int_equal(fallen.unknown, 100 * MIB);
    assert_int_equal(sample_total(&fallen), 100 * MIB);
}

static void forked_workers_add_to_the_bound_and_not_to_the_peak(void **state)
{
    struct job_of_three *job = *state;
    const struct job_resident_totals *totals = &job->collector.job.resident.totals;

    for (size_t i = 0; i < COUNT_OF(job->processes); i++) {
        job->processes[i].ledger.resident.totals.inherited_at_fork = i ? 49 * MIB : 0;
        take(&job->processes[i], AS_LISTED, false);
        assert_false(share_needs_smaps(&job->processes[i], false));
    }
    share_sum_up(&job->collector, (struct ended_shares){0});
    assert_int_equal(totals->peak_pss, 147 * MIB);
    assert_int_equal(totals->most_rss, 3 * (147 * MIB));
}

static void what_a_worker_gains_may_be_its_parents_files(void **state)
{
    struct job_of_three *job = *state;
    struct tracked *worker = &job->processes[1];

    worker->ledger.resident.totals.inherited_at_fork = 49 * MIB;
    worker->sampled.kinds.file = 0;
    take(job->processes, AS_LISTED, false);
    assert_int_equal(take(worker, AS_LISTED, false).unknown, 56 * MIB);
    share_sum_up(&job->collector, (struct ended_shares){0});
    assert_int_equal(job->collector.job.resident.totals.peak_pss, 147 * MIB);
}

static void a_missed_peak_is_bounded_by_the_best_figure_there_is(void **state)
{
    struct job_of_three *job = *state;
    struct tracked *exited = &job->processes[0], *killed = &job->processes[1];
    struct tracked *after_exec = &job->processes[2];

    for (size_t i = 0; i < COUNT_OF(job->processes); i++) {
        job->hosts[i].peak.bytes = 1000 * MIB;
        take(&job->processes[i], AS_LISTED, false);
    }
    share_sum_up(&job->collector, (struct ended_shares){0});
    take(exited, AS_LISTED OWN_HIGH_WATER_LINE "409600 kB\n", false);
    take(after_exec, AS_LISTED OWN_CEILING_LINE "512000 kB\n", false);

    assert_int_equal(exited->ledger.resident.totals.peak_rss, 400 * MIB);
    assert_int_equal(share_unsampled(exited), (400 - 147) * MIB);
    assert_int_equal(after_exec->ledger.resident.totals.peak_rss, 147 * MIB);
    assert_int_equal(share_unsampled(after_exec), (500 - 147) * MIB);
    assert_int_equal(share_unsampled(killed), 1000 * MIB);
}

int main(void)
{
#define ON_A_JOB(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        ON_A_JOB(the_kinds_come_from_the_list_of_mappings),
        ON_A_JOB(a_change_since_that_list_is_of_an_unknown_kind),
        ON_A_JOB(forked_workers_add_to_the_bound_and_not_to_the_peak),
        ON_A_JOB(what_a_worker_gains_may_be_its_parents_files),
        ON_A_JOB(a_missed_peak_is_bounded_by_the_best_figure_there_is),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
