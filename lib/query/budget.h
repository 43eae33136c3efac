/* Checks a run against a budget, which is a limit that --max-peak sets on one space. docs/ci.md
 * says which peak is compared, and when a trace proves that the limit was kept. */
#pragma once

#include "query/importance.h"

struct budget {
    char *space;
    uint64_t limit_bytes;
};

/* The peak that is compared with a budget, and who contributed most to it. */
struct spending {
    uint64_t peak_bytes;  /* UNKNOWN_BYTES if the run has no such space */
    struct place fullest; /* the process with the highest peak; its `space` is NULL for RAM */
    const struct untraced_process *fullest_untraced; /* set if one has a still higher peak */
    bool is_a_sum; /* the peak is a sum over processes, not the fullest one's alone */
};

struct spending spending_in(const struct model *model, const char *space);
