#include "text/coverage.h"

const char *coverage_note(const struct model *model)
{
    bool damaged = false;

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        damaged |= process->partial && (!process->wrapped || model->gaps & GAP_EVENTS);
    }
    if (!damaged && !model->wrapped)
        return NULL;
    if (!scope_is_whole(&model->scope))
        return "Under --min-size or --steps, all figures but the step count cover only what was "
               "kept.";
    if (damaged)
        return "Peaks, totals and the step count reach to the last sound record; class totals, "
               "sizes and step figures cover only what was kept.";
    return "Peaks, totals and the step count cover the whole run; class totals, sizes and step "
           "figures cover only what was kept.";
}

void describe_coverage(struct model *model, const struct trace_outcome *outcome)
{
    model->complete = outcome->complete;
    model->gaps = outcome->gaps;
    model->wrapped = outcome->wrapped;
    model->kept_from_us = outcome->kept_from_us;
    for (size_t i = 0; i < outcome->warnings.count; i++)
        ARRAY_PUSH(model->warnings, must_strdup(outcome->warnings.items[i]));

    const char *note = coverage_note(model);
    if (model->wrapped) {
        ARRAY_PUSH(model->warnings,
                   must_format("The ring has wrapped: the events of the first %.3f s are gone. %s "
                               "A larger MEMTRACE_MAX_SIZE keeps more.",
                               (double)model->kept_from_us / 1e6, note));
    } else if (note) {
        ARRAY_PUSH(model->warnings, must_strdup(note));
    }
}

bool is_notice(const struct model *model, const char *warning)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        for (size_t j = 0; j < process->notices.count; j++) {
            if (strcmp(process->notices.items[j], warning) == 0)
                return true;
        }
    }
    return false;
}
