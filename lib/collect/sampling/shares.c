/* PSS takes a walk, and walks are rare. Between them it follows the counters: new anonymous pages
 * are the process's own, and new pages of files or shared memory may be another's already. Each
 * guess leans low, since a peak that is too high would stay for good. */
#include "collect/sampling/shares.h"

#include "base/amounts.h"

#define FIRST_GUESS (64 * MIB)

static uint64_t shareable_pss(const struct proc_walk *walk)
{
    return walk->pss_file + walk->pss_shared;
}

static bool is_negligible(uint64_t bytes, const struct proc_status *status)
{
    return bytes <= rss_of(status) / NEGLIGIBLE_PART;
}

bool share_needs_walks(const struct tracked *process, bool alone)
{
    const struct proc_status *status = &process->sampled.status;

    return shares_by_fork(process, alone) || !is_negligible(shareable(status), status);
}

bool share_is_stale(const struct tracked *process)
{
    const struct sampled *sampled = &process->sampled;
    uint64_t change = distance_of(shareable(&sampled->status), sampled->walk.file_and_shared);

    return !sampled->is_walked || !is_negligible(change, &sampled->status);
}

static uint64_t anonymous_share(const struct tracked *process, bool alone)
{
    const struct sampled *sampled = &process->sampled;
    uint64_t of_others = sampled->is_walked
                             ? excess_of(sampled->walk.anonymous, sampled->walk.pss_anonymous)
                             : process->ledger.resident.totals.inherited_at_fork;

    return excess_of(sampled->status.anonymous, shares_by_fork(process, alone) ? of_others : 0);
}

static void add_shareable_share(const struct sampled *sampled, bool alone,
                                struct resident_sample *share)
{
    const struct proc_status *status = &sampled->status;
    const struct proc_walk *walk = &sampled->walk;
    uint64_t growth = excess_of(shareable(status), walk->file_and_shared);
    uint64_t gone = excess_of(walk->file_and_shared, shareable(status));

    /* Other jobs can share them too, so a guess goes only a little way past what was measured. */
    if (!is_negligible(growth, status))
        growth = alone ? least_of((uint64_t)((double)growth * (1 - sampled->others_part)),
                                  most_of(shareable_pss(walk), FIRST_GUESS))
                       : 0;
    share->shared = least_of(status->shared, walk->pss_shared + growth);
    growth -= excess_of(share->shared, walk->pss_shared);
    gone = excess_of(gone, excess_of(walk->pss_shared, share->shared));
    /* A kernel that does not split PSS leaves all of it under files. */
    share->file =
        least_of(shareable(status) - share->shared, excess_of(walk->pss_file + growth, gone));
}

static struct anonymous_facts facts_of(const struct tracked *process)
{
    const struct proc_status *status = &process->sampled.status;
    const struct space *spaces = process->ledger.spaces.items, *host = &spaces[HOST_SPACE];
    struct anonymous_facts facts = {
        .anonymous = status->anonymous + status->swapped,
        .file = status->file,
        .host = host->live.bytes,
        .host_peak = host->peak.bytes,
        .host_freed = host->allocations.bytes - host->live.bytes,
    };

    for (size_t i = 0; i < process->ledger.spaces.count; i++) {
        if (strcmp(spaces[i].name, "mmap") == 0)
            facts.mmap = spaces[i].live.bytes;
    }
    return facts;
}

static struct resident_sample sample_of(struct tracked *process, uint64_t time_us)
{
    struct sampled *sampled = &process->sampled;
    struct anonymous_facts facts = facts_of(process);
    struct resident_sample sample = {
        .time_us = time_us,
        .anonymous = sampled->status.anonymous,
        .file = sampled->status.file,
        .shared = sampled->status.shared,
        .swapped = sampled->status.swapped,
    };

    anonymous_split(&sampled->parts, &facts, &sample);
    sample.copied = take_from(&sample.inherited, sampled->copied);
    sample_fit_parts(&sample);
    return sample;
}

static void keep_sample(struct tracked *process, const struct resident_sample *sample)
{
    struct resident *resident = &process->ledger.resident;

    resident->last = *sample;
    if (sample_total(sample) >= sample_total(&resident->highest))
        resident->highest = *sample;
    watch_kept(&process->sampled.kept, sample, excess_of(sample->time_us, process->ledger.start_us),
               &resident->most_kept);
}

void share_take_status(struct tracked *process, const struct proc_status *status, uint64_t time_us,
                       bool alone)
{
    struct sampled *sampled = &process->sampled;
    struct resident_totals *totals = &process->ledger.resident.totals;
    struct proc_status before = sampled->status;

    sampled->status = *status;

    struct resident_sample share = sample_of(process, time_us);
    keep_sample(process, &share);
    share.anonymous = anonymous_share(process, alone);
    share.inherited = 0;
    add_shareable_share(sampled, alone, &share);

    uint64_t unmapped_share =
        least_of(excess_of(sampled->share.file + sampled->share.shared, share.file + share.shared),
                 excess_of(shareable(&before), shareable(status)));
    sampled->share_before = sample_total(&sampled->share);
    sampled->share = share;

    /* The kernel's high-water mark shows a peak that came and went between two samples. */
    uint64_t passed = 0;
    if (status->high_water > sampled->high_water)
        passed = excess_of(status->high_water + unmapped_share,
                           status->anonymous + most_of(shareable(status), shareable(&before)));
    sampled->share_between = sample_total(&share) + passed;
    raise_to(&sampled->high_water, status->high_water);
    raise_to(&totals->peak_rss, status->high_water);
    if (sampled->is_walked || !totals->inherited_at_fork)
        raise_to(&totals->peak_pss, least_of(sampled->share_between, totals->peak_rss));
}

