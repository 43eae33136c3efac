#include "analysis/roles/rules.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "steps/plan.h"

#define MOST_SIZES                                                                                 \
    (1 << 14) /* past this, a size that no gradient has is forgotten when it can be */
#define FIRST_LOOKS 16

/* A device pool hands out a large block with up to this much more than was asked for. */
#define POOL_SLACK (1 << 20)

struct size_count {
    uint64_t size_plus_1;
    uint64_t live, most_at_rest, most_at_update;
};

/* An odd distance, so that the looks fall on each of two or four optimizers in turn. */
static bool is_worth_a_look(uint64_t *times)
{
    return ++*times <= FIRST_LOOKS || *times % (FIRST_LOOKS + 1) == 0;
}

void evidence_note_made(struct role_evidence *evidence, uint64_t size, unsigned purpose)
{
    if (purpose & PURPOSE_BACKWARD) {
        MAP_INSERT(struct size_count, &evidence->backward, size + 1)->live++;
    } else if (evidence->is_in_backward && !evidence->updates &&
               is_worth_a_look(&evidence->rests)) {
        MAP_FOR_EACH(struct size_count, count, &evidence->backward)
            raise_to(&count->most_at_rest, count->live);
    }
    evidence->is_in_backward = purpose & PURPOSE_BACKWARD;
}

void evidence_note_freed(struct role_evidence *evidence, uint64_t size, unsigned purpose)
{
    struct size_count *count = purpose & PURPOSE_BACKWARD
                                   ? MAP_FIND(struct size_count, &evidence->backward, size + 1)
                                   : NULL;

    if (count && count->live && !--count->live && !count->most_at_update && !count->most_at_rest &&
        evidence->backward.count > MOST_SIZES)
        MAP_REMOVE(&evidence->backward, count);
}

void evidence_note_update(struct role_evidence *evidence)
{
    if (!is_worth_a_look(&evidence->updates))
        return;
    MAP_FOR_EACH(struct size_count, count, &evidence->backward)
        raise_to(&count->most_at_update, count->live);
}

void evidence_forget_live(struct role_evidence *evidence)
{
    MAP_FOR_EACH(struct size_count, count, &evidence->backward)
        count->live = 0;
}

void evidence_clear(struct role_evidence *evidence)
{
    free(evidence->held.items);
    map_clear(&evidence->backward);
}

/* So many more blocks of this size may be given some role. */
struct quota {
    uint64_t size_plus_1;
    uint64_t blocks;
};

struct ruling {
    const struct space_model *space;
    uint64_t iterations, steps;
    bool has_ended_well, knows_gradients;
    struct map weights;   /* quotas, from the gradients */
    struct map gradients; /* quotas, from the weights */
    struct roles roles;
};

static uint64_t size_of(const struct held_blocks *held)
{
    return held->blocks.bytes / held->blocks.count;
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
    uint64_t nearest = 0, least = POOL_SLACK + 1;

    MAP_FOR_EACH(struct quota, quota, quotas) {
        uint64_t other = quota->size_plus_1 - 1;
        uint64_t distance = other > size ? other - size : size - other;

        if (quota->blocks >= blocks && other > POOL_SLACK && distance < least) {
            nearest = other;
            least = distance;
        }
    }
    return nearest && take_exactly(quotas, nearest, blocks);
}

static void give(struct ruling *ruling, struct held_blocks *held, enum role role)
{
    ruling->roles.bytes[role] += held->blocks.bytes;
    if (role == ROLE_PARAMETERS)
        MAP_INSERT(struct quota, &ruling->gradients, size_of(held) + 1)->blocks +=
            held->blocks.count;
    held->blocks.count = 0;
}

static bool is_lasting(const struct ruling *ruling, const struct held_blocks *held)
{
    const unsigned of_a_step = PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE;

    if (held->updates == 2 || (!ruling->iterations && held->begins == 2))
        return true;
    /* A short run cannot tell, so there it is all that the set-up may have made. */
    if (held->purpose & of_a_step)
        return false;
    if (ruling->iterations)
        return ruling->iterations == 1 && held->updates;
    return ruling->steps < 2;
}

static bool may_be_weight(const struct ruling *ruling, const struct held_blocks *held)
{
    return held->blocks.count && is_lasting(ruling, held) &&
           !(held->purpose &
             (PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE | PURPOSE_OPTIMIZER));
}

/* cuBLAS keeps a workspace from the first backward pass on, which then looks like a gradient that
 * is never cleared. */
static bool may_be_workspace(const struct ruling *ruling, const struct held_blocks *held)
{
    return (held->updates == 2 || (held->updates && ruling->iterations == 1)) &&
           held->blocks.count == 1 && !(held->purpose & PURPOSE_ACCUMULATION);
}

