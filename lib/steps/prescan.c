#include "steps/prescan.h"

#include <stdlib.h>

#include "steps/detect.h"
#include "steps/iterations.h"
#include "steps/named.h"

/* A process during the first pass. */
struct surveyed {
    uint64_t position;
    struct event_groups event_groups;
    struct name_search names;
    struct iteration_search iterations;
    struct beat_search beats[EVENT_GROUP_COUNT];
};

/* One that has no steps from a better source, and may have a loop. */
struct suspect {
    struct event_groups event_groups;
    struct period_log logs[EVENT_GROUP_COUNT];
};

struct relative {
    uint32_t pid, ppid;
    bool has_rank;
    struct surveyed *surveyed; /* while the first pass is within its events */
    struct suspect *suspect;   /* or NULL */
};

struct prescan {
    const char *step_at;
    struct locator *locator; /* or NULL, without a name to look for */
    struct step_plans plans;
    ARRAY(struct relative) family; /* by process number */
};

/* Takes the plan, and keeps it if it is the first for this process that has steps. */
static void offer_plan(struct prescan *prescan, uint32_t number, struct step_plan plan)
{
    plan.number = number;
    if (plan.step_count && !plan_of(&prescan->plans, number))
        *MAP_INSERT(struct step_plan, &prescan->plans.by_number, number) = plan;
    else
        free(plan.boundaries.items);
}

/* ---- The first pass */

static void begin_process(struct prescan *prescan, uint32_t number)
{
    struct surveyed *process = must_calloc(1, sizeof(*process));

    process->names.name = prescan->step_at;
    process->names.locator = prescan->locator;
    while (prescan->family.count <= number)
        ARRAY_PUSH(prescan->family, (struct relative){0});
    prescan->family.items[number].surveyed = process;
}

static void follow_process(struct surveyed *process, const struct event *event)
{
    const struct process *ledger = &event->process->ledger;
    enum event_group event_group = event_group_of(&process->event_groups, event);

    process->position++;
    if (ledger->step_count)
        return;
    if (process->names.name)
        name_search_event(&process->names, event, process->position);
    if (event->kind == EVENT_UPDATE || event->kind == EVENT_RESUME ||
        (event->kind == EVENT_FAILURE && event->made.space != HOST_SPACE) ||
        (event->kind == EVENT_ALLOC && event_group == EVENT_GROUP_TENSORS))
        iteration_search_event(&process->iterations, event, process->position);
    if (event_group != EVENT_GROUP_ALL && !ledger->updates.iterations)
        beat_search_event(&process->beats[event_group], event);
}

static void follow_batches(struct trace_reader *preview, struct surveyed *process,
                           const struct replayed_process *replayed)
{
    struct batch batch;

    while (!process->names.name && trace_reader_batch(preview, replayed, UINT64_MAX, &batch)) {
        process->position += batch.count;
        if (!replayed->ledger.step_count && !replayed->ledger.updates.iterations)
            beat_search_batch(&process->beats[EVENT_GROUP_HOST], &batch);
    }
}

/* NULL if no lane has an anchor. */
static struct suspect *suspect_of(struct surveyed *process)
{
    struct suspect suspect = {0};
    size_t anchors = 0;

    for (enum event_group event_group = EVENT_GROUP_TENSORS; event_group < EVENT_GROUP_COUNT;
         event_group++) {
        suspect.logs[event_group].anchors = beat_search_end(&process->beats[event_group]);
        anchors += suspect.logs[event_group].anchors.count;
    }
    return anchors ? memcpy(must_calloc(1, sizeof(suspect)), &suspect, sizeof(suspect)) : NULL;
}

static void end_process(struct prescan *prescan, struct surveyed *process,
                        const struct process *ledger)
{
    offer_plan(prescan, ledger->number,
               (struct step_plan){.source = STEPS_API, .step_count = ledger->step_count});
    offer_plan(prescan, ledger->number, name_search_end(&process->names));
    offer_plan(prescan, ledger->number, iteration_search_end(&process->iterations, ledger));
    prescan->family.items[ledger->number] = (struct relative){
        ledger->pid, ledger->ppid, ledger->rank != NO_RANK, NULL, suspect_of(process)};
    free(process->event_groups.by_space.items);
    free(process);
}

static void read_first_pass(struct prescan *prescan, const struct trace_reader *reader)
{
    struct trace_reader *preview = trace_reader_preview(reader);

    trace_reader_skim(preview);
    for (struct event event; trace_reader_next(preview, &event);) {
        if (!event.process)
            continue;
        const struct process *ledger = &event.process->ledger;

        if (event.kind == EVENT_PROCESS_BEGIN)
            begin_process(prescan, ledger->number);

        struct surveyed *process = prescan->family.items[ledger->number].surveyed;
        if (event.kind == EVENT_PROCESS_END) {
            end_process(prescan, process, ledger);
        } else {
            follow_process(process, &event);
            follow_batches(preview, process, event.process);
        }
    }
    trace_reader_close(preview);
}

/* ---- The second, only for detection */

struct pid_entry {
    uint64_t pid_plus_1;
};

static bool has_pid(const struct map *pids, uint32_t pid)
{
    return MAP_FIND(struct pid_entry, pids, pid + 1ULL);
}

