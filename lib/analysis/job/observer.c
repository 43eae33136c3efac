/* Describes one trace as a run: which process started which, which of them are launchers, ranks and
 * workers, and which used each GPU. */
#include <stdlib.h>

#include "analysis/core/observer.h"
#include "base/amounts.h"
#include "model/ending.h"
#include "query/importance.h"

/* ---- The process tree */

struct latest_of_pid {
    uint64_t pid_plus_1;
    struct process_model *process;
};

static struct process_model *latest_with(const struct map *pids, uint32_t pid)
{
    const struct latest_of_pid *entry = MAP_FIND(struct latest_of_pid, pids, (uint64_t)pid + 1);

    return entry ? entry->process : NULL;
}

static bool runs_same_command(const struct process_model *a, const struct process_model *b)
{
    return a->command.count == b->command.count &&
           (!a->command.count ||
            memcmp(a->command.items, b->command.items, a->command.count * sizeof(char *)) == 0);
}

static bool is_spawned_worker(const struct process_model *process)
{
    size_t count = process->command.count;

    return count && strcmp(process->command.items[count - 1], "--multiprocessing-fork") == 0;
}

/* Sets the process's parent and depth, and whether it is a worker. Returns the parent, or NULL. */
static struct process_model *place_in_tree(struct process_model *process, const struct map *pids)
{
    struct membership *member = &process->member;
    struct process_model *parent = latest_with(pids, process->pid);
    bool follows_exec = parent && parent->status.end == END_EXEC;

    if (!follows_exec)
        parent = latest_with(pids, process->ppid);
    if (!parent)
        return NULL;
    member->parent = parent->number;
    member->depth = parent->member.depth + !follows_exec;
    member->is_worker =
        process->status.end != END_EXEC &&
        (process->rank == NO_RANK || process->rank == parent->rank) &&
        (is_spawned_worker(process) || (!follows_exec && runs_same_command(process, parent)));
    return parent;
}

/* Whether the parent launched the child as a rank. A program that merely copies its own rank into
 * RANK for its children is not a launcher. */
static bool starts_rank(const struct process_model *parent, const struct process_model *child)
{
    if (child->rank == NO_RANK || child->rank == parent->rank ||
        steps_weight(parent) == STEPS_ARE_SURE)
        return false;
    return parent->rank == NO_RANK || child->member.launcher != parent->member.launcher;
}

/* A program that trains alone often sets RANK=0 itself, and its children inherit that, so rank 0
 * alone proves no launcher. */
static bool has_several_ranks(const struct model *model)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        if (model->processes.items[i].rank > 0)
            return true;
    }
    return model->run.world_size > 1;
}

static void build_tree(struct model *model)
{
    struct process_model *processes = model->processes.items;
    struct process_model **parents = must_calloc(model->processes.count, sizeof(void *));
    struct map pids = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        parents[i] = place_in_tree(&processes[i], &pids);
        MAP_INSERT(struct latest_of_pid, &pids, (uint64_t)processes[i].pid + 1)->process =
            &processes[i];
    }
    for (size_t i = has_several_ranks(model) ? model->processes.count : 0; i--;) {
        if (parents[i] &&
            (processes[i].member.is_launcher || starts_rank(parents[i], &processes[i])))
            parents[i]->member.is_launcher = true;
    }
    map_clear(&pids);
    free(parents);
}

static void list_ranks(struct model *model)
{
    struct process_model *processes = model->processes.items;
    struct run_model *run = &model->run;

    for (size_t i = 0; i < model->processes.count; i++)
        run->is_nested |= processes[i].member.is_launcher && processes[i].rank != NO_RANK;
    for (size_t i = 0; i < model->processes.count; i++) {
        struct membership *member = &processes[i].member;

        member->has_outer_rank = run->is_nested && member->launcher > run->launcher;
        if (processes[i].rank != NO_RANK && !member->has_outer_rank)
            ARRAY_PUSH(run->ranks, (uint32_t)processes[i].rank);
    }
    run_sort_ranks(run);
}

static int64_t rank_of_ancestor(const struct model *model, const struct job_family *family,
                                const struct untraced_process *untraced)
{
    for (size_t generation = 0; untraced && generation < MAX_UNTRACED; generation++) {
        uint32_t pid = untraced->pid, ppid = untraced->ppid;

        for (size_t i = model->processes.count; i--;) {
            if (model->processes.items[i].pid == pid || model->processes.items[i].pid == ppid)
                return model->processes.items[i].rank;
        }
        untraced = untraced_with(family, ppid);
    }
    return NO_RANK;
}

static void list_untraced(struct model *model, const struct job_family *family)
{
    for (size_t i = 0; i < family->untraced.count; i++) {
        const struct untraced_process *process = &family->untraced.items[i];

        ARRAY_PUSH(model->run.untraced, (struct untraced_model){
                                            .process = *process,
                                            .rank = rank_of_ancestor(model, family, process),
                                        });
    }
    model->run.untraced_count = family->untraced_count;
    run_sort_untraced(&model->run);
}

/* The processes must be in order of start, and each one's `member.launcher` must be set. */
static void describe_process_tree(struct model *model, const struct job_family *family)
{
    classify_endings(model);
    list_untraced(model, family);
    build_tree(model);
    list_ranks(model);
}

/* ---- The observer */

struct job_summary {
    struct model *model;
    const struct sums *sums;
    const char *host; /* the first process's host name */
};

/* The first block that a process allocated in a space. Its stack shows which line began to use that
 * GPU. */
struct first_block {
    uint64_t id;
    uint32_t stack;
};

struct gpu_user_tracker {
    struct job_summary *job;
    ARRAY(struct first_block) firsts; /* by the ledger's index of spaces */
};

static void *open_job(const struct request *request, struct model *model)
{
    struct job_summary *job = must_calloc(1, sizeof(*job));

    (void)request;
    job->model = model;
    return job;
}

static void *begin_process(void *job_state, const struct process_context *context)
{
    struct gpu_user_tracker *state = must_calloc(1, sizeof(*state));
    const char *host = context->process->ledger.host;

    state->job = job_state;
    if (!state->job->host)
        state->job->host = names_copy(&context->model->names, host ? host : "");
    state->job->sums = context->job_sums;
    return state;
}

static void note_block(struct gpu_user_tracker *state, const struct block *block)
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

static void on_event(void *process_state, const struct process_context *context,
                     const struct event *event)
{
    struct gpu_user_tracker *state = process_state;
    const struct block *block = event->kind == EVENT_FREE ? &event->freed : &event->made;

    if (event->kind == EVENT_RESUME) {
        FOR_EACH_LIVE(live, &context->process->blocks)
            note_block(state, live);
    } else if (moves_a_block(event) && context->process->ledger.spaces.items[block->space].gpu) {
        note_block(state, block);
    }
}

static void add_gpu_users(struct gpu_user_tracker *state, const struct process_context *context,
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

static void note_assignment(struct job_summary *job, const struct assignment *assignment,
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

static void end_process(void *process_state, const struct process_context *context,
                        struct process_model *process)
{
    struct gpu_user_tracker *state = process_state;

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

static void close_job(void *job_state, const struct trace_outcome *outcome, struct model *model)
{
    struct job_summary *job = job_state;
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
    run_finish_gpus(run);
    describe_process_tree(model, &outcome->job.family);
    free(job);
}

const struct observer job_observer = {
    .open = open_job,
    .begin = begin_process,
    .skips_heap_events = true,
    .event = on_event,
    .end = end_process,
    .close = close_job,
};
