#include "query/proof.h"

#include <inttypes.h>

#include "base/amounts.h"
#include "base/units.h"
#include "model/ending.h"
#include "model/resident.h"

/* A process that lives this long is sampled, unless something prevents it. */
#define SURELY_SAMPLED_US 2000000

struct inquiry {
    const struct model *model;
    const struct selection *selection;
    const struct budget *budget;
    const struct spending *spending;
    bool is_resident;
};

static bool has_lost_events(const struct model *model, bool is_resident)
{
    return model->gaps & GAP_EVENTS || (model->gaps & GAP_BLOCKS && !is_resident);
}

bool lacks_part_of(const struct model *model, const char *space)
{
    bool is_resident = strcmp(space, RESIDENT_SPACE) == 0;

    return has_lost_events(model, is_resident) || model->gaps & GAP_UNSEEN_PROGRAM ||
           model->gaps & (is_resident ? GAP_SAMPLES : GAP_UNTRACED);
}

static char *doubt_about_events(const struct inquiry *inquiry)
{
    if (inquiry->model->gaps & GAP_UNSEEN_PROGRAM)
        return must_strdup("A process went on to a program that was not recorded, and whose memory "
                           "is unknown. Run the job again, and let that program keep LD_PRELOAD.");
    if (!has_lost_events(inquiry->model, inquiry->is_resident))
        return NULL;
    return must_strdup("The trace lacks a part of the run, so the true peak may be higher. Mend "
                       "what the warnings above name, and run the job again.");
}

/* Traces that are named one by one are not checked against their launcher's count. */
static char *doubt_about_ranks(const struct inquiry *inquiry)
{
    const struct run_model *run = &inquiry->model->run;
    const struct selection *selection = inquiry->selection;

    if (run->ranks.count >= run->world_size || selection->ranks.count || selection->pids.count)
        return NULL;
    return must_format("The traces hold %zu of the run's %" PRIu32 " ranks. Give them all, or "
                       "choose those that you mean with --rank.",
                       run->ranks.count, run->world_size);
}

static bool has_all_chosen_steps(const struct inquiry *inquiry, const struct process_model *process)
{
    const struct scope *scope = &inquiry->model->scope;

    return !inquiry->is_resident && scope->some_steps &&
           process->status.stop_cause == STOP_MAX_STEPS &&
           (!process->step_count || scope->end_step <= process->step_count);
}

static bool has_lost_chosen_events(const struct inquiry *inquiry,
                                   const struct process_model *process)
{
    const struct scope *scope = &inquiry->model->scope;

    if (inquiry->is_resident || scope_is_whole(scope) || !process->partial)
        return false;
    return !scope->some_steps ||
           (process->step_count && scope->first_step < process->first_seen_step);
}

static char *doubt_about_process(const struct inquiry *inquiry, const struct process_model *process)
{
    const char *name = program_of(process);
    bool is_sampled = process->resident && is_known(process->resident->peak_pss_bytes);

    if (process->status.end == END_RUNNING)
        return must_format("%s (pid %" PRIu32 ") is still running, so the peak may yet rise. Check "
                           "again once the job has ended.",
                           name, process->pid);
    if (process->status.end == END_STOPPED && !has_all_chosen_steps(inquiry, process))
        return must_format("Recording stopped early, as MEMTRACE_MAX_STEPS asked. Run the job "
                           "without that%s.",
                           inquiry->is_resident ? "" : ", or choose recorded steps with --steps");
    if (has_lost_chosen_events(inquiry, process))
        return must_strdup("The ring has dropped events that --steps or --min-size needs. Leave "
                           "those out, or run the job with a larger MEMTRACE_MAX_SIZE.");
    if (inquiry->is_resident && is_casualty(process))
        return must_format("%s (pid %" PRIu32 ") was killed, and may have grown after its last "
                           "sample. Check a run that ends normally.",
                           name, process->pid);
    if (inquiry->is_resident && !is_sampled &&
        process->end_us - process->start_us >= SURELY_SAMPLED_US &&
        !(process->resident && process->resident->inherited_bytes))
        return must_format("The real memory of %s (pid %" PRIu32 ") could not be sampled. Set the "
                           "limit on host or on a pool instead.",
                           name, process->pid);
    return NULL;
}

static char *doubt_about_processes(const struct inquiry *inquiry)
{
    const struct model *model = inquiry->model;
    char *doubt = NULL;

    for (size_t i = 0; i < model->processes.count && !doubt; i++)
        doubt = doubt_about_process(inquiry, &model->processes.items[i]);
    return doubt;
}

static bool is_chosen(const struct inquiry *inquiry, const struct untraced_model *untraced)
{
    return !inquiry->selection->pids.count &&
           numbers_admit(&inquiry->selection->ranks, untraced->rank);
}

/* The job's PSS includes an untraced process, but no one process's does. */
static bool includes_untraced(const struct inquiry *inquiry)
{
    return inquiry->is_resident &&
           inquiry->model->processes.count == inquiry->model->job_process_count;
}

