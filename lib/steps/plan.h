/* Where the steps of a process that marked none begin and end. A first pass over the trace makes
 * the plan, and the pacer follows it during the second. */
#pragma once

#include "model/steps.h"
#include "trace/reader.h"

/* The events that a plan counts. */
enum lane {
    LANE_ALL,     /* every one, from the process's begin */
    LANE_TENSORS, /* allocations and frees in pools and on devices */
    LANE_HOST,    /* the same in the host's memory */
    LANE_COUNT,
};

enum cue_kind {
    CUE_STEP,       /* ends what is open */
    CUE_EVALUATION, /* likewise */
    CUE_END,
};

struct cue {
    uint64_t after; /* so many events of the lane */
    uint32_t step;  /* with CUE_STEP, its index */
    enum cue_kind kind;
};

struct step_plan {
    uint64_t number; /* the process's */
    enum step_source source;
    bool is_inferred; /* named steps: the function was never seen to return */
    enum lane lane;
    uint32_t step_count;
    ARRAY(struct cue) cues; /* in order */
};

/* Knows the lanes of one process's spaces. All zeros is a new one. */
struct lanes {
    ARRAY(uint8_t) by_space;
};

void lanes_learn(struct lanes *lanes, const struct process *ledger);

/* The lane of the event's blocks. LANE_ALL if it is in no other. */
static inline enum lane lane_of(struct lanes *lanes, const struct event *event)
{
    if (event->kind != EVENT_ALLOC && event->kind != EVENT_FREE && event->kind != EVENT_REPLACE)
        return LANE_ALL;

    uint16_t space = event->kind == EVENT_FREE ? event->freed.space : event->made.space;
    if (space == HOST_SPACE)
        return LANE_HOST;
    if (space >= lanes->by_space.count)
        lanes_learn(lanes, &event->process->ledger);
    return (enum lane)lanes->by_space.items[space];
}

/* If not, it may have been in the middle of a step. */
static inline bool has_ended_well(const struct process_status *status)
{
    return (status->end == END_EXIT && !status->exit_code) || status->end == END_EXEC ||
           status->stop_cause == STOP_MAX_STEPS;
}

/* Adds a cue, no earlier than the last. plan_step() gives a step the next index. */
void plan_cue(struct step_plan *plan, enum cue_kind kind, uint64_t after);
void plan_step(struct step_plan *plan, uint64_t after);

/* Frees a map of struct step_plan. */
void plans_clear(struct map *plans);
