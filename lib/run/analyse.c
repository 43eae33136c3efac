#include "run/analyse.h"

#include <stdlib.h>

#include "analysis/core/analysis.h"
#include "analysis/core/timing.h"
#include "analysis/gpu_time/gpu_clock.h"
#include "steps/pacer.h"
#include "steps/prescan.h"

struct pass {
    struct trace_reader *reader;
    struct analysis *analysis;
    struct gpu_clock *clock; /* or NULL */
    struct map plans;
    ARRAY(struct pacer *) pacers; /* by process number; NULL where there is no plan to follow */
};

static inline void send(const struct pass *pass, const struct event *event)
{
    analysis_event(pass->analysis, event);
    if (pass->clock)
        gpu_clock_event(pass->clock, event);
}

static void begin_process(struct pass *pass, uint32_t number)
{
    const struct step_plan *plan = MAP_FIND(struct step_plan, &pass->plans, number);

    if (!plan || plan->source == STEPS_API)
        return;
    while (pass->pacers.count <= number)
        ARRAY_PUSH(pass->pacers, NULL);
    pass->pacers.items[number] = must_calloc(1, sizeof(struct pacer));
    pass->pacers.items[number]->plan = plan;
}

static void give_boundary(const struct pass *pass, struct pacer *pacer,
                          const struct boundary *boundary, const struct event *latest)
{
    struct event event = {
        .time_us = latest->time_us,
        .process = latest->process,
        .thread = latest->thread,
        .text = "train",
    };

    if (pacer_apply(pacer, boundary, &latest->process->ledger, &event.kind))
        send(pass, &event);
    if (boundary->kind != BOUNDARY_STEP)
        analysis_evaluate(latest->process, boundary->kind == BOUNDARY_EVALUATION);
}

static void send_batches(const struct pass *pass, struct pacer *pacer, const struct event *latest)
{
    struct batch batch;

    if (pass->clock || !analysis_takes_batch(latest))
        return;
    while (trace_reader_batch(pass->reader, latest->process, pacer ? pacer_room(pacer) : UINT64_MAX,
                              &batch)) {
        if (pacer)
            pacer_count_batch(pacer, &batch);
        analysis_batch(latest->process, &batch);
    }
}

static void send_paced(const struct pass *pass, struct pacer *pacer, const struct event *event)
{
    pacer_count(pacer, event);
    send(pass, event);
    if (event->kind == EVENT_PROCESS_END) {
        pacer_free(pacer);
        return;
    }

    const struct boundary *boundary = pacer_take(pacer);
    /* Observers learn of an evaluation from the event after its cue, so they must hear that. */
    if (!boundary)
        send_batches(pass, pacer, event);
    for (; boundary; boundary = pacer_take(pacer))
        give_boundary(pass, pacer, boundary, event);
}

/* A name can match and still give other steps than its user had in mind. */
static void warn_of_name(struct model *model, const struct map *plans, const char *name)
{
    bool is_ignored = false, is_inferred = false;
    uint32_t most = 0;

    MAP_FOR_EACH(struct step_plan, plan, plans) {
        is_ignored |= plan->source == STEPS_API;
        is_inferred |= plan->is_inferred;
        if (plan->source == STEPS_NAMED && plan->step_count > most)
            most = plan->step_count;
    }
    if (is_ignored)
        warnings_add(&model->warnings, (struct warning){WARNING_STEP_AT_IGNORED, .subject = name});
    else if (is_inferred)
        warnings_add(&model->warnings, (struct warning){WARNING_STEP_AT_INFERRED, .subject = name});
    else if (most == 1)
        warnings_add(&model->warnings, (struct warning){WARNING_STEP_AT_ONCE, .subject = name});
}

struct model *analyse(struct trace_reader *reader, const struct request *request)
{
    struct pass pass = {.reader = reader, .plans = prescan_steps(reader, request)};

    pass.analysis = analysis_begin(request);
    pass.clock = request->gpu_clock ? gpu_clock_begin(request) : NULL;
    analysis_expect(pass.analysis, &pass.plans);
    for (struct event event; trace_reader_next(reader, &event);) {
        uint32_t number = event.process ? event.process->ledger.number : 0;

        if (event.kind == EVENT_PROCESS_BEGIN)
            begin_process(&pass, number);
        if (number < pass.pacers.count && pass.pacers.items[number]) {
            send_paced(&pass, pass.pacers.items[number], &event);
        } else {
            send(&pass, &event);
            send_batches(&pass, NULL, &event);
        }
    }

    struct model *model = analysis_end(pass.analysis, trace_reader_outcome(reader));
    if (pass.clock) {
        gpu_clock_end(pass.clock, model);
        for (size_t i = 0; i < model->processes.count; i++) {
            struct process_model *process = &model->processes.items[i];
            process->stepping.timing = time_steps(model, process, request->batch_size);
        }
    }
    if (request->step_at)
        warn_of_name(model, &pass.plans, request->step_at);
    plans_clear(&pass.plans);
    free(pass.pacers.items);
    return model;
}
