/* Follows a few of one process's steps closely, and picks the typical ones when it has ended.
 *
 * Which step is typical is known only then, and every step in detail would take memory for every
 * event. So it keeps an even sample of each kind, chosen by a hash of the steps' numbers. */
#pragma once

#include "analysis/core/observer.h"
#include "analysis/history/timeline.h"

struct step_sample_space {
    struct timeline_builder builder;
    struct size_counts blocks;
};

struct step_sample {
    uint32_t index, kind;
    bool is_first; /* of its kind: a warm-up */
    struct event_position begin, end;
    ARRAY(struct step_sample_space) spaces;
};

/* All zeros is an empty one. */
struct step_samples {
    ARRAY(struct step_sample *) kept;
    ARRAY(struct step_sample *) chosen; /* by samples_choose() */
    struct step_sample *open;           /* or NULL */
    size_t kinds;                       /* that have asked for a place */
};

/* For a step in scope, after samples_end_step(). */
void samples_begin_step(struct step_samples *samples, const struct process_context *context,
                        const char *kind, struct event_position now);
void samples_end_step(struct step_samples *samples, struct event_position now);

void samples_add_level(struct step_samples *samples, uint16_t space, struct event_position now,
                       uint64_t bytes);
void samples_add_block(struct step_samples *samples, const struct classified_block *classified,
                       uint64_t freed_at);

/* At the process's end: choose, hand each space its details, then clear. */
void samples_choose(struct step_samples *samples, const struct model *model,
                    const struct process_model *process);
void samples_describe(struct step_samples *samples, size_t space, struct history *history);
void samples_clear(struct step_samples *samples);
