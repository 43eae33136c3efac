/* Holds a run's peak in one space against a limit. docs/ci.md says which peak that is. */
#pragma once

#include "query/importance.h"

struct budget {
    char *space;
    uint64_t limit_bytes;
};

struct spending {
    uint64_t peak_bytes;  /* UNKNOWN_BYTES if the run has no such space */
    struct place fullest; /* `space` is NULL for the resident size */
    const struct untraced_process *fullest_untraced; /* if that is fuller still; else NULL */
    bool is_a_sum; /* of several processes, and more than the fullest alone */
};

struct spending spending_in(const struct model *model, const char *space);
