#include "analysis/core/observers.h"

/* Each may read what those before it have put in the model. */
static const struct observer *const observers[] = {
    &devices_observer, &lag_observer,     &job_observer,      &sites_observer,
    &roles_observer,   &history_observer, &resident_observer, &findings_observer,
};

_Static_assert(COUNT_OF(observers) <= MAX_OBSERVERS, "there is no room for their states");

struct observer_states observers_open(const struct request *request, struct model *model)
{
    struct observer_states shared = {0};

    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (observers[i]->open)
            shared.of[i] = observers[i]->open(request, model);
    }
    return shared;
}

static void admit(struct observed *observed, const struct observer *observer, void *shared)
{
    struct attendant attendant = {observer, observer->begin(shared, &observed->context)};

    if (!attendant.state)
        return;
    observed->all.members[observed->all.count++] = attendant;
    if (observer->event)
        observed->of_events.members[observed->of_events.count++] = attendant;
    if (observer->classified)
        observed->of_settling.members[observed->of_settling.count++] = attendant;
}

void observers_begin(struct observed *observed, const struct observer_states *shared)
{
    const struct request *request = observed->context.request;

    for (size_t i = 0; i < COUNT_OF(observers); i++)
        admit(observed, observers[i], shared->of[i]);
    for (size_t i = 0; i < request->listener_count; i++)
        admit(observed, request->listeners[i].observer, request->listeners[i].shared);
}

bool observer_always_skips(const void *state)
{
    (void)state;
    return true;
}

static bool skips_small(const struct audience *audience)
{
    for (size_t i = 0; i < audience->count; i++) {
        const struct attendant *one = &audience->members[i];

        if (!one->observer->skips_small || !one->observer->skips_small(one->state))
            return false;
    }
    return true;
}

bool observers_skip_small(const struct observed *observed)
{
    return skips_small(&observed->of_events) && skips_small(&observed->of_settling);
}

void observers_event(const struct observed *observed, const struct event *event)
{
    for (size_t i = 0; i < observed->of_events.count; i++) {
        const struct attendant *one = &observed->of_events.members[i];
        one->observer->event(one->state, &observed->context, event);
    }
}

void observers_classified(const struct observed *observed, struct classified_block block)
{
    for (size_t i = 0; i < observed->of_settling.count; i++) {
        const struct attendant *one = &observed->of_settling.members[i];
        one->observer->classified(one->state, &observed->context, &block);
    }
}

void observers_end(const struct observed *observed, struct process_model *process)
{
    for (size_t i = 0; i < observed->all.count; i++) {
        const struct attendant *one = &observed->all.members[i];

        if (one->observer->end)
            one->observer->end(one->state, &observed->context, process);
    }
}

void observers_close(const struct observer_states *shared, const struct trace_outcome *outcome,
                     struct model *model)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (observers[i]->close)
            observers[i]->close(shared->of[i], outcome, model);
    }
}
