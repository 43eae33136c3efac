#include "analysis/observer.h"
#include "analysis/sites.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    return watched->model;
}

static void end(void *state, const struct watched *watched, struct process_model *process)
{
    (void)state;
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_model *space = &process->spaces.items[i];
        struct share all = {.at_peak_bytes = space->peak.bytes, .allocations = space->allocations};

        space->sites = must_calloc(1, sizeof(*space->sites));
        ARRAY_PUSH(space->sites->rows, (struct site_row){.share = all});
        if (watched->request->wants_calls)
            ARRAY_PUSH(space->sites->calls, (struct call){.own = all, .total = all});
    }
}

const struct observer sites_observer = {.begin = begin, .end = end};
