/* Follows one process's plan. It counts the steps in the reader's ledger and gives the events that
 * the C API would have given, so nothing after it needs to know where steps come from. */
#pragma once

#include "steps/plan.h"

/* Allocate it, set `plan`, and leave the rest zero. */
struct pacer {
    const struct step_plan *plan;
    uint64_t position;
    size_t next_boundary;
    struct event_groups event_groups;
    ARRAY(uint64_t) last_blocks; /* at the begin of each step, unless iterations tell */
};

/* Call with each event of the process before anything else sees it. */
void pacer_count(struct pacer *pacer, const struct event *event);

/* The next cue that is due after the latest event, or NULL. */
static inline const struct boundary *pacer_take(struct pacer *pacer)
{
    const struct step_plan *plan = pacer->plan;

    if (pacer->next_boundary == plan->boundaries.count ||
        plan->boundaries.items[pacer->next_boundary].after > pacer->position)
        return NULL;
    return &plan->boundaries.items[pacer->next_boundary++];
}

/* How many plain events may come before the next cue is due. */
static inline uint64_t pacer_room(const struct pacer *pacer)
{
    const struct step_plan *plan = pacer->plan;

    if (pacer->next_boundary == plan->boundaries.count || plan->event_group == EVENT_GROUP_TENSORS)
        return UINT64_MAX;
    return plan->boundaries.items[pacer->next_boundary].after - pacer->position - 1;
}

static inline void pacer_count_batch(struct pacer *pacer, const struct batch *batch)
{
    pacer->position += pacer->plan->event_group == EVENT_GROUP_TENSORS ? 0 : batch->count;
}

/* Applies a cue to the ledger. Returns true if that makes an event, whose kind it then sets. */
bool pacer_apply(struct pacer *pacer, const struct boundary *boundary, struct process *ledger,
                 enum event_kind *kind);

void pacer_free(struct pacer *pacer);