static bool may_exceed(const struct inquiry *inquiry, uint64_t bytes)
{
    return bytes > inquiry->budget->limit_bytes - inquiry->spending->peak_bytes;
}

/* A small helper cannot have held a framework or a device, but its pages may be host blocks. */
static bool may_count(const struct inquiry *inquiry, const struct untraced_process *process)
{
    const struct space_model *space = inquiry->spending->fullest.space;

    if (inquiry->is_resident)
        return !includes_untraced(inquiry) && process->peak_bytes > inquiry->budget->limit_bytes;
    return untraced_is_loss(process) ||
           (space->kind == SPACE_HOST_MEMORY && may_exceed(inquiry, process->peak_bytes));
}

static char *doubt_about_untraced(const struct inquiry *inquiry)
{
    const struct run_model *run = &inquiry->model->run;

    for (size_t i = 0; i < run->untraced.count; i++) {
        const struct untraced_process *process = &run->untraced.items[i].process;
        struct phrase name = untraced_title(process);

        if (!is_chosen(inquiry, &run->untraced.items[i]))
            continue;
        if (process->flags & UNTRACED_IS_UNWATCHED)
            return must_format("%s was not traced, and its memory is unknown. Run the job again, "
                               "and let that program keep LD_PRELOAD.",
                               name.text);
        if (!(process->flags & UNTRACED_HAS_ENDED))
            return must_format("%s is still running, untraced. Check again once it has ended.",
                               name.text);
        if (may_count(inquiry, process))
            return must_format(
                "%s held %s and was not traced. Limit the whole job's resident memory, which "
                "includes that, or choose the traced processes with --pid.",
                name.text, show_bytes(process->peak_bytes).text);
    }
    return NULL;
}

/* What all processes held if their peaks met. */
static uint64_t sum_of_peaks(const struct inquiry *inquiry)
{
    const struct model *model = inquiry->model;
    uint64_t sum = 0;

    for (size_t i = 0; i < model->processes.count && !inquiry->is_resident; i++) {
        const struct space_model *space =
            space_named(&model->processes.items[i], inquiry->budget->space);
        sum += space ? space->peak.bytes : 0;
    }
    for (size_t i = 0; i < model->run.traces.count && inquiry->is_resident; i++)
        sum += model->run.traces.items[i].peak_pss_bytes;
    return sum;
}

static char *doubt_about_sums(const struct inquiry *inquiry)
{
    const struct model *model = inquiry->model;
    const struct space_model *space = inquiry->spending->fullest.space;
    bool is_whole_job = model->processes.count == model->job_process_count;
    bool is_a_sum = is_whole_job && (!space || space->device == NO_DEVICE);
    uint64_t limit = inquiry->budget->limit_bytes, most = 0;

    if (is_a_sum && model->gaps & GAP_SUMS && model->run.traces.count > model->run.nodes.count)
        most = sum_of_peaks(inquiry);
    else if (!is_a_sum && is_whole_job && model->gaps & GAP_PROCESSES)
        most = job_peak_of(model, inquiry->budget->space);
    if (most <= limit)
        return NULL;
    return must_format("The ring has dropped a part of the run, and the peak may have been as high "
                       "as %s. Run the job with a larger MEMTRACE_MAX_SIZE.",
                       show_bytes(most).text);
}

static char *doubt_about_samples(const struct inquiry *inquiry)
{
    const struct model *model = inquiry->model;
    uint64_t unsampled = 0;

    if (!inquiry->is_resident)
        return NULL;
    if (model->gaps & GAP_SAMPLES)
        return must_strdup("Real memory was not sampled for a part of the job, as when the "
                           "collector was killed. Run the job again, or set the limit on host or "
                           "on a pool.");
    for (size_t i = 0; i < model->run.traces.count; i++) {
        const struct run_trace *trace = &model->run.traces.items[i];
        unsampled += excess_of(trace->possible_pss_bytes, trace->peak_pss_bytes);
    }
    if (!may_exceed(inquiry, unsampled))
        return NULL;
    return must_format("Between two samples, the peak may have been as high as %s. Leave the limit "
                       "that much room.",
                       show_bytes(inquiry->spending->peak_bytes + unsampled).text);
}

char *doubt_about_budget(const struct model *model, const struct selection *selection,
                         const struct budget *budget, const struct spending *spending)
{
    static char *(*const questions[])(const struct inquiry *) = {
        doubt_about_events,   doubt_about_ranks, doubt_about_processes,
        doubt_about_untraced, doubt_about_sums,  doubt_about_samples,
    };
    const struct inquiry inquiry = {model, selection, budget, spending,
                                    strcmp(budget->space, RESIDENT_SPACE) == 0};
    char *doubt = NULL;

    for (size_t i = 0; i < COUNT_OF(questions) && !doubt; i++)
        doubt = questions[i](&inquiry);
    return doubt;
}
