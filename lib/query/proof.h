/* Whether a trace proves that a peak was no higher than a limit. docs/ci.md has the rules. */
#pragma once

#include "query/budget.h"
#include "query/selection.h"

enum doubt_kind {
    DOUBT_NONE, /* the limit is proven */
    DOUBT_UNRECORDED_PROGRAM,
    DOUBT_EVENTS_LOST,
    DOUBT_RANKS_MISSING, /* count: the ranks that have traces; amount: the world size */
    DOUBT_STILL_RUNNING,
    DOUBT_STOPPED_EARLY,
    DOUBT_SAMPLING_STOPPED_EARLY, /* the same, for a limit on RAM, which --steps cannot narrow */
    DOUBT_CHOSEN_EVENTS_LOST,
    DOUBT_KILLED,
    DOUBT_PROCESS_NOT_SAMPLED,
    DOUBT_UNTRACED_UNKNOWN,
    DOUBT_UNTRACED_RUNNING,
    DOUBT_UNTRACED_MAY_COUNT, /* amount: its peak */
    DOUBT_SUM_UNKNOWN,        /* amount: the highest that the peak may have been */
    DOUBT_JOB_NOT_SAMPLED,
    DOUBT_BETWEEN_SAMPLES, /* amount: the highest that the peak may have been */
};

/* Why the true peak may be over a limit that the recorded peak is under. */
struct doubt {
    enum doubt_kind kind;
    struct phrase process; /* the name and pid of the process in doubt, if there is one */
    uint64_t count, amount;
};

/* Call this only if the recorded peak is within the budget. */
struct doubt doubt_about_budget(const struct model *model, const struct selection *selection,
                                const struct budget *budget, const struct spending *spending);

/* Whether some of the space's memory is missing from the trace, whatever the limit is. */
bool lacks_part_of(const struct model *model, const char *space);