static void add_pid(struct map *pids, uint32_t pid)
{
    MAP_INSERT(struct pid_entry, pids, pid + 1ULL);
}

static bool has_plan(const struct prescan *prescan, size_t number)
{
    return plan_of(&prescan->plans, number);
}

static void acquit(struct relative *relative)
{
    free(relative->suspect);
    relative->suspect = NULL;
}

/* The descendants of a process that has steps load its data. */
static void acquit_workers(struct prescan *prescan)
{
    struct map parents = {0};

    for (size_t number = 1; number < prescan->family.count; number++) {
        struct relative *relative = &prescan->family.items[number];

        if (has_plan(prescan, number) || has_pid(&parents, relative->ppid)) {
            add_pid(&parents, relative->pid);
            acquit(relative);
        }
    }
    map_clear(&parents);
}

/* The ancestors of such a process only watch it, and so does whatever hands out ranks. */
static void acquit_launchers(struct prescan *prescan)
{
    struct map of_trainers = {0}, of_ranks = {0};

    for (size_t number = prescan->family.count; number-- > 1;) {
        struct relative *relative = &prescan->family.items[number];
        bool starts_trainer = has_pid(&of_trainers, relative->pid);

        if (starts_trainer || (!relative->has_rank && has_pid(&of_ranks, relative->pid)))
            acquit(relative);
        if (starts_trainer || has_plan(prescan, number))
            add_pid(&of_trainers, relative->ppid);
        if (relative->has_rank)
            add_pid(&of_ranks, relative->ppid);
    }
    map_clear(&of_trainers);
    map_clear(&of_ranks);
}

/* A shell's loop starts a process in each turn, and has no arrays of its own. */
static bool only_starts_others(const struct prescan *prescan, const struct period_log *log,
                               uint32_t pid, uint32_t steps)
{
    size_t children = 0;

    for (size_t number = 1; number < prescan->family.count; number++)
        children += prescan->family.items[number].ppid == pid;
    return children >= steps && !whole_event_group(log).large_bytes;
}

static void judge_suspect(struct prescan *prescan, struct suspect *suspect,
                          const struct process *ledger)
{
    for (enum event_group event_group = EVENT_GROUP_TENSORS; event_group < EVENT_GROUP_COUNT;
         event_group++) {
        struct period_log *log = &suspect->logs[event_group];
        struct step_plan plan = {0};

        if (!has_plan(prescan, ledger->number))
            plan = detect_steps(log, event_group, has_ended_well(&ledger->status));
        if (event_group == EVENT_GROUP_HOST && plan.step_count &&
            only_starts_others(prescan, log, ledger->pid, plan.step_count))
            plan.step_count = 0;
        offer_plan(prescan, ledger->number, plan);
        period_log_clear(log);
    }
    free(suspect->event_groups.by_space.items);
    free(suspect);
}

static void log_periods(struct suspect *suspect, const struct event *event)
{
    enum event_group event_group = event_group_of(&suspect->event_groups, event);

    if (suspect->logs[event_group].anchors.count)
        period_log_event(&suspect->logs[event_group], event);
}

static void read_second_pass(struct prescan *prescan, const struct trace_reader *reader,
                             size_t left)
{
    struct trace_reader *preview = trace_reader_preview(reader);
    struct batch batch;

    trace_reader_skim(preview);
    for (struct event event; left && trace_reader_next(preview, &event);) {
        if (!event.process)
            continue;
        uint32_t number = event.process->ledger.number;
        struct suspect *suspect =
            number < prescan->family.count ? prescan->family.items[number].suspect : NULL;

        if (suspect)
            log_periods(suspect, &event);
        while (trace_reader_batch(preview, event.process, UINT64_MAX, &batch)) {
            if (suspect && suspect->logs[EVENT_GROUP_HOST].anchors.count)
                period_log_batch(&suspect->logs[EVENT_GROUP_HOST], &batch);
        }
        if (suspect && event.kind == EVENT_PROCESS_END) {
            judge_suspect(prescan, suspect, &event.process->ledger);
            prescan->family.items[number].suspect = NULL;
            left--;
        }
    }
    trace_reader_close(preview);
}

struct step_plans prescan_steps(const struct trace_reader *reader, const char *step_at)
{
    struct model *names = must_calloc(1, sizeof(*names)); /* the analysis repeats its warnings */
    struct prescan prescan = {.step_at = step_at, .locator = step_at ? locator_new(names) : NULL};

    read_first_pass(&prescan, reader);
    if (prescan.locator)
        locator_free(prescan.locator);
    model_free(names);

    size_t suspects = 0;
    acquit_workers(&prescan);
    acquit_launchers(&prescan);
    for (size_t i = 0; i < prescan.family.count; i++)
        suspects += prescan.family.items[i].suspect != NULL;
    if (suspects)
        read_second_pass(&prescan, reader, suspects);
    free(prescan.family.items);
    prescan.plans.step_at = step_at;
    prescan.plans.first_frame = trace_reader_frames(reader)->first_kept;
    return prescan.plans;
}

void prescan_again_if_wrapped(struct step_plans *plans, const struct trace_reader *reader)
{
    if (plans->first_frame != trace_reader_frames(reader)->first_kept) {
        plans_clear(plans);
        *plans = prescan_steps(reader, plans->step_at);
    }
}
