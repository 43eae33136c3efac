/* What a file of hooks remembers between calls: a structure that begins with its lock.
 *
 * It starts as zeroes, and is zeroes again in a forked child, whichever kind of fork made that and
 * whichever thread held the lock. No lock is held across a call of the program's, or across a
 * lookup: that takes the loader's lock, whose holder may be calling CUDA from a constructor. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct lock {
    _Atomic uint32_t word;
};

/* Declares `name`, a pointer to the structure behind `slot`, and holds its lock to the end of the
 * block. It is NULL if there was no memory for it, or in a signal handler whose thread holds it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration */
#define LOCKED(type, name, slot)                                                                   \
    __attribute__((cleanup(state_unlock))) type *name = state_lock(&(slot), sizeof(type))
/* NOLINTEND(bugprone-macro-parentheses) */

void *state_lock(void *_Atomic *slot, size_t size);
void state_unlock(void *address_of_pointer);

/* Zeroed pages. If there are none, it records a loss and gives NULL. */
void *memory_for_tables(size_t size);
