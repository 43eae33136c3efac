/* The spaces of one name in all processes, within the scope. The trace's own sums know no scope. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

struct job_level {
    uint64_t live_bytes, peak_bytes;
};

/* All zeros is a new one. */
struct job_levels {
    struct names names;
    ARRAY(struct job_level) list; /* by names */
    size_t processes_in_scope;
    bool sums_are_lost;
};

/* The level of this space, added if it is new. */
uint32_t job_levels_index(struct job_levels *levels, const char *space);

/* Call once the instant's changes to the level are all in. */
static inline void job_levels_note(const struct job_levels *levels, struct job_level *level)
{
    if (level->live_bytes > level->peak_bytes && levels->processes_in_scope &&
        !levels->sums_are_lost)
        level->peak_bytes = level->live_bytes;
}

/* Sets the model's job peaks, and frees the levels. */
void job_levels_finish(struct job_levels *levels, const struct job *job, struct model *model);
