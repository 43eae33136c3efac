#include "analysis/core/process_end.h"

#include <stdlib.h>

#include "analysis/core/timing.h"
#include "base/amounts.h"

static void finish_spaces(struct process_tracker *process)
{
    struct process_model *model = &process->model;

    model->spaces.count = model->spaces.capacity = process->spaces.count;
    model->spaces.items = must_calloc(process->spaces.count, sizeof(struct space_model));
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_tracker *space = &process->spaces.items[i];
        const struct space *totals = &process->now.ledger->spaces.items[i];

        space_finish(space);
        if (scope_is_whole(process->now.scope)) {
            space->model.allocations = totals->allocations;
            space->model.live_at_end = totals->live;
        }
        space->model.traits = totals->traits_seen;
        /* Where the sums are lost, the fullest process is still a lower bound. */
        sums_raise_peak(&process->job->sums, totals->name, space->model.peak.bytes);
        model->events += 2 * space->model.allocations.count - space->model.live_at_end.count;
        model->spaces.items[i] = space->model;
    }
}

static void describe_process(struct process_model *model, const struct stepped_process *steps,
                             struct names *names)
{
    const struct replayed_process *replayed = steps->replayed;
    const struct process *ledger = &replayed->ledger;

    model->number = ledger->number;
    model->pid = ledger->pid;
    model->ppid = ledger->ppid;
    model->rank = ledger->rank;
    model->host = names_copy(names, ledger->host ? ledger->host : "");
    for (size_t i = 0; i < ledger->command.count; i++)
        ARRAY_PUSH(model->command, names_copy(names, ledger->command.items[i]));
    for (size_t i = 0; i < ledger->notices.list.count; i++) {
        if (!ledger->notices.list.items[i].is_loss)
            ARRAY_PUSH(model->notices, names_copy(names, ledger->notices.list.items[i].text));
    }
    model->status = ledger->status;
    model->start_us = ledger->start_us;
    model->end_step = open_step_of(steps);
    model->step_count = steps->step_count;
    if (model->step_count && !model->stepping.source)
        model->stepping.source = STEPS_API;
    model->wrapped = replayed->wrapped;
    model->partial |= replayed->wrapped || replayed->damaged || !replayed->blocks_known;
}

struct process_model process_finish(struct process_tracker *process)
{
    const struct process_context *context = &process->observers.context;
    struct process_model *model = &process->model;

    describe_process(model, process->now.steps, names_of(process));
    model->end_us =
        most_of(model->status.end == END_RUNNING ? process->now.time_us : model->status.end_us,
                model->start_us);
    if (!model->seen_steps)
        model->first_seen_step = model->step_count;
    model->stepping.timing = time_steps(context->model, model, context->request->batch_size);
    finish_spaces(process);
    observers_end(&process->observers, model);

    struct process_model finished = *model;
    sums_leave(&process->job->sums, &process->summands);
    free(process->spaces.items);
    free(process);
    return finished;
}
