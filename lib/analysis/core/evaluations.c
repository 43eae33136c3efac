#include "analysis/core/evaluations.h"

#include <stdlib.h>

#define STILL_OPEN UINT64_MAX

static struct evaluation *open_evaluation(const struct stepping *stepping)
{
    size_t count = stepping->evaluations.count;

    if (!count || stepping->evaluations.items[count - 1].end_us != STILL_OPEN)
        return NULL;
    return &stepping->evaluations.items[count - 1];
}

void evaluation_begin(struct stepping *stepping, const struct space_tracker *spaces, size_t count,
                      const struct moment *now)
{
    struct evaluation evaluation = {now->time_us, STILL_OPEN, now->steps->step_count, false, {0}};

    stepping->evaluating = true;
    if (!now->in_scope)
        return;
    for (size_t i = 0; i < count; i++) {
        uint64_t level = spaces[i].live_bytes;
        ARRAY_PUSH(evaluation.spaces,
                   (struct evaluated_space){spaces[i].model.name, level, level, level});
    }
    ARRAY_PUSH(stepping->evaluations, evaluation);
}

void evaluation_note(struct stepping *stepping, const struct space_tracker *spaces, size_t count)
{
    struct evaluation *evaluation = open_evaluation(stepping);

    for (size_t i = 0; evaluation && i < count; i++) {
        if (i == evaluation->spaces.count)
            ARRAY_PUSH(evaluation->spaces, (struct evaluated_space){.name = spaces[i].model.name});

        struct evaluated_space *space = &evaluation->spaces.items[i];
        space->end_bytes = spaces[i].live_bytes;
        if (space->end_bytes > space->peak_bytes)
            space->peak_bytes = space->end_bytes;
    }
}

void evaluation_end(struct stepping *stepping, uint64_t end_us, bool unfinished)
{
    struct evaluation *evaluation = open_evaluation(stepping);

    stepping->evaluating = false;
    if (evaluation) {
        evaluation->end_us = end_us;
        evaluation->unfinished = unfinished;
    }
}
