#include "steps/plan.h"

#include <stdlib.h>

#include "model/space_kind.h"

static enum lane lane_of_space(const char *name)
{
    switch (kind_of_space(name)) {
    case SPACE_HOST_MEMORY:
        return LANE_HOST;
    case SPACE_ADDRESSES:
        return LANE_ALL;
    default:
        return LANE_TENSORS;
    }
}

void lanes_learn(struct lanes *lanes, const struct process *ledger)
{
    while (lanes->by_space.count < ledger->spaces.count) {
        enum lane lane = lane_of_space(ledger->spaces.items[lanes->by_space.count].name);
        ARRAY_PUSH(lanes->by_space, (uint8_t)lane);
    }
}

void plan_cue(struct step_plan *plan, enum cue_kind kind, uint64_t after)
{
    uint64_t least = plan->cues.count ? plan->cues.items[plan->cues.count - 1].after : 0;

    ARRAY_PUSH(plan->cues, (struct cue){after > least ? after : least, plan->step_count, kind});
}

void plan_step(struct step_plan *plan, uint64_t after)
{
    if (plan->step_count == UINT32_MAX)
        return;
    plan_cue(plan, CUE_STEP, after);
    plan->step_count++;
}

void plans_clear(struct map *plans)
{
    MAP_FOR_EACH(struct step_plan, plan, plans)
        free(plan->cues.items);
    map_clear(plans);
}
