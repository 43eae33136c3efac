#include "steps/survey.h"

#include <stdlib.h>

#include "steps/detect.h"
#include "steps/named.h"
#include "steps/rounds.h"

/* A process during the first pass. */
struct surveyed {
    uint64_t position;
    struct lanes lanes;
    struct name_search names;
    struct round_search rounds;
    struct beat_search beats[LANE_COUNT];
};

/* One that has no steps from a better source, and may have a loop. */
struct suspect {
    struct lanes lanes;
    struct turn_log logs[LANE_COUNT];
};

struct relative {
    uint32_t pid, ppid;
    bool has_rank;
    struct suspect *suspect; /* or NULL */
};

struct survey {
    const struct request *request;
    struct locator *locator; /* or NULL, without a name to look for */
    struct map plans;
    ARRAY(struct relative) family; /* by process number */
};

/* Takes the plan, and keeps it if it is the first for this process that has steps. */
static void offer_plan(struct survey *survey, uint32_t number, struct step_plan plan)
{
    plan.number = number;
    if (plan.step_count && !MAP_FIND(struct step_plan, &survey->plans, number))
        *MAP_INSERT(struct step_plan, &survey->plans, number) = plan;
    else
        free(plan.cues.items);
}

/* ---- The first pass */

static void begin_process(const struct survey *survey, struct replayed_process *replayed)
{
    struct surveyed *process = must_calloc(1, sizeof(*process));

    process->names.name = survey->request->step_at;
    process->names.locator = survey->locator;
    replayed->user = process;
}

static void follow_process(struct surveyed *process, const struct event *event)
{
    const struct process *ledger = &event->process->ledger;
    enum lane lane = lane_of(&process->lanes, event);

    process->position++;
    if (ledger->step_count)
        return;
    if (process->names.name)
        name_search_event(&process->names, event, process->position);
    if (event->kind == EVENT_UPDATE || event->kind == EVENT_RESUME ||
        (event->kind == EVENT_FAILURE && event->made.space != HOST_SPACE) ||
        (event->kind == EVENT_ALLOC && lane == LANE_TENSORS))
        round_search_event(&process->rounds, event, process->position);
    if (lane != LANE_ALL && !ledger->updates.rounds)
        beat_search_event(&process->beats[lane], event);
}

static void follow_bursts(struct trace_reader *preview, const struct replayed_process *replayed)
{
    struct surveyed *process = replayed->user;
    struct burst burst;

    while (!process->names.name && trace_reader_burst(preview, replayed, UINT64_MAX, &burst)) {
        process->position += burst.count;
        if (!replayed->ledger.step_count && !replayed->ledger.updates.rounds)
            beat_search_burst(&process->beats[LANE_HOST], &burst);
    }
}

/* NULL if no lane has an anchor. */
static struct suspect *suspect_of(struct surveyed *process)
{
    struct suspect suspect = {0};
    size_t anchors = 0;

    for (enum lane lane = LANE_TENSORS; lane < LANE_COUNT; lane++) {
        suspect.logs[lane].anchors = beat_search_end(&process->beats[lane]);
        anchors += suspect.logs[lane].anchors.count;
    }
    return anchors ? memcpy(must_calloc(1, sizeof(suspect)), &suspect, sizeof(suspect)) : NULL;
}

static void end_process(struct survey *survey, struct replayed_process *replayed)
{
    struct surveyed *process = replayed->user;
    const struct process *ledger = &replayed->ledger;

    offer_plan(survey, ledger->number,
               (struct step_plan){.source = STEPS_API, .step_count = ledger->step_count});
    offer_plan(survey, ledger->number, name_search_end(&process->names));
    offer_plan(survey, ledger->number, round_search_end(&process->rounds, ledger));
    while (survey->family.count <= ledger->number)
        ARRAY_PUSH(survey->family, (struct relative){0});
    survey->family.items[ledger->number] =
        (struct relative){ledger->pid, ledger->ppid, ledger->rank != NO_RANK, suspect_of(process)};
    free(process->lanes.by_space.items);
    free(process);
}