/* The roles that a block's own stack and fate decide. */
static void place_certain(struct ruling *ruling, struct held_blocks *held)
{
    unsigned of_weights = PURPOSE_WEIGHT | (ruling->knows_gradients ? 0 : PURPOSE_COPIED_WEIGHT);
    bool outlives_update = held->updates || (!ruling->iterations && held->begins);

    if (held->purpose & PURPOSE_BACKWARD) {
        if (held->updates && !may_be_workspace(ruling, held))
            give(ruling, held, ROLE_GRADIENTS);
    } else if (held->purpose & (PURPOSE_UPDATE | PURPOSE_OPTIMIZER)) {
        if (!(held->purpose & PURPOSE_MODEL) && (outlives_update || is_lasting(ruling, held)))
            give(ruling, held, ROLE_OPTIMIZER);
    } else if ((held->purpose & of_weights) && is_lasting(ruling, held)) {
        take_exactly(&ruling->weights, size_of(held), held->blocks.count);
        give(ruling, held, ROLE_PARAMETERS);
    }
}

/* Each gradient vouches for one weight of its size, so a copy of the weights is not taken too. */
static void place_weight(struct ruling *ruling, struct held_blocks *held)
{
    if (may_be_weight(ruling, held) &&
        take_exactly(&ruling->weights, size_of(held), held->blocks.count))
        give(ruling, held, ROLE_PARAMETERS);
}

static bool is_rounded(const struct ruling *ruling, uint64_t size)
{
    return ruling->space->device != NO_DEVICE && size > POOL_SLACK;
}

static void place_rounded_weight(struct ruling *ruling, struct held_blocks *held)
{
    if (may_be_weight(ruling, held) && is_rounded(ruling, size_of(held)) &&
        take_nearest(&ruling->weights, size_of(held), held->blocks.count))
        give(ruling, held, ROLE_PARAMETERS);
}

static void place_kept_gradient(struct ruling *ruling, struct held_blocks *held)
{
    uint64_t size = size_of(held);

    if (!(held->purpose & PURPOSE_BACKWARD) || !held->updates)
        return;
    bool has_weight = take_exactly(&ruling->gradients, size, 1) ||
                      (is_rounded(ruling, size) && take_nearest(&ruling->gradients, size, 1));
    give(ruling, held, has_weight ? ROLE_GRADIENTS : ROLE_OTHER);
}

static void place_rest(struct ruling *ruling, struct held_blocks *held)
{
    bool no_update_tells = !ruling->iterations || !held->is_freed;
    bool is_left_over = !held->is_freed && ruling->has_ended_well;

    if ((held->purpose & PURPOSE_BACKWARD) && no_update_tells &&
        take_exactly(&ruling->gradients, size_of(held), held->blocks.count)) {
        give(ruling, held, ROLE_GRADIENTS);
    } else if (held->purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD)) {
        give(ruling, held, is_lasting(ruling, held) ? ROLE_OTHER : ROLE_ACTIVATIONS);
    } else {
        bool is_of_step = (held->purpose & PURPOSE_OPERATOR) && !is_lasting(ruling, held) &&
                          ruling->space->peak.step != NO_STEP && !is_left_over;
        bool is_scratch = held->purpose & (PURPOSE_UPDATE | PURPOSE_OPTIMIZER);

        give(ruling, held, is_of_step && !is_scratch ? ROLE_ACTIVATIONS : ROLE_OTHER);
    }
}

struct roles apply_role_rules(struct role_evidence *evidence, const struct space_model *space,
                              const struct process *ledger)
{
    static void (*const rules[])(struct ruling *, struct held_blocks *) = {
        place_certain, place_weight, place_rounded_weight, place_kept_gradient, place_rest};
    struct ruling ruling = {
        .space = space,
        .iterations = ledger->updates.iterations,
        .steps = ledger->step_count,
        .has_ended_well = has_ended_well(&ledger->status),
        .knows_gradients = evidence->updates || evidence->rests,
        .roles.known = true,
    };
    uint64_t placed = 0;

    MAP_FOR_EACH(struct size_count, count, &evidence->backward) {
        MAP_INSERT(struct quota, &ruling.weights, count->size_plus_1)->blocks =
            evidence->updates ? count->most_at_update : count->most_at_rest;
    }
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (size_t i = 0; i < evidence->held.count; i++) {
            if (evidence->held.items[i].blocks.count)
                rules[rule](&ruling, &evidence->held.items[i]);
        }
    }
    map_clear(&ruling.weights);
    map_clear(&ruling.gradients);

    /* Missing events may hide some of the peak's blocks. */
    for (int role = 0; role < ROLE_OTHER; role++)
        placed += ruling.roles.bytes[role];
    if (placed > space->peak.bytes)
        return (struct roles){.known = true, .bytes[ROLE_OTHER] = space->peak.bytes};
    ruling.roles.bytes[ROLE_OTHER] = space->peak.bytes - placed;
    return ruling.roles;
}
