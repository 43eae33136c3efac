#include "analysis/tensors/inferred.h"

#include "base/affixes.h"
#include "base/amounts.h"
#include "steps/plan.h"

/* Beyond this many sizes, one is forgotten when its last block is freed, unless a gradient has it.
 */
#define MAX_SIZES (1 << 14)
#define ALWAYS_COUNTED 16
#define ALLOCATOR_CALLS 3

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
};

static uint64_t size_of(const struct peak_tensor *group)
{
    return group->life.blocks.bytes / group->life.blocks.count;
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

static void assign(struct role_assignment *state, struct peak_tensor *group, enum role role)
{
    group->judged.role = role;
    if (role == ROLE_PARAMETERS)
        MAP_INSERT(struct quota, &state->gradients, size_of(group) + 1)->blocks +=
            group->life.blocks.count;
    group->is_inferred = true;
}

static bool is_long_lived(const struct role_assignment *state, const struct peak_tensor *group)
{
    const unsigned of_a_step = PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE;

    if (group->life.updates == 2 || (!state->iterations && group->life.begins == 2))
        return true;
    /* A run this short cannot show what lives long, so whatever was allocated outside training is
     * assumed to. */
    if (group->purpose & of_a_step)
        return false;
    if (state->iterations)
        return state->iterations == 1 && group->life.updates;
    return state->steps < 2;
}

static bool may_be_weight(const struct role_assignment *state, const struct peak_tensor *group)
{
    return is_long_lived(state, group) && !(group->purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD |
                                                              PURPOSE_UPDATE | PURPOSE_OPTIMIZER));
}

/* cuBLAS keeps a workspace from the first backward pass on, which then looks like a gradient that
 * is never cleared. */
static bool may_be_workspace(const struct role_assignment *state, const struct peak_tensor *group)
{
    return (group->life.updates == 2 || (group->life.updates && state->iterations == 1)) &&
           group->life.blocks.count == 1 && !(group->purpose & PURPOSE_ACCUMULATION);
}

/* Assigns the roles that follow from a block's own stack and lifetime. */
static void assign_certain(struct role_assignment *state, struct peak_tensor *group)
{
    unsigned of_weights = PURPOSE_WEIGHT | (state->knows_gradients ? 0 : PURPOSE_COPIED_WEIGHT);
    bool outlives_update = group->life.updates || (!state->iterations && group->life.begins);

    if (group->purpose & PURPOSE_BACKWARD) {
        if (group->life.updates && !may_be_workspace(state, group))
            assign(state, group, ROLE_GRADIENTS);
    } else if (group->purpose & (PURPOSE_UPDATE | PURPOSE_OPTIMIZER)) {
        if (!(group->purpose & PURPOSE_MODEL) && (outlives_update || is_long_lived(state, group)))
            assign(state, group, ROLE_OPTIMIZER);
    } else if ((group->purpose & of_weights) && is_long_lived(state, group)) {
        take_exactly(&state->weights, size_of(group), group->life.blocks.count);
        assign(state, group, ROLE_PARAMETERS);
    }
}

/* Each gradient accounts for only one weight of its size, so that a copy of the weights is not
 * counted as parameters too. */
static void assign_weight(struct role_assignment *state, struct peak_tensor *group)
{
    if (may_be_weight(state, group) &&
        take_exactly(&state->weights, size_of(group), group->life.blocks.count))
        assign(state, group, ROLE_PARAMETERS);
}

static bool is_rounded(const struct role_assignment *state, uint64_t size)
{
    return state->space->device != NO_DEVICE && size > MAX_ROUNDING;
}

static void assign_rounded_weight(struct role_assignment *state, struct peak_tensor *group)
{
    if (may_be_weight(state, group) && is_rounded(state, size_of(group)) &&
        take_nearest(&state->weights, size_of(group), group->life.blocks.count))
        assign(state, group, ROLE_PARAMETERS);
}

static void assign_kept_gradient(struct role_assignment *state, struct peak_tensor *group)
{
    uint64_t size = size_of(group);

    if (!(group->purpose & PURPOSE_BACKWARD) || !group->life.updates)
        return;
    bool has_weight = take_exactly(&state->gradients, size, 1) ||
                      (is_rounded(state, size) && take_nearest(&state->gradients, size, 1));
    assign(state, group, has_weight ? ROLE_GRADIENTS : ROLE_OTHER);
}

static void assign_rest(struct role_assignment *state, struct peak_tensor *group)
{
    bool no_update_decides = !state->iterations || !group->life.is_freed;
    bool is_left_over = !group->life.is_freed && state->has_ended_well;

    if ((group->purpose & PURPOSE_BACKWARD) && no_update_decides &&
        take_exactly(&state->gradients, size_of(group), group->life.blocks.count)) {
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

/* TensorFlow's CPU allocator also serves the arenas of its graphs, which hold no tensors. */
static bool is_arena(const struct process_context *context, uint32_t stack)
{
    const struct stack_table *stacks = &context->process->stacks;
    struct site call;

    for (int calls = 0; stack_node(stacks, stack) && calls < ALLOCATOR_CALLS;
         stack = stack_node(stacks, stack)->parent) {
        if (!locate_frame(context->locator, context->process, stack, &call, 1))
            continue;
        if (call.function && strstr(call.function, "core::Arena::"))
            return true;
        calls++;
    }
    return false;
}

void roles_infer(struct peak_tensors *peak, const struct role_evidence *evidence,
                 const struct space_model *space, const struct process_context *context)
{
    const struct stepped_process *process = context->now->steps;
    static void (*const rules[])(struct role_assignment *, struct peak_tensor *) = {
        assign_certain, assign_weight, assign_rounded_weight, assign_kept_gradient, assign_rest};
    struct role_assignment state = {
        .space = space,
        .iterations = process->replayed->ledger.updates.iterations,
        .steps = process->step_count,
        .has_ended_well = has_ended_well(&process->replayed->ledger.status),
        .knows_gradients = evidence->updates || evidence->backward_ends,
    };

    MAP_FOR_EACH(struct backward_size, count, &evidence->backward) {
        MAP_INSERT(struct quota, &state.weights, count->size_plus_1)->blocks =
            evidence->updates ? count->most_at_update : count->most_after_backward;
    }
    for (size_t i = 0; i < peak->list.count; i++) {
        struct peak_tensor *group = &peak->list.items[i];

        group->judged = (struct tensor_role){ROLE_OTHER, TENSOR_PLAIN};
        group->is_inferred =
            starts_with(space->name, "tf:") && is_arena(context, group->life.origin.stack);
    }
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (size_t i = 0; i < peak->list.count; i++) {
            if (!peak->list.items[i].is_inferred)
                rules[rule](&state, &peak->list.items[i]);
        }
    }
    map_clear(&state.weights);
    map_clear(&state.gradients);
}
