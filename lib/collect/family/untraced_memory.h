/* Samples the RAM of descendants that are not traced. docs/internals/collector.md says what is
 * read. */
#pragma once

#include "collect/family/state.h"

/* Samples those that run, and notices which have ended. */
void untraced_read(struct collector *collector, bool at_once);

/* Applies the usage that wait() reported for a descendant, which includes any peak that the samples
 * missed. */
void untraced_take_usage(struct family *family, struct descendant *descendant,
                         struct family_usage usage);

/* Adds the peaks that occurred between two samples to the job's peak. Call it after the traced
 * processes' shares have been updated in this poll. */
void untraced_raise_peaks(struct collector *collector);

void untraced_smaps_clear(struct untraced_smaps *reader);
