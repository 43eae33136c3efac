/* An update begins a new iteration if its optimizer has already updated in the current one. Once
 * iterations have begun to repeat, the first update of a new optimizer also begins one, because a
 * new optimizer usually replaces an earlier one. */
#include "rounds.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "record/own_memory.h"
#include "record/record.h"
#include "record/stacks/hash.h"

/* Some programs have an optimizer for each parameter. */
#define OPTIMIZER_BITS 12
#define MOST_PROBES 32

/* Threads that train at the same time share this state. A race between them can only miscount
 * iterations. */
struct rounds {
    _Atomic uint64_t count;
    _Atomic uint32_t updates, updates_before; /* in this iteration, and in the last */
    atomic_bool is_repeat;                    /* this iteration began with a known optimizer */
    struct optimizer {
        _Atomic uint64_t identity, last_round;
    } optimizers[1 << OPTIMIZER_BITS];
};

static THREAD_LOCAL bool begins_round;

static struct rounds *the_rounds(void)
{
    static void *_Atomic memory;

    return record_is_on() ? wiped_on_fork(&memory, sizeof(struct rounds)) : NULL;
}

/* A new optimizer replaces the one that has been idle the longest, and its `last_iteration` is
 * 0. */
static struct optimizer *find_optimizer(struct rounds *rounds, uint64_t identity)
{
    size_t home = hash_slot(identity, OPTIMIZER_BITS);
    struct optimizer *idlest = &rounds->optimizers[home];

    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        struct optimizer *optimizer = &rounds->optimizers[(home + probe) % (1 << OPTIMIZER_BITS)];

        if (optimizer->identity == identity)
            return optimizer;
        if (optimizer->last_round < idlest->last_round)
            idlest = optimizer;
    }
    idlest->identity = identity;
    idlest->last_round = 0;
    return idlest;
}

void update_begin(uint64_t optimizer)
{
    struct rounds *rounds = the_rounds();

    if (!rounds)
        return;

    struct optimizer *known = find_optimizer(rounds, optimizer);
    begins_round = known->last_round == rounds->count || (!known->last_round && rounds->is_repeat);
    if (begins_round) {
        record_round_over();
        rounds->is_repeat = known->last_round != 0;
        rounds->updates_before = atomic_exchange(&rounds->updates, 0);
        rounds->count++;
    }
    known->last_round = rounds->count;
    rounds->updates++;
}

/* An iteration is taken to be over once it has as many updates as the one before. The end of the
 * first iteration shows only when the second begins. */
void update_end(void)
{
    struct rounds *rounds = the_rounds();

    if (!rounds)
        return;
    record_update(begins_round);
    if (rounds->updates == rounds->updates_before)
        record_round_over();
}
