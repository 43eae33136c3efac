/* An update begins a new iteration if its optimizer has already updated in the current one. Once
 * iterations have begun to repeat, the first update of a new optimizer also begins one, because a
 * new optimizer usually replaces an earlier one. */
#include "iterations.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "record/record.h"
#include "record/stacks/hash.h"
#include "record/wiping.h"

/* Some programs have an optimizer for each parameter. */
#define OPTIMIZER_BITS 12
#define MAX_PROBES 32

/* Threads that train at the same time share this state. A race between them can only miscount
 * iterations. */
struct iterations {
    _Atomic uint64_t count;
    _Atomic uint32_t updates, updates_before; /* in this iteration, and in the last */
    atomic_bool is_repeat;                    /* this iteration began with a known optimizer */
    struct optimizer {
        _Atomic uint64_t identity, last_iteration;
    } optimizers[1 << OPTIMIZER_BITS];
};

static THREAD_LOCAL bool begins_iteration;

static struct iterations *shared_iterations(void)
{
    static void *_Atomic memory;

    return record_is_on() ? wiped_on_fork(&memory, sizeof(struct iterations)) : NULL;
}

/* A new optimizer replaces the one that has been idle the longest, and its `last_iteration` is
 * 0. */
static struct optimizer *find_optimizer(struct iterations *iterations, uint64_t identity)
{
    size_t home = hash_slot(identity, OPTIMIZER_BITS);
    struct optimizer *idlest = &iterations->optimizers[home];

    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        struct optimizer *optimizer =
            &iterations->optimizers[(home + probe) % (1 << OPTIMIZER_BITS)];

        if (optimizer->identity == identity)
            return optimizer;
        if (optimizer->last_iteration < idlest->last_iteration)
            idlest = optimizer;
    }
    idlest->identity = identity;
    idlest->last_iteration = 0;
    return idlest;
}

void update_begin(uint64_t optimizer)
{
    struct iterations *iterations = shared_iterations();

    if (!iterations)
        return;

    struct optimizer *known = find_optimizer(iterations, optimizer);
    begins_iteration = known->last_iteration == iterations->count ||
                       (!known->last_iteration && iterations->is_repeat);
    if (begins_iteration) {
        record_iteration_end();
        iterations->is_repeat = known->last_iteration != 0;
        iterations->updates_before = atomic_exchange(&iterations->updates, 0);
        iterations->count++;
    }
    known->last_iteration = iterations->count;
    iterations->updates++;
}

/* An iteration is taken to be over once it has as many updates as the one before. The end of the
 * first iteration shows only when the second begins. */
void update_end(void)
{
    struct iterations *iterations = shared_iterations();

    if (!iterations)
        return;
    record_update(begins_iteration);
    if (iterations->updates == iterations->updates_before)
        record_iteration_end();
}
