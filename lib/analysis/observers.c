#include "analysis/observers.h"

/* Each may read what those before it have put in the model. */
static const struct observer *const observers[] = {
    &run_observer,     &sites_observer,    &roles_observer,
    &history_observer, &resident_observer, &findings_observer,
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

static const struct listener *listener_at(const struct observed *observed, size_t index)
{
    return &observed->watched.request->listeners[index];
}

void observers_begin(struct observed *observed, const struct observer_states *shared)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++)
        observed->states.of[i] = observers[i]->begin(shared->of[i], &observed->watched);
    for (size_t i = 0; i < observed->watched.request->listener_count; i++) {
        const struct listener *listener = listener_at(observed, i);
        observed->listeners[i] = listener->observer->begin(listener->shared, &observed->watched);
    }
}

bool observer_always_skips(const void *state)
{
    (void)state;
    return true;
}

static bool needs_plain(const struct observer *observer, const void *state)
{
    return state && (observer->event || observer->settled) &&
           !(observer->skips_plain && observer->skips_plain(state));
}

bool observers_skip_plain(const struct observed *observed)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (needs_plain(observers[i], observed->states.of[i]))
            return false;
    }
    for (size_t i = 0; i < observed->watched.request->listener_count; i++) {
        if (needs_plain(listener_at(observed, i)->observer, observed->listeners[i]))
            return false;
    }
    return true;
}

void observers_event(const struct observed *observed, const struct event *event)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (observed->states.of[i] && observers[i]->event)
            observers[i]->event(observed->states.of[i], &observed->watched, event);
    }
    for (size_t i = 0; i < observed->watched.request->listener_count; i++) {
        const struct observer *listener = listener_at(observed, i)->observer;
        if (observed->listeners[i] && listener->event)
            listener->event(observed->listeners[i], &observed->watched, event);
    }
}

void observers_settled(const struct observed *observed, struct settled_block block)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (observed->states.of[i] && observers[i]->settled)
            observers[i]->settled(observed->states.of[i], &observed->watched, &block);
    }
    for (size_t i = 0; i < observed->watched.request->listener_count; i++) {
        const struct observer *listener = listener_at(observed, i)->observer;
        if (observed->listeners[i] && listener->settled)
            listener->settled(observed->listeners[i], &observed->watched, &block);
    }
}

void observers_end(const struct observed *observed, struct process_model *process)
{
    for (size_t i = 0; i < COUNT_OF(observers); i++) {
        if (observed->states.of[i] && observers[i]->end)
            observers[i]->end(observed->states.of[i], &observed->watched, process);
    }
    for (size_t i = 0; i < observed->watched.request->listener_count; i++) {
        const struct observer *listener = listener_at(observed, i)->observer;
        if (observed->listeners[i] && listener->end)
            listener->end(observed->listeners[i], &observed->watched, process);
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
