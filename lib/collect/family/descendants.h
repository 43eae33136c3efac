/* The list of descendants that are not traced: adding them, removing them, and writing them to the
 * trace. */
#pragma once

#include "collect/family/state.h"

/* The latest that has this pid and has not been reaped, or NULL. */
struct descendant *descendant_with(const struct family *family, uint32_t pid);

/* If a running descendant has this pid already, that one is returned. Adding may move the other
 * descendants in memory. */
struct descendant *descendant_add(struct collector *collector, uint32_t pid, uint32_t ppid);

void descendant_end(struct collector *collector, struct descendant *descendant);

void descendants_take_events(struct collector *collector);

/* Drops those that have turned out to be traced. */
void descendants_drop_joined(struct collector *collector);

/* Tells the untraced ancestors of a new traced process that they have a traced descendant. */
void descendants_note_member(struct family *family, const struct tracked *process);

/* Updates the list of untraced processes that goes into the trace. */
void descendants_publish(struct collector *collector);
