#include "analysis/core/evaluations.h"

#include <stdlib.h>

#define STILL_OPEN UINT64_MAX

static struct evaluation *open_evaluation(const struct step_info *step_info)
{
    size_t count = step_info->evaluations.count;

    if (!count || step_info->evaluations.items[count - 1].end_us != STILL_OPEN)
        return NULL;
    return &step_info->evaluations.items[count - 1];
}

void evaluation_begin(struct step_info *step_info, const struct space_tracker *spaces, size_t count,
                      const struct moment *now)
{
    struct evaluation evaluation = {now->time_us, STILL_OPEN, now->steps->step_count, false, {0}};

    step_info->evaluating = true;
    if (!now->in_scope)
        return;
    for (size_t i = 0; i < count; i++) {
        uint64_t level = spaces[i].live_bytes;
        ARRAY_PUSH(evaluation.spaces,
                   (struct evaluated_space){spaces[i].model.name, level, level, level});
    }
    ARRAY_PUSH(step_info->evaluations, evaluation);
}

void evaluation_note(struct step_info *step_info, const struct space_tracker *spaces, size_t count)
{
    struct evaluation *evaluation = open_evaluation(step_info);

    for (size_t i = 0; evaluation && i < count; i++) {
        if (i == evaluation->spaces.count)
            ARRAY_PUSH(evaluation->spaces, (struct evaluated_space){.name = spaces[i].model.name});

        struct evaluated_space *space = &evaluation->spaces.items[i];
        space->end_bytes = spaces[i].live_bytes;
        if (space->end_bytes > space->peak_bytes)
            space->peak_bytes = space->end_bytes;
    }
}

void evaluation_end(struct step_info *step_info, uint64_t end_us, bool unfinished)
{
    struct evaluation *evaluation = open_evaluation(step_info);

    step_info->evaluating = false;
    if (evaluation) {
        evaluation->end_us = end_us;
        evaluation->unfinished = unfinished;
    }
}
