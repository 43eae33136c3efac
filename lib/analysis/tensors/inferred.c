#include "analysis/tensors/inferred.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "steps/plan.h"

/* Beyond this many sizes, one is forgotten when its last block is freed, unless a gradient has it.
 */
#define MAX_SIZES (1 << 14)
#define ALWAYS_COUNTED 16

/* A GPU pool may hand out a large block with up to this much more than was asked for. */
#define MAX_ROUNDING (1 << 20)

/* The blocks of one size that backward passes allocated: how many are live now, and the most that
 * were live at the end of a pass and at an update. */
struct backward_size {
    uint64_t size_plus_1;
    uint64_t live, most_after_backward, most_at_update;
};

/* Counting the gradients at every update would be slow, so after the first few only every 17th is
 * counted. The interval is odd so that, of two or four optimizers that take turns, each is
 * counted. */
static bool should_count(uint64_t *times)
{
    return ++*times <= ALWAYS_COUNTED || *times % (ALWAYS_COUNTED + 1) == 0;
}

void evidence_note_made(struct role_evidence *evidence, uint64_t size, unsigned purpose)
{
    if (purpose & PURPOSE_BACKWARD) {
        MAP_INSERT(struct backward_size, &evidence->backward, size + 1)->live++;
    } else if (evidence->is_in_backward && !evidence->updates &&
               should_count(&evidence->backward_ends)) {
        MAP_FOR_EACH(struct backward_size, count, &evidence->backward)
            raise_to(&count->most_after_backward, count->live);
    }
    evidence->is_in_backward = purpose & PURPOSE_BACKWARD;
}

void evidence_note_freed(struct role_evidence *evidence, uint64_t size, unsigned purpose)
{
    struct backward_size *count =
        purpose & PURPOSE_BACKWARD ? MAP_FIND(struct backward_size, &evidence->backward, size + 1)
                                   : NULL;

    if (count && count->live && !--count->live && !count->most_at_update &&
        !count->most_after_backward && evidence->backward.count > MAX_SIZES)
        MAP_REMOVE(&evidence->backward, count);
}

void evidence_note_update(struct role_evidence *evidence)
{
    if (!should_count(&evidence->updates))
        return;
    MAP_FOR_EACH(struct backward_size, count, &evidence->backward)
        raise_to(&count->most_at_update, count->live);
}

void evidence_forget_live(struct role_evidence *evidence)
{
    MAP_FOR_EACH(struct backward_size, count, &evidence->backward)
        count->live = 0;
}

void evidence_clear(struct role_evidence *evidence)
{
    free(evidence->at_peak.items);
    map_clear(&evidence->backward);
}

/* How many more blocks of this size may be given a certain role. */
struct quota {
    uint64_t size_plus_1;
    uint64_t blocks;
};

struct role_assignment {
    const struct space_model *space;
    uint64_t iterations, steps;
    bool has_ended_well, knows_gradients;
    struct map weights;   /* quotas: one weight for each gradient seen */
    struct map gradients; /* quotas: one gradient for each parameter found */
    struct roles roles;
};

static uint64_t size_of(const struct peak_blocks *group)
{
    return group->blocks.bytes / group->blocks.count;
}

static bool take_exactly(struct map *quotas, uint64_t size, uint64_t blocks)
{
    struct quota *quota = MAP_FIND(struct quota, quotas, size + 1);

    if (!quota || quota->blocks < blocks)
        return false;
    quota->blocks -= blocks;
    return true;
}

static bool take_nearest(struct map *quotas, uint64_t size, uint64_t blocks)
{
    uint64_t nearest = 0, least = MAX_ROUNDING + 1;

    MAP_FOR_EACH(struct quota, quota, quotas) {
        uint64_t other = quota->size_plus_1 - 1;
        uint64_t distance = other > size ? other - size : size - other;

        if (quota->blocks >= blocks && other > MAX_ROUNDING && distance < least) {
            nearest = other;
            least = distance;
        }
    }
    return nearest && take_exactly(quotas, nearest, blocks);
}

/* Counts the blocks under this role, and sets their count to 0 so that later rules skip them. */
static void assign(struct role_assignment *state, struct peak_blocks *group, enum role role)
{
    state->roles.bytes[role] += group->blocks.bytes;
    if (role == ROLE_PARAMETERS)
        MAP_INSERT(struct quota, &state->gradients, size_of(group) + 1)->blocks +=
            group->blocks.count;
    group->blocks.count = 0;
}

static bool is_long_lived(const struct role_assignment *state, const struct peak_blocks *group)
{
    const unsigned of_a_step = PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE;

    if (group->updates == 2 || (!state->iterations && group->begins == 2))
        return true;
    /* A run this short cannot show what lives long, so whatever was allocated outside training is
     * assumed to. */
    if (group->purpose & of_a_step)
        return false;
    if (state->iterations)
        return state->iterations == 1 && group->updates;
    return state->steps < 2;
}

static bool may_be_weight(const struct role_assignment *state, const struct peak_blocks *group)
{
    return group->blocks.count && is_long_lived(state, group) &&
           !(group->purpose &
             (PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE | PURPOSE_OPTIMIZER));
}

/* cuBLAS keeps a workspace from the first backward pass on, which then looks like a gradient that
 * is never cleared. */