static void read_first_pass(struct survey *survey, const struct trace_reader *reader)
{
    struct trace_reader *preview = trace_reader_preview(reader);

    trace_reader_skim(preview);
    for (struct event event; trace_reader_next(preview, &event);) {
        if (event.kind == EVENT_PROCESS_BEGIN)
            begin_process(survey, event.process);
        if (event.kind == EVENT_PROCESS_END) {
            end_process(survey, event.process);
        } else if (event.process) {
            follow_process(event.process->user, &event);
            follow_bursts(preview, event.process);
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

static bool has_plan(const struct survey *survey, size_t number)
{
    return MAP_FIND(struct step_plan, &survey->plans, number);
}

static void acquit(struct relative *relative)
{
    free(relative->suspect);
    relative->suspect = NULL;
}

/* The descendants of a process that has steps load its data. */
static void acquit_workers(struct survey *survey)
{
    struct map parents = {0};

    for (size_t number = 1; number < survey->family.count; number++) {
        struct relative *relative = &survey->family.items[number];

        if (has_plan(survey, number) || has_pid(&parents, relative->ppid)) {
            add_pid(&parents, relative->pid);
            acquit(relative);
        }
    }
    map_clear(&parents);
}

/* The ancestors of such a process only watch it, and so does whatever hands out ranks. */
static void acquit_launchers(struct survey *survey)
{
    struct map of_trainers = {0}, of_ranks = {0};

    for (size_t number = survey->family.count; number-- > 1;) {
        struct relative *relative = &survey->family.items[number];
        bool starts_trainer = has_pid(&of_trainers, relative->pid);

        if (starts_trainer || (!relative->has_rank && has_pid(&of_ranks, relative->pid)))
            acquit(relative);
        if (starts_trainer || has_plan(survey, number))
            add_pid(&of_trainers, relative->ppid);
        if (relative->has_rank)
            add_pid(&of_ranks, relative->ppid);
    }
    map_clear(&of_trainers);
    map_clear(&of_ranks);
}

/* A shell's loop starts a process in each turn, and has no arrays of its own. */
static bool only_starts_others(const struct survey *survey, const struct turn_log *log,
                               uint32_t pid, uint32_t steps)
{
    size_t children = 0;

    for (size_t number = 1; number < survey->family.count; number++)
        children += survey->family.items[number].ppid == pid;
    return children >= steps && !whole_lane(log).large_bytes;
}

static void judge_suspect(struct survey *survey, struct suspect *suspect,
                          const struct process *ledger)
{
    for (enum lane lane = LANE_TENSORS; lane < LANE_COUNT; lane++) {
        struct turn_log *log = &suspect->logs[lane];
        struct step_plan plan = {0};

        if (!has_plan(survey, ledger->number))
            plan = detect_steps(log, lane, has_ended_well(&ledger->status));
        if (lane == LANE_HOST && plan.step_count &&
            only_starts_others(survey, log, ledger->pid, plan.step_count))
            plan.step_count = 0;
        offer_plan(survey, ledger->number, plan);
        turn_log_clear(log);
    }
    free(suspect->lanes.by_space.items);
    free(suspect);
}

static void log_turns(struct suspect *suspect, const struct event *event)
{
    enum lane lane = lane_of(&suspect->lanes, event);

    if (suspect->logs[lane].anchors.count)
        turn_log_event(&suspect->logs[lane], event);
}

static void read_second_pass(struct survey *survey, const struct trace_reader *reader, size_t left)
{
    struct trace_reader *preview = trace_reader_preview(reader);
    struct burst burst;

    trace_reader_skim(preview);
    for (struct event event; left && trace_reader_next(preview, &event);) {
        if (!event.process)
            continue;
        uint32_t number = event.process->ledger.number;
        struct suspect *suspect =
            number < survey->family.count ? survey->family.items[number].suspect : NULL;

        if (suspect)
            log_turns(suspect, &event);
        while (trace_reader_burst(preview, event.process, UINT64_MAX, &burst)) {
            if (suspect && suspect->logs[LANE_HOST].anchors.count)
                turn_log_burst(&suspect->logs[LANE_HOST], &burst);
        }
        if (suspect && event.kind == EVENT_PROCESS_END) {
            judge_suspect(survey, suspect, &event.process->ledger);
            survey->family.items[number].suspect = NULL;
            left--;
        }
    }
    trace_reader_close(preview);
}

struct map survey_steps(const struct trace_reader *reader, const struct request *request)
{
    struct model *names = must_calloc(1, sizeof(*names)); /* the analysis repeats its warnings */
    struct survey survey = {request, request->step_at ? locator_new(names) : NULL, {0}, {0}};

    read_first_pass(&survey, reader);
    if (survey.locator)
        locator_free(survey.locator);
    model_free(names);

    size_t suspects = 0;
    acquit_workers(&survey);
    acquit_launchers(&survey);
    for (size_t i = 0; i < survey.family.count; i++)
        suspects += survey.family.items[i].suspect != NULL;
    if (suspects)
        read_second_pass(&survey, reader, suspects);
    free(survey.family.items);
    return survey.plans;
}
