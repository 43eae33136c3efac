/* What changed between a base run and another, for --diff. The main process of one run is compared
 * with that of the other. docs/internals/report-rules.md says how sites are matched. */
#pragma once

#include "model/sites.h"
#include "model/tensors.h"
#include "query/selection.h"

struct change {
    uint64_t base, now;
};

struct site_change {
    const struct site *base_site, *site; /* one is NULL if only the other run has the site */
    struct change at_peak_bytes, allocated_bytes;
    bool is_estimated;
};

/* What one module holds itself, without its submodules. Repeated blocks are folded as in
 * query/modules.h. Both strings are NULL for tensors of no module. */
struct module_change {
    char *model; /* as in query/model_names.h */
    char *path;
    struct change at_peak_bytes;
};

/* The tensors of one role, dtype and shape, in all modules. */
struct tensor_change {
    const char *shape, *dtype; /* as in struct tensor_row */
    enum role role;
    struct change at_peak_bytes, count;
};

/* How one space changed. `class_bytes` and `role_bytes` are parts of its peak. */
struct space_change {
    const char *name;
    bool in_base, in_run;
    bool has_classes, has_roles;
    struct change peak_bytes, job_peak_bytes, allocated_bytes, blocks;
    struct change class_bytes[CLASS_COUNT], role_bytes[ROLE_COUNT];
    ARRAY(struct site_change) sites; /* those that changed, largest change at the peak first */
    /* The same for modules and shapes. Each list is empty unless both runs have those facts, and
     * otherwise its changes add up to that of the peak. */
    ARRAY(struct module_change) modules;
    ARRAY(struct tensor_change) tensors;
    bool has_modules, has_tensors;
    bool paths_are_ambiguous; /* in either run; see struct model_names */
    struct change mapped_parameter_bytes;
};

/* Fills in the modules, the tensors and the mapped parameters. A run that lacks the space gives
 * NULL. */
void compare_tensors(struct space_change *space, const struct tensors *base,
                     const struct tensors *now);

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
