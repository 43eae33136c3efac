/* An update begins a round if its optimizer has already had one in the current round. So does a new
 * optimizer's once the rounds repeat, since it most often takes over from an earlier one. */
#include "rounds.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "record/own_memory.h"
#include "record/record.h"
#include "record/stacks/hash.h"

/* Some programs have an optimizer for each parameter. */
#define OPTIMIZER_BITS 12
#define MOST_PROBES 32

/* Threads that train at once share the rounds, and a race between them can only miscount those. */
struct rounds {
    _Atomic uint64_t count;
    _Atomic uint32_t updates, updates_before; /* in this round, and in the one before */
    atomic_bool is_repeat;                    /* this round began with a known optimizer */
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

/* A new one has no last round. It takes the place of the one that has been idle longest. */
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

/* A round that is as long as the one before is taken to be over. Of the first, that shows only when
 * the second begins. */
void update_end(void)
{
    struct rounds *rounds = the_rounds();

    if (!rounds)
        return;
    record_update(begins_round);
    if (rounds->updates == rounds->updates_before)
        record_round_over();
}
