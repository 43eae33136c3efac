#include "analysis/steps/survey.h"

#include <stdlib.h>

#include "analysis/steps/named.h"
#include "analysis/steps/rounds.h"

struct surveyed {
    uint64_t position;
    struct lanes lanes;
    struct name_search names;
    struct round_search rounds;
};

struct survey {
    const struct request *request;
    struct locator *locator; /* or NULL, without a name to look for */
    struct map plans;
};

static void begin_process(const struct survey *survey, struct replayed_process *replayed)
{
    struct surveyed *process = must_calloc(1, sizeof(*process));

    process->names.name = survey->request->step_at;
    process->names.locator = survey->locator;
    replayed->user = process;
}

/* Takes the plan, and keeps it if it is the first for this process that has steps. */
static void offer_plan(struct survey *survey, uint32_t number, struct step_plan plan)
{
    plan.number = number;
    if (plan.step_count && !MAP_FIND(struct step_plan, &survey->plans, number))
        *MAP_INSERT(struct step_plan, &survey->plans, number) = plan;
    else
        free(plan.cues.items);
}

static void end_process(struct survey *survey, struct replayed_process *replayed)
{
    struct surveyed *process = replayed->user;
    const struct process *ledger = &replayed->ledger;

    offer_plan(survey, ledger->number,
               (struct step_plan){.source = STEPS_API, .step_count = ledger->step_count});
    offer_plan(survey, ledger->number, name_search_end(&process->names));
    offer_plan(survey, ledger->number, round_search_end(&process->rounds, ledger));
    free(process->lanes.by_space.items);
    free(process);
}

static void follow_process(struct surveyed *process, const struct event *event)
{
    enum lane lane = lane_of(&process->lanes, event);

    process->position++;
    if (event->process->ledger.step_count)
        return;
    if (process->names.name)
        name_search_event(&process->names, event, process->position);
    if (event->kind == EVENT_UPDATE || event->kind == EVENT_RESUME ||
        (event->kind == EVENT_FAILURE && event->made.space != HOST_SPACE) ||
        (event->kind == EVENT_ALLOC && lane == LANE_TENSORS))
        round_search_event(&process->rounds, event, process->position);
}

struct map survey_steps(const struct trace_reader *reader, const struct request *request)
{
    struct trace_reader *preview = trace_reader_preview(reader);
    struct model *names = must_calloc(1, sizeof(*names)); /* the analysis repeats its warnings */
    struct survey survey = {request, request->step_at ? locator_new(names) : NULL, {0}};

    for (struct event event; trace_reader_next(preview, &event);) {
        if (event.kind == EVENT_PROCESS_BEGIN)
            begin_process(&survey, event.process);
        if (event.kind == EVENT_PROCESS_END)
            end_process(&survey, event.process);
        else if (event.process)
            follow_process(event.process->user, &event);
    }
    if (survey.locator)
        locator_free(survey.locator);
    model_free(names);
    trace_reader_close(preview);
    return survey.plans;
}
