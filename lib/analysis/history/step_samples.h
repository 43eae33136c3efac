/* Follows a few of one process's steps closely, and picks the typical ones when it has ended.
 *
 * Which step is typical is known only then, and every step in detail would take memory for every
 * event. So it keeps an even sample of each kind, chosen by a hash of the steps' numbers. */
#pragma once

#include "analysis/core/observer.h"
#include "analysis/history/timeline.h"

struct sampled_space {
    struct recorder recorder;
    struct size_counts blocks;
};

struct sample {
    uint32_t index, kind;
    bool is_first; /* of its kind: a warm-up */
    struct instant begin, end;
    ARRAY(struct sampled_space) spaces;
};

/* All zeros is an empty one. */
struct samples {
    ARRAY(struct sample *) kept;
    ARRAY(struct sample *) chosen; /* by samples_choose() */
    struct sample *open;           /* or NULL */
    size_t kinds;                  /* that have asked for a place */
};

/* For a step in scope, after samples_end_step(). */
void samples_begin_step(struct samples *samples, const struct process_context *context,
                        const char *kind, struct instant now);
void samples_end_step(struct samples *samples, struct instant now);

void samples_add_level(struct samples *samples, uint16_t space, struct instant now, uint64_t bytes);
void samples_settle(struct samples *samples, const struct classified_block *classified,
                    uint64_t freed_at);

/* At the process's end: choose, hand each space its details, then clear. */
void samples_choose(struct samples *samples, const struct model *model,
                    const struct process_model *process);
void samples_describe(struct samples *samples, size_t space, struct history *history);
void samples_clear(struct samples *samples);
