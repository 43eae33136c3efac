#include "query/budget.h"

#include "model/resident.h"
#include "query/ranks.h"

/* Memory is not shared between machines, so the fullest one counts. */
static uint64_t peak_of_machine(const struct model *model, const char *level, uint64_t of_job)
{
    if (model->run.nodes.count < 2)
        return of_job;

    const struct run_node *node = fullest_node(&model->run, level);
    return node ? node_peak(node, level) : 0;
}

static bool has_every_process(const struct model *model)
{
    return model->processes.count == model->job_process_count;
}

static struct spending resident_spending(const struct model *model)
{
    struct spending spending = {.peak_bytes = UNKNOWN_BYTES};

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        uint64_t peak = process->resident ? process->resident->peak_pss_bytes : UNKNOWN_BYTES;
        if (is_known(peak) && (!spending.fullest.process || peak > spending.peak_bytes))
            spending = (struct spending){.peak_bytes = peak, .fullest.process = process};
    }
    if (spending.fullest.process && has_every_process(model) && is_known(job_peak_pss(model))) {
        if (model->run.untraced.count &&
            model->run.untraced.items[0].process.peak_bytes > spending.peak_bytes)
            spending.fullest_untraced = &model->run.untraced.items[0].process;
        spending.peak_bytes = peak_of_machine(model, PSS_LEVEL, job_peak_pss(model));
        spending.is_a_sum = model->processes.count > 1 || model->run.untraced.count;
    }
    return spending;
}

struct spending spending_in(const struct model *model, const char *space)
{
    if (strcmp(space, RESIDENT_SPACE) == 0)
        return resident_spending(model);

    struct place fullest = fullest_in(model, space);
    if (!fullest.space)
        return (struct spending){.peak_bytes = UNKNOWN_BYTES};

    /* Each process has its own numbers for the GPUs, so a sum over processes could mix several
     * GPUs. */
    uint64_t own = fullest.space->peak.bytes;
    uint64_t all = fullest.space->device == NO_DEVICE && has_every_process(model)
                       ? peak_of_machine(model, space, job_peak_of(model, space))
                       : own;
    return (struct spending){all > own ? all : own, fullest, NULL, all > own};
}
