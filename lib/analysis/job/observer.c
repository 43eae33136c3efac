/* Describes one trace as a run: its launcher, its node, and who used which card. */
#include <stdlib.h>

#include "analysis/core/observer.h"
#include "analysis/job/family.h"
#include "base/amounts.h"

struct job_state {
    struct model *model;
    const struct sums *sums;
    const char *host; /* the first process's */
};

struct first_block {
    uint64_t id;
    uint32_t stack;
};

struct process_state {
    struct job_state *job;
    ARRAY(struct first_block) firsts; /* by the ledger's spaces */
};

static void *open_job(const struct request *request, struct model *model)
{
    struct job_state *job = must_calloc(1, sizeof(*job));

    (void)request;
    job->model = model;
    return job;
}

static void *begin(void *shared, const struct process_context *context)
{
    struct process_state *state = must_calloc(1, sizeof(*state));
    const char *host = context->process->ledger.host;

    state->job = shared;
    if (!state->job->host)
        state->job->host = names_copy(&context->model->names, host ? host : "");
    state->job->sums = context->job_sums;
    return state;
}

static void note_block(struct process_state *state, const struct block *block)
{
    while (state->firsts.count <= block->space)
        ARRAY_PUSH(state->firsts, (struct first_block){0});

    struct first_block *first = &state->firsts.items[block->space];
    if (!first->id || block->id < first->id)
        *first = (struct first_block){block->id, block->origin.stack};
}

static bool moves_a_block(const struct event *event)
{
    return event->kind == EVENT_ALLOC || event->kind == EVENT_FREE || event->kind == EVENT_REPLACE;
}

static void see_event(void *process, const struct process_context *context,
                      const struct event *event)
{
    struct process_state *state = process;
    const struct block *block = event->kind == EVENT_FREE ? &event->freed : &event->made;

    if (event->kind == EVENT_RESUME) {
        FOR_EACH_LIVE(live, &context->process->blocks)
            note_block(state, live);
    } else if (moves_a_block(event) && context->process->ledger.spaces.items[block->space].gpu) {
        note_block(state, block);
    }
}

static void add_gpu_users(struct process_state *state, const struct process_context *context,
                          const struct process_model *process)
{
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space_model *space = &process->spaces.items[i];
        const struct device_model *device = device_of(process, space->device);

        if (space->kind != SPACE_DEVICE || !device || !device->gpu || !space->peak.bytes)
            continue;
        uint32_t stack = i < state->firsts.count ? state->firsts.items[i].stack : 0;
        struct run_gpu *gpu = run_gpu_named(&context->model->run, state->job->host, device->gpu);
        struct gpu_user user = {
            .pid = process->pid,
            .ordinal = device->ordinal,
            .rank = process->rank,
            .peak_bytes = space->peak.bytes,
            .first_site = locate_site(context->locator, context->process, stack),
        };
        ARRAY_PUSH(gpu->users, user);
        if (is_known(device->capacity_bytes))
            gpu->capacity_bytes = device->capacity_bytes;
        if (user.peak_bytes > gpu->peak_bytes)
            gpu->peak_bytes = user.peak_bytes;
    }
}

static void note_assignment(struct job_state *job, const struct assignment *assignment,
                            struct membership *member)
{
    struct run_model *run = &job->model->run;
    struct names *names = &job->model->names;

    member->launcher = (enum launcher)assignment->launcher;
    member->role = *assignment->role ? names_copy(names, assignment->role) : NULL;
    if (!member->launcher || (run->launcher && member->launcher > run->launcher))
        return;
    if (assignment->world_size || member->launcher != run->launcher)
        run->world_size = assignment->world_size;
    if (*assignment->run)
        run->id = names_copy(names, assignment->run);
    run->launcher = member->launcher;
}

static void end(void *shared, const struct process_context *context, struct process_model *process)
{
    struct process_state *state = shared;

    note_assignment(state->job, &context->process->ledger.assignment, &process->member);
    add_gpu_users(state, context, process);
    free(state->firsts.items);
    free(state);
}

static uint64_t possible_pss(const struct job *job)
{
    const struct job_resident_totals *totals = &job->resident.totals;

    return most_of(job->family.possible_pss,
                   totals->most_rss ? totals->most_rss + totals->most_unsampled : 0);
}

static void close_job(void *shared, const struct trace_outcome *outcome, struct model *model)
{
    struct job_state *job = shared;
    struct run_model *run = &model->run;
    struct run_node node = {.host = job->host ? job->host : "", .trace_count = 1};

    ARRAY_PUSH(run->traces, (struct run_trace){
                                .host = node.host,
                                .start_unix_us = outcome->job.start_unix_us,
                                .complete = outcome->complete,
                                .lost_collector = outcome->job.family.lost_collector,
                                .peak_pss_bytes = outcome->job.resident.totals.peak_pss,
                                .possible_pss_bytes = possible_pss(&outcome->job),
                            });
    for (size_t i = 0; i < model->job_peaks.count; i++)
        ARRAY_PUSH(node.peaks, model->job_peaks.items[i]);
    ARRAY_PUSH(run->nodes, node);
    for (size_t i = 0; i < run->gpus.count; i++)
        sums_fill_gpu(job->sums, &run->gpus.items[i]);
    run_settle_gpus(run);
    settle_family(model, &outcome->job.family);
    free(job);
}

const struct observer run_observer = {
    .open = open_job,
    .begin = begin,
    .skips_small = observer_always_skips,
    .event = see_event,
    .end = end,
    .close = close_job,
};
