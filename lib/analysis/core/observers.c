#include "analysis/core/observers.h"

#include <stdlib.h>

struct observer_list observers_open(const struct observer *const *observers,
                                    const struct request *request, struct model *model)
{
    struct observer_list job = {0};

    for (; *observers; observers++) {
        void *state = (*observers)->open ? (*observers)->open(request, model) : NULL;
        ARRAY_PUSH(job, (struct observer_instance){*observers, state});
    }
    for (size_t i = 0; i < request->extra_observer_count; i++)
        ARRAY_PUSH(job, request->extra_observers[i]);
    return job;
}

void observers_begin(struct process_observers *observers, const struct observer_list *job)
{
    for (size_t i = 0; i < job->count; i++) {
        struct observer_instance one = job->items[i];

        one.state = one.observer->begin(one.state, &observers->context);
        if (!one.state)
            continue;
        ARRAY_PUSH(observers->active, one);
        if (one.observer->event)
            ARRAY_PUSH(observers->with_event, one);
        if (one.observer->event && !one.observer->skips_heap_events)
            ARRAY_PUSH(observers->with_heap_events, one);
        if (one.observer->classified)
            ARRAY_PUSH(observers->with_classified, one);
    }
}

bool observer_always_skips(const void *state)
{
    (void)state;
    return true;
}

bool observers_skip_small(const struct process_observers *observers)
{
    for (size_t i = 0; i < observers->active.count; i++) {
        const struct observer_instance *one = &observers->active.items[i];
        const struct observer *observer = one->observer;

        if (((observer->event && !observer->skips_heap_events) || observer->classified) &&
            !(observer->skips_small && observer->skips_small(one->state)))
            return false;
    }
    return true;
}

static bool is_heap_event(const struct event *event)
{
    if (event->kind == EVENT_FREE)
        return event->freed.space == HOST_SPACE;
    return (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE) &&
           event->made.space == HOST_SPACE;
}

void observers_event(const struct process_observers *observers, const struct event *event)
{
    const struct observer_list *list = is_heap_event(event) && !event->gpu_mark
                                           ? &observers->with_heap_events
                                           : &observers->with_event;

    for (size_t i = 0; i < list->count; i++) {
        const struct observer_instance *one = &list->items[i];
        one->observer->event(one->state, &observers->context, event);
    }
}

void observers_classified(const struct process_observers *observers, struct classified_block block)
{
    for (size_t i = 0; i < observers->with_classified.count; i++) {
        const struct observer_instance *one = &observers->with_classified.items[i];
        one->observer->classified(one->state, &observers->context, &block);
    }
}

void observers_end(struct process_observers *observers, struct process_model *process)
{
    for (size_t i = 0; i < observers->active.count; i++) {
        const struct observer_instance *one = &observers->active.items[i];

        if (one->observer->end)
            one->observer->end(one->state, &observers->context, process);
    }
    free(observers->active.items);
    free(observers->with_event.items);
    free(observers->with_heap_events.items);
    free(observers->with_classified.items);
}

void observers_close(struct observer_list *job, const struct trace_outcome *outcome,
                     struct model *model)
{
    for (size_t i = 0; i < job->count; i++) {
        if (job->items[i].observer->close)
            job->items[i].observer->close(job->items[i].state, outcome, model);
    }
    free(job->items);
}
