/* The list of descendants that are not traced: who enters it, who leaves it, and what the trace is
 * told. */
#pragma once

#include "collect/family/state.h"

/* The latest that has this pid and has not been reaped, or NULL. */
struct descendant *descendant_with(const struct family *family, uint32_t pid);

/* Returns the one that is there already, if it runs. This may move the others. */
struct descendant *descendant_add(struct collector *collector, uint32_t pid, uint32_t ppid);

void descendant_end(struct collector *collector, struct descendant *descendant);

void descendants_take_events(struct collector *collector);

/* Drops those that have turned out to be traced. */
void descendants_drop_joined(struct collector *collector);

/* Tells a new traced process's untraced ancestors of it. */
void descendants_note_member(struct family *family, const struct tracked *process);

/* Brings the job's list up to date. */
void descendants_publish(struct collector *collector);
