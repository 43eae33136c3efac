/* State that a file of hooks keeps between calls. It is a struct whose first member is its lock.
 *
 * It starts zeroed, and is zeroed again in a forked child, whatever the kind of fork and whichever
 * thread held the lock. Never hold the lock during one of the program's own calls, or during a
 * symbol lookup. A lookup takes the loader's lock, whose holder may be calling CUDA from a
 * constructor. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct lock {
    _Atomic uint32_t word;
};

/* Declares `name`, a pointer to the struct in `slot`, and holds its lock until the end of the
 * block. The pointer is NULL if there was no memory for the struct, or in a signal handler whose
 * thread already holds the lock. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration */
#define LOCKED(type, name, slot)                                                                   \
    __attribute__((cleanup(state_unlock))) type *name = state_lock(&(slot), sizeof(type))
/* NOLINTEND(bugprone-macro-parentheses) */

void *state_lock(void *_Atomic *slot, size_t size);
void state_unlock(void *address_of_pointer);

/* Maps zeroed pages. If that fails, it records a loss and returns NULL. */
void *memory_for_tables(size_t size);
