/* Samples the job's real memory into the ledger, in step with the collector's rounds.
 * docs/internals/real-memory.md says what is read, and how often. */
#pragma once

#include "collect/collector.h"

struct sampler *sampler_new(void);
void sampler_free(struct sampler *sampler);

/* The parts of a round, in their order. The counters are read just before the round's clock, and
 * meet the ledger once that has been merged up to it. `at_once`: someone waits for the trace. */
void sampler_read(struct collector *collector, bool at_once);
void sampler_examine(struct collector *collector);
void sampler_record(struct collector *collector, uint64_t now_stamp);

/* How long the next round can wait without making a reading late. */
uint64_t sampler_due_in_ns(const struct collector *collector);

/* The process has begun to exit, and its ledger stands at that instant. The text is what it read of
 * /proc/self/status then. This one also takes a collector that has no sampler. */
void sampler_take_exit_start(struct collector *collector, struct tracked *process,
                             const char *text);

/* Call before the process's final state is written. */
void sampler_see_off(struct collector *collector, struct tracked *process);
