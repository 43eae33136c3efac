/* The real memory of descendants that are not traced. docs/internals/collector.md says what is
 * read. */
#pragma once

#include "collect/family/state.h"

/* Samples those that run, and notices which have ended. */
void untraced_read(struct collector *collector, bool at_once);

/* Takes in what wait() said of one, which covers what the samples missed. */
void untraced_take_usage(struct family *family, struct descendant *descendant,
                         struct family_usage usage);

/* Adds the peaks that passed between two samples to the job's. Call once the traced processes'
 * shares are those of this round. */
void untraced_raise_peaks(struct collector *collector);

void untraced_walks_clear(struct untraced_walks *walks);
