/* Checks a run against a budget, which is a limit that --max-peak sets on one space. docs/ci.md
 * says which peak is compared, and when a trace proves that the limit was kept. */
#pragma once

#include "query/importance.h"
#include "query/selection.h"

struct budget {
    char *space;
    uint64_t limit_bytes;
};

/* The peak that is compared with a budget, and who contributed most to it. */
struct budget_usage {
    uint64_t peak_bytes; /* UNKNOWN_BYTES if the run has no such space */
    struct process_space
        fullest; /* the process with the highest peak; its `space` is NULL for RAM */
    const struct untraced_process *fullest_untraced; /* set if one has a still higher peak */
    bool is_a_sum; /* the peak is a sum over processes, not the fullest one's alone */
};

struct budget_usage budget_usage_of(const struct model *model, const char *space);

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
                                const struct budget *budget, const struct budget_usage *usage);

/* Whether some of the space's memory is missing from the trace, whatever the limit is. */
bool lacks_part_of(const struct model *model, const char *space);
