/* Samples the job's RAM and GPU memory into the ledger, in step with the collector's polls.
 * docs/internals/real-memory.md says what is read, and how often. */
#pragma once

#include "collect/collector.h"

struct sampler *sampler_new(void);
void sampler_free(struct sampler *sampler);

/* Call these in this order in each poll. The counters are read just before the poll reads the
 * clock, and are compared with the ledger once the merge has reached that time. `at_once` means
 * that someone is waiting for the trace. */
void sampler_read(struct collector *collector, bool at_once);
void sampler_examine(struct collector *collector);
void sampler_record(struct collector *collector, uint64_t now_stamp);

/* How long the next poll can wait without making a reading late. */
uint64_t sampler_due_in_ns(const struct collector *collector);

/* Call this when the merge reaches the start of the process's exit. `text` is what the process read
 * from /proc/self/status then. This function also accepts a collector that has no sampler. */
void sampler_take_exit_start(struct collector *collector, struct tracked *process,
                             const char *text);

/* Call before the process's final state is written. */
void sampler_finish_process(struct collector *collector, struct tracked *process);
