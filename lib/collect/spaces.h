/* Translates the records that name a space: blocks outside the host, failures, gauges and devices.
 * translate_in_space() returns false if the record is invalid. */
#pragma once

#include "collect/labels.h"

#define NO_SPACE (-1)

/* The index of a space of a known kind, which is added if it is new. NO_SPACE if the trace has no
 * room for another. */
int open_space(struct collector *collector, struct tracked *process, enum spool_space kind,
               uint32_t index, const char *text);

bool translate_in_space(struct collector *collector, struct tracked_thread *thread,
                        const uint64_t *record, const char *text, struct block_label label);
void translate_device(struct collector *collector, struct tracked *process, const uint64_t *record);
