/* What changed from a base run to another. Each run stands for the process that leads it.
 * docs/internals/report-rules.md says how sites are matched. */
#pragma once

#include "model/sites.h"
#include "query/selection.h"

struct change {
    uint64_t base, now;
};

struct site_change {
    const struct site *base_site, *site; /* one is NULL for a site that is new, or gone */
    struct change at_peak_bytes, allocated_bytes;
    bool is_estimated;
};

/* Classes and roles are the parts of the peak. */
struct space_change {
    const char *name;
    bool in_base, in_run;
    bool has_classes, has_roles;
    struct change peak_bytes, job_peak_bytes, allocated_bytes, blocks;
    struct change class_bytes[CLASS_COUNT], role_bytes[ROLE_COUNT];
    ARRAY(struct site_change) sites; /* those that changed, by the change at the peak */
};

/* It points into both models. */
struct difference {
    const struct process_model *base, *process;
    bool has_several_processes;
    struct change job_pss_bytes;       /* either may be UNKNOWN_BYTES */
    ARRAY(struct space_change) spaces; /* pools first, and then by the change in the peak */
};

struct difference *difference_between(const struct model *base, const struct model *model,
                                      const struct selection *selection);

/* Takes NULL too. */
void difference_free(struct difference *difference);

static inline uint64_t size_of_change(struct change change)
{
    return change.now > change.base ? change.now - change.base : change.base - change.now;
}