static bool may_be_workspace(const struct role_assignment *state, const struct peak_blocks *group)
{
    return (group->updates == 2 || (group->updates && state->iterations == 1)) &&
           group->blocks.count == 1 && !(group->purpose & PURPOSE_ACCUMULATION);
}

/* Assigns the roles that follow from a block's own stack and lifetime. */
static void assign_certain(struct role_assignment *state, struct peak_blocks *group)
{
    unsigned of_weights = PURPOSE_WEIGHT | (state->knows_gradients ? 0 : PURPOSE_COPIED_WEIGHT);
    bool outlives_update = group->updates || (!state->iterations && group->begins);

    if (group->purpose & PURPOSE_BACKWARD) {
        if (group->updates && !may_be_workspace(state, group))
            assign(state, group, ROLE_GRADIENTS);
    } else if (group->purpose & (PURPOSE_UPDATE | PURPOSE_OPTIMIZER)) {
        if (!(group->purpose & PURPOSE_MODEL) && (outlives_update || is_long_lived(state, group)))
            assign(state, group, ROLE_OPTIMIZER);
    } else if ((group->purpose & of_weights) && is_long_lived(state, group)) {
        take_exactly(&state->weights, size_of(group), group->blocks.count);
        assign(state, group, ROLE_PARAMETERS);
    }
}

/* Each gradient accounts for only one weight of its size, so that a copy of the weights is not
 * counted as parameters too. */
static void assign_weight(struct role_assignment *state, struct peak_blocks *group)
{
    if (may_be_weight(state, group) &&
        take_exactly(&state->weights, size_of(group), group->blocks.count))
        assign(state, group, ROLE_PARAMETERS);
}

static bool is_rounded(const struct role_assignment *state, uint64_t size)
{
    return state->space->device != NO_DEVICE && size > MAX_ROUNDING;
}

static void assign_rounded_weight(struct role_assignment *state, struct peak_blocks *group)
{
    if (may_be_weight(state, group) && is_rounded(state, size_of(group)) &&
        take_nearest(&state->weights, size_of(group), group->blocks.count))
        assign(state, group, ROLE_PARAMETERS);
}

static void assign_kept_gradient(struct role_assignment *state, struct peak_blocks *group)
{
    uint64_t size = size_of(group);

    if (!(group->purpose & PURPOSE_BACKWARD) || !group->updates)
        return;
    bool has_weight = take_exactly(&state->gradients, size, 1) ||
                      (is_rounded(state, size) && take_nearest(&state->gradients, size, 1));
    assign(state, group, has_weight ? ROLE_GRADIENTS : ROLE_OTHER);
}

static void assign_rest(struct role_assignment *state, struct peak_blocks *group)
{
    bool no_update_decides = !state->iterations || !group->is_freed;
    bool is_left_over = !group->is_freed && state->has_ended_well;

    if ((group->purpose & PURPOSE_BACKWARD) && no_update_decides &&
        take_exactly(&state->gradients, size_of(group), group->blocks.count)) {
        assign(state, group, ROLE_GRADIENTS);
    } else if (group->purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD)) {
        assign(state, group, is_long_lived(state, group) ? ROLE_OTHER : ROLE_ACTIVATIONS);
    } else {
        bool is_of_step = (group->purpose & PURPOSE_OPERATOR) && !is_long_lived(state, group) &&
                          state->space->peak.step != NO_STEP && !is_left_over;
        bool is_scratch = group->purpose & (PURPOSE_UPDATE | PURPOSE_OPTIMIZER);

        assign(state, group, is_of_step && !is_scratch ? ROLE_ACTIVATIONS : ROLE_OTHER);
    }
}

struct roles roles_assign(struct role_evidence *evidence, const struct space_model *space,
                          const struct stepped_process *process)
{
    static void (*const rules[])(struct role_assignment *, struct peak_blocks *) = {
        assign_certain, assign_weight, assign_rounded_weight, assign_kept_gradient, assign_rest};
    struct role_assignment state = {
        .space = space,
        .iterations = process->replayed->ledger.updates.iterations,
        .steps = process->step_count,
        .has_ended_well = has_ended_well(&process->replayed->ledger.status),
        .knows_gradients = evidence->updates || evidence->backward_ends,
        .roles.known = true,
    };
    uint64_t assigned = 0;

    MAP_FOR_EACH(struct backward_size, count, &evidence->backward) {
        MAP_INSERT(struct quota, &state.weights, count->size_plus_1)->blocks =
            evidence->updates ? count->most_at_update : count->most_after_backward;
    }
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (size_t i = 0; i < evidence->at_peak.count; i++) {
            if (evidence->at_peak.items[i].blocks.count)
                rules[rule](&state, &evidence->at_peak.items[i]);
        }
    }
    map_clear(&state.weights);
    map_clear(&state.gradients);

    /* Missing events may hide some of the peak's blocks. */
    for (int role = 0; role < ROLE_OTHER; role++)
        assigned += state.roles.bytes[role];
    if (assigned > space->peak.bytes)
        return (struct roles){.known = true, .bytes[ROLE_OTHER] = space->peak.bytes};
    state.roles.bytes[ROLE_OTHER] = space->peak.bytes - assigned;
    return state.roles;
}
