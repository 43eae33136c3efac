#include "analysis/findings/survivors.h"

#include <stdlib.h>

#include "analysis/core/sample_weight.h"
#include "analysis/findings/shares.h"

#define ENOUGH_KEPT_STEPS 8
#define MOST_STEPS 65536
#define FIRST_STEADY_STEP 2

/* It was made in this space, after the warm-up and before the last step. */
static bool is_survivor(const struct evidence *evidence, const struct block *block)
{
    return evidence->context->spaces[block->space].model.name == evidence->space->name &&
           block->steps_before > FIRST_STEADY_STEP &&
           block->steps_before < evidence->process->step_count;
}

struct climb climb_of_survivors(const struct evidence *evidence)
{
    const struct process_model *process = evidence->process;
    struct training training = {.has_first = true};

    if (!process->wrapped || process->stepping.source != STEPS_API ||
        evidence->training.steps.count >= ENOUGH_KEPT_STEPS || process->step_count > MOST_STEPS ||
        !scope_is_whole(&evidence->context->model->scope))
        return (struct climb){0};

    while (training.steps.count < process->step_count)
        ARRAY_PUSH(training.steps, (struct step_figures){0});
    FOR_EACH_LIVE(block, &evidence->context->process->blocks) {
        if (is_survivor(evidence, block))
            training.steps.items[block->steps_before].floor_bytes += block->size;
    }
    for (size_t i = 1; i < training.steps.count; i++)
        training.steps.items[i].floor_bytes += training.steps.items[i - 1].floor_bytes;

    struct climb climb = climb_of(&training);
    free(training.steps.items);
    /* A buffer of the latest steps' blocks would pass for a leak that began late. */
    return climb.is_whole ? climb : (struct climb){0};
}

struct site site_of_survivors(const struct evidence *evidence, uint64_t bytes)
{
    const struct replayed_process *process = evidence->context->process;
    struct map shares = {0};

    FOR_EACH_LIVE(block, &process->blocks) {
        if (is_survivor(evidence, block))
            shares_add(&shares, block->origin.stack,
                       (double)weighted_size(&process->stacks, block));
    }
    struct site site = largest_share(&shares, evidence->context, (double)bytes / 8);
    map_clear(&shares);
    return site;
}
