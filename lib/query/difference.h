/* What changed between a base run and another, for --diff. The main process of one run is compared
 * with that of the other. docs/internals/report-rules.md says how sites are matched. */
#pragma once

#include "model/sites.h"
#include "query/selection.h"

struct change {
    uint64_t base, now;
};

struct site_change {
    const struct site *base_site, *site; /* one is NULL if only the other run has the site */
    struct change at_peak_bytes, allocated_bytes;
    bool is_estimated;
};

/* How one space changed. `class_bytes` and `role_bytes` are parts of its peak. */
struct space_change {
    const char *name;
    bool in_base, in_run;
    bool has_classes, has_roles;
    struct change peak_bytes, job_peak_bytes, allocated_bytes, blocks;
    struct change class_bytes[CLASS_COUNT], role_bytes[ROLE_COUNT];
    ARRAY(struct site_change) sites; /* those that changed, largest change at the peak first */
};

/* It points into both models, which must outlive it. */
struct difference {
    const struct process_model *base, *process;
    bool has_several_processes;
    struct change job_pss_bytes;       /* either may be UNKNOWN_BYTES */
    ARRAY(struct space_change) spaces; /* pools first, then by the size of the peak's change */
};

struct difference *difference_between(const struct model *base, const struct model *model,
                                      const struct selection *selection);

/* Accepts NULL. */
void difference_free(struct difference *difference);

static inline uint64_t size_of_change(struct change change)
{
    return change.now > change.base ? change.now - change.base : change.base - change.now;
}
