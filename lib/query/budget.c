#include "query/budget.h"

#include <inttypes.h>

#include "base/amounts.h"
#include "model/ending.h"
#include "model/resident.h"
#include "query/ranks.h"

/* The RAM use of a process that lives this long is sampled, unless something prevents it. */
#define SURELY_SAMPLED_US 2000000

/* Memory is not shared between machines, so the fullest one counts. */
static uint64_t peak_of_machine(const struct model *model, const char *level, uint64_t of_job)
{
    if (model->run.nodes.count < 2)
        return of_job;

    const struct run_node *node = fullest_node(&model->run, level);
    return node ? node_peak(node, level) : 0;
}

static bool has_every_process(const struct model *model)
{
    return model->processes.count == model->job_process_count;
}

static struct budget_usage resident_usage(const struct model *model)
{
    struct budget_usage usage = {.peak_bytes = UNKNOWN_BYTES};

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        uint64_t peak = process->resident ? process->resident->peak_pss_bytes : UNKNOWN_BYTES;
        if (is_known(peak) && (!usage.fullest.process || peak > usage.peak_bytes))
            usage = (struct budget_usage){.peak_bytes = peak, .fullest.process = process};
    }
    if (usage.fullest.process && has_every_process(model) && is_known(job_peak_pss(model))) {
        if (model->run.untraced.count &&
            model->run.untraced.items[0].process.peak_bytes > usage.peak_bytes)
            usage.fullest_untraced = &model->run.untraced.items[0].process;
        usage.peak_bytes = peak_of_machine(model, PSS_LEVEL, job_peak_pss(model));
        usage.is_a_sum = model->processes.count > 1 || model->run.untraced.count;
    }
    return usage;
}

struct budget_usage budget_usage_of(const struct model *model, const char *space)
{
    if (strcmp(space, RESIDENT_SPACE) == 0)
        return resident_usage(model);

    struct process_space fullest = fullest_in(model, space);
    if (!fullest.space)
        return (struct budget_usage){.peak_bytes = UNKNOWN_BYTES};

    /* Each process has its own numbers for the GPUs, so a sum over processes could mix several
     * GPUs. */
    uint64_t own = fullest.space->peak.bytes;
    uint64_t all = fullest.space->device == NO_DEVICE && has_every_process(model)
                       ? peak_of_machine(model, space, job_peak_of(model, space))
                       : own;
    return (struct budget_usage){all > own ? all : own, fullest, NULL, all > own};
}

static const struct doubt no_doubt;

/* Everything that the check of one budget needs. */
struct budget_check {
    const struct model *model;
    const struct selection *selection;
    const struct budget *budget;
    const struct budget_usage *usage;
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

static struct doubt doubt_about_events(const struct budget_check *check)
{
    if (check->model->gaps & GAP_UNSEEN_PROGRAM)
        return (struct doubt){.kind = DOUBT_UNRECORDED_PROGRAM};
    if (!has_lost_events(check->model, check->is_resident))
        return no_doubt;
    return (struct doubt){.kind = DOUBT_EVENTS_LOST};
}

/* If the user selected ranks or pids, it does not matter that other ranks are missing. */
static struct doubt doubt_about_ranks(const struct budget_check *check)
{
    const struct run_model *run = &check->model->run;
    const struct selection *selection = check->selection;

    if (run->ranks.count >= run->world_size || selection->ranks.count || selection->pids.count)
        return no_doubt;
    return (struct doubt){DOUBT_RANKS_MISSING, .count = run->ranks.count,
                          .amount = run->world_size};
}

static bool has_all_chosen_steps(const struct budget_check *check,
                                 const struct process_model *process)
{
    const struct scope *scope = &check->model->scope;

    return !check->is_resident && scope->some_steps &&
           process->status.stop_cause == STOP_MAX_STEPS &&
           (!process->step_count || scope->end_step <= process->step_count);
}

static bool has_lost_chosen_events(const struct budget_check *check,
                                   const struct process_model *process)
{
    const struct scope *scope = &check->model->scope;

    if (check->is_resident || scope_is_whole(scope) || !process->partial)
        return false;
    return !scope->some_steps ||
           (process->step_count && scope->first_step < process->first_seen_step);
}

static struct doubt doubt_about_process(const struct budget_check *check,
                                        const struct process_model *process)
{
    struct phrase name =
        phrase_format("%.100s (pid %" PRIu32 ")", program_of(process), process->pid);
    bool is_sampled = process->resident && is_known(process->resident->peak_pss_bytes);

    if (process->status.end == END_RUNNING)
        return (struct doubt){DOUBT_STILL_RUNNING, .process = name};
    if (process->status.end == END_STOPPED && !has_all_chosen_steps(check, process))
        return (struct doubt){.kind = check->is_resident ? DOUBT_SAMPLING_STOPPED_EARLY
                                                         : DOUBT_STOPPED_EARLY};
    if (has_lost_chosen_events(check, process))
        return (struct doubt){.kind = DOUBT_CHOSEN_EVENTS_LOST};
    if (check->is_resident && was_killed_unexpectedly(process))
        return (struct doubt){DOUBT_KILLED, .process = name};
    if (check->is_resident && !is_sampled &&
        process->end_us - process->start_us >= SURELY_SAMPLED_US &&
        !(process->resident && process->resident->inherited_bytes))
        return (struct doubt){DOUBT_PROCESS_NOT_SAMPLED, .process = name};
    return no_doubt;
}

static struct doubt doubt_about_processes(const struct budget_check *check)
{
    const struct model *model = check->model;
    struct doubt doubt = no_doubt;