/* Private pages beyond those that it has added itself were inherited. They also become private when
 * the others copy them or exit, so only as many count as it has had faults meanwhile. */
static void count_copies(struct tracked *process, const struct proc_walk *walk)
{
    struct sampled *sampled = &process->sampled;
    struct resident_totals *totals = &process->ledger.resident.totals;
    uint64_t added = most_of(excess_of(walk->anonymous, totals->inherited_at_fork),
                             process->ledger.spaces.items[HOST_SPACE].live.bytes);

    if (!sampled->parent_lives)
        return;

    uint64_t now = excess_of(walk->private_anonymous, added), before = sampled->private_inherited;
    sampled->copied +=
        least_of(excess_of(now, before), excess_of(walk->faulted_after, sampled->faulted));
    take_from(&sampled->copied, excess_of(before, now));
    sampled->private_inherited = now;
    sampled->faulted = walk->faulted_before;
    raise_to(&totals->most_copied, sampled->copied);
}

static void raise_peak_pss(struct tracked *process, const struct proc_walk *walk)
{
    struct resident_totals *totals = &process->ledger.resident.totals;

    raise_to(&totals->peak_rss, walk->anonymous + walk->file_and_shared);
    raise_to(&totals->peak_pss, walk->pss_anonymous + walk->pss_file + walk->pss_shared);
}

void share_take_walk(struct tracked *process, const struct proc_walk *walk)
{
    struct sampled *sampled = &process->sampled;
    uint64_t gained = excess_of(walk->file_and_shared, sampled->walk.file_and_shared);
    uint64_t own = excess_of(shareable_pss(walk), shareable_pss(&sampled->walk));

    if (sampled->is_walked && !is_negligible(gained, &sampled->status))
        sampled->others_part = (double)excess_of(gained, own) / (double)gained;
    sampled->is_walked = true;
    sampled->walk = *walk;
    count_copies(process, walk);
    raise_peak_pss(process, walk);
}

/* The others' shares date from the last sweep, so of this walk the job can count only what is
 * private. */
void share_take_own_readings(struct tracked *process, uint64_t time_us, bool alone)
{
    const struct own_readings *readings = &process->spool.header->readings;
    struct sampled *sampled = &process->sampled;
    struct proc_status status;
    struct proc_walk walk;
    bool has_walk = proc_walk_at_end(readings, &walk);

    if (!proc_status_at_end(readings, &status))
        return;
    if (has_walk && alone)
        share_take_walk(process, &walk);
    else if (has_walk)
        count_copies(process, &walk);
    share_take_status(process, &status, time_us, alone);
    if (!has_walk)
        return;

    uint64_t uncounted = excess_of(walk.private_anonymous, sampled->share.anonymous);
    if (sampled->parent_lives) {
        sampled->share.anonymous += uncounted;
        raise_to(&sampled->share_between, sample_total(&sampled->share));
    }
    raise_peak_pss(process, &walk);
}

static void add_share(struct resident_sample *sum, const struct resident_sample *share)
{
    sum->anonymous += share->anonymous;
    sum->file += share->file;
    sum->shared += share->shared;
    sum->swapped += share->swapped;
    sum->host += share->host;
    sum->blocks += share->blocks;
    sum->mappings += share->mappings;
    sum->kept += share->kept;
    sum->copied += share->copied;
}

/* Peaks that passed between two samples need not have met. So the job counts only the largest, on
 * top of what each process held at both samples. */
void share_sum_up(struct collector *collector, uint64_t departed_bytes)
{
    struct job_resident *job = &collector->job.resident;
    struct resident_sample sum = {0};
    uint64_t throughout = 0, largest_passing = departed_bytes;

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct sampled *sampled = &collector->processes.items[i]->sampled;
        uint64_t now = sample_total(&sampled->share), held = least_of(now, sampled->share_before);

        if (sampled->departed)
            continue;
        add_share(&sum, &sampled->share);
        raise_to(&sum.time_us, sampled->share.time_us);
        throughout += held;
        raise_to(&largest_passing, excess_of(sampled->share_between, held));
        sampled->share_between = 0;
    }
    raise_to(&job->totals.peak_pss, most_of(sample_total(&sum), throughout + largest_passing));
    if (!sample_total(&sum))
        return;
    sample_fit_parts(&sum);
    job->last = sum;
    if (sample_total(&sum) >= sample_total(&job->highest))
        job->highest = sum;
}
