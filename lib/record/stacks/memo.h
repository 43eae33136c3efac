/* Whole stacks that a thread has had before. A training loop comes by the same few hundred again
 * and again, and comparing their return addresses costs a fraction of walking and naming them. */
#pragma once

#include "record/operator_code.h"
#include "record/stacks/walk.h"

/* What a walk leads to. */
struct calls {
    uint32_t id;
    uint32_t cost; /* of finding it anew, counted in native frames */
    struct running_operator running;
};

/* NULL is an empty one. It starts afresh when it is full. */
struct memo;

/* `key` is a hash of `start`, and of all else that the calls depend on but the native stack. */
bool memo_recall(const struct memo *memo, uint64_t key, const struct registers *start,
                 struct calls *calls);

/* `native` has just been walked. Stacks that cannot be checked cheaply are left out. It keeps
 * errno. */
void memo_keep(struct memo **place, uint64_t key, const struct native_stack *native,
               const struct calls *calls);

void memo_clear(struct memo *memo);
