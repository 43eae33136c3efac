#include "analysis/core/job_levels.h"

#include <stdlib.h>

uint32_t job_levels_index(struct job_levels *levels, const char *space)
{
    uint32_t index = names_index(&levels->names, space);

    if (index == levels->list.count)
        ARRAY_PUSH(levels->list, (struct job_level){0});
    return index;
}

static void add_job_peak(struct model *model, const char *space, uint64_t bytes)
{
    ARRAY_PUSH(model->job_peaks, (struct named_peak){names_copy(&model->names, space), bytes});
}

void job_levels_finish(struct job_levels *levels, const struct job *job, struct model *model)
{
    if (scope_is_whole(&model->scope)) {
        for (size_t i = 0; i < job->spaces.count; i++)
            add_job_peak(model, job->spaces.items[i].name, job->spaces.items[i].peak_bytes);
    } else {
        for (size_t i = 0; i < levels->list.count; i++)
            add_job_peak(model, levels->names.texts.items[i], levels->list.items[i].peak_bytes);
    }
    names_clear(&levels->names);
    free(levels->list.items);
}
