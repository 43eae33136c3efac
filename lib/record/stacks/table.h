/* Interns the process's texts and stacks. Equal ones get the same id, whichever thread asks, and
 * each is written to the spool before its id is returned.
 *
 * Call these while muted, and never between reserve() and publish(). They take no lock, call no
 * malloc and keep errno. */
#pragma once

#include <stddef.h>

#include "record/state.h"

/* The id of a stack for which there was no room. Pushing a frame on it returns it again. */
#define STACK_LOST UINT32_MAX

/* Ids are valid for as long as this number stays the same. It changes in a forked child, which
 * starts with an empty table, and it is 0 while nothing is recorded. */
static inline uint32_t stack_epoch(void)
{
    return atomic_load_explicit(&recorder->epoch, memory_order_relaxed);
}

/* The text needs no NUL, and is cut to SPOOL_MAX_TEXT bytes. Returns 0 if there is no room. */
uint32_t stack_text_id(const char *text, size_t length);

/* Returns the stack `parent` with one more frame inside it. A `parent` of 0 is the empty stack. */
uint32_t stack_push(uint32_t parent, struct frame frame);
