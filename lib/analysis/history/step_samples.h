/* Records a few of one process's steps in detail, and picks the typical ones when the process has
 * ended.
 *
 * Only then is it known which step is typical, and recording all of them would take memory for
 * every event. So a uniform sample of each kind of step is kept, chosen by a hash of the step
 * numbers. */
#pragma once

#include "analysis/core/observer.h"
#include "analysis/history/timeline.h"

struct step_sample_space {
    struct timeline_builder builder;
    struct size_counts blocks;
};

struct step_sample {
    uint32_t index, kind;
    bool is_first; /* the first of its kind, and so probably a warm-up */
    struct event_position begin, end;
    ARRAY(struct step_sample_space) spaces;
};

/* All zeros is an empty set. */
struct step_samples {
    ARRAY(struct step_sample *) kept;
    ARRAY(struct step_sample *) chosen; /* set by samples_choose() */
    struct step_sample *open;           /* the step being recorded, or NULL */
    size_t kinds;                       /* how many kinds of step other than train have been seen */
};

/* Call this only for a step in the scope, and after samples_end_step() for the one before. */
void samples_begin_step(struct step_samples *samples, const struct process_context *context,
                        const char *kind, struct event_position now);
void samples_end_step(struct step_samples *samples, struct event_position now);

void samples_add_level(struct step_samples *samples, uint16_t space, struct event_position now,
                       uint64_t bytes);
void samples_add_block(struct step_samples *samples, const struct classified_block *classified,
                       uint64_t freed_at);
void samples_add_role(struct step_samples *samples, const struct block *block, enum role role,
                      uint64_t freed_at);

/* When the process has ended, call samples_choose(), then samples_describe() for each space, then
 * samples_clear(). */
void samples_choose(struct step_samples *samples, const struct model *model,
                    const struct process_model *process);
void samples_describe(struct step_samples *samples, size_t space, struct history *history);
void samples_clear(struct step_samples *samples);