    for (size_t i = 0; i < model->processes.count && doubt.kind == DOUBT_NONE; i++)
        doubt = doubt_about_process(check, &model->processes.items[i]);
    return doubt;
}

static bool is_chosen(const struct budget_check *check, const struct untraced_model *untraced)
{
    return !check->selection->pids.count && numbers_admit(&check->selection->ranks, untraced->rank);
}

/* The whole job's RAM use includes its untraced processes, but that of selected processes does
 * not. */
static bool includes_untraced(const struct budget_check *check)
{
    return check->is_resident && has_every_process(check->model);
}

static bool may_exceed(const struct budget_check *check, uint64_t bytes)
{
    return bytes > check->budget->limit_bytes - check->usage->peak_bytes;
}

/* Whether an untraced process could have taken the peak over the limit. A small one cannot have
 * used a framework or a GPU, but all its RAM may have been heap memory. */
static bool may_count(const struct budget_check *check, const struct untraced_process *process)
{
    const struct space_model *space = check->usage->fullest.space;

    if (check->is_resident)
        return !includes_untraced(check) && process->peak_bytes > check->budget->limit_bytes;
    return untraced_is_loss(process) ||
           (space->kind == SPACE_HOST_MEMORY && may_exceed(check, process->peak_bytes));
}

static struct doubt doubt_about_untraced(const struct budget_check *check)
{
    const struct run_model *run = &check->model->run;

    for (size_t i = 0; i < run->untraced.count; i++) {
        const struct untraced_process *process = &run->untraced.items[i].process;
        struct phrase name = untraced_title(process);

        if (!is_chosen(check, &run->untraced.items[i]))
            continue;
        if (process->flags & UNTRACED_IS_UNWATCHED)
            return (struct doubt){DOUBT_UNTRACED_UNKNOWN, .process = name};
        if (!(process->flags & UNTRACED_HAS_ENDED))
            return (struct doubt){DOUBT_UNTRACED_RUNNING, .process = name};
        if (may_count(check, process))
            return (struct doubt){DOUBT_UNTRACED_MAY_COUNT, name, .amount = process->peak_bytes};
    }
    return no_doubt;
}

/* Returns what all processes would have held if their peaks had come at the same time. */
static uint64_t sum_of_peaks(const struct budget_check *check)
{
    const struct model *model = check->model;
    uint64_t sum = 0;

    for (size_t i = 0; i < model->processes.count && !check->is_resident; i++) {
        const struct space_model *space =
            space_named(&model->processes.items[i], check->budget->space);
        sum += space ? space->peak.bytes : 0;
    }
    for (size_t i = 0; i < model->run.traces.count && check->is_resident; i++)
        sum += model->run.traces.items[i].peak_pss_bytes;
    return sum;
}

static struct doubt doubt_about_sums(const struct budget_check *check)
{
    const struct model *model = check->model;
    const struct space_model *space = check->usage->fullest.space;
    bool is_whole_job = has_every_process(model);
    bool is_a_sum = is_whole_job && (!space || space->device == NO_DEVICE);
    uint64_t limit = check->budget->limit_bytes, most = 0;

    if (is_a_sum && model->gaps & GAP_SUMS && model->run.traces.count > model->run.nodes.count)
        most = sum_of_peaks(check);
    else if (!is_a_sum && is_whole_job && model->gaps & GAP_PROCESSES)
        most = job_peak_of(model, check->budget->space);
    if (most <= limit)
        return no_doubt;
    return (struct doubt){DOUBT_SUM_UNKNOWN, .amount = most};
}

static struct doubt doubt_about_samples(const struct budget_check *check)
{
    const struct model *model = check->model;
    uint64_t unsampled = 0;

    if (!check->is_resident)
        return no_doubt;
    if (model->gaps & GAP_SAMPLES)
        return (struct doubt){.kind = DOUBT_JOB_NOT_SAMPLED};
    for (size_t i = 0; i < model->run.traces.count; i++) {
        const struct run_trace *trace = &model->run.traces.items[i];
        unsampled += excess_of(trace->possible_pss_bytes, trace->peak_pss_bytes);
    }
    if (!may_exceed(check, unsampled))
        return no_doubt;
    return (struct doubt){DOUBT_BETWEEN_SAMPLES, .amount = check->usage->peak_bytes + unsampled};
}

struct doubt doubt_about_budget(const struct model *model, const struct selection *selection,
                                const struct budget *budget, const struct budget_usage *usage)
{
    static struct doubt (*const questions[])(const struct budget_check *) = {
        doubt_about_events,   doubt_about_ranks, doubt_about_processes,
        doubt_about_untraced, doubt_about_sums,  doubt_about_samples,
    };
    const struct budget_check check = {model, selection, budget, usage,
                                       strcmp(budget->space, RESIDENT_SPACE) == 0};
    struct doubt doubt = no_doubt;

    for (size_t i = 0; i < COUNT_OF(questions) && doubt.kind == DOUBT_NONE; i++)
        doubt = questions[i](&check);
    return doubt;
}
