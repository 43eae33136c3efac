/* The process's texts and stacks. Equal ones get the same id, whichever thread asks, and each is in
 * the spool before its id is returned.
 *
 * Call these while muted, and never between reserve() and publish(). They take no lock, call no
 * malloc and keep errno. */
#pragma once

#include <stddef.h>

#include "record/state.h"

/* Stands for a stack that found no room. Pushing a frame on it gives it again. */
#define STACK_LOST UINT32_MAX

/* Ids hold for as long as this stays the same. It changes in a forked child, which starts with an
 * empty table, and is 0 while nothing is recorded. */
static inline uint32_t stack_epoch(void)
{
    return atomic_load_explicit(&recorder->epoch, memory_order_relaxed);
}

/* The text needs no NUL, and is cut to SPOOL_MAX_TEXT bytes. Returns 0 if there is no room. */
uint32_t stack_text_id(const char *text, size_t length);

/* The stack `parent`, which is 0 at the root, with one more frame inside it. */
uint32_t stack_push(uint32_t parent, struct frame frame);
