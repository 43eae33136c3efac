/* Follows the job's processes from outside: how each one ends, which descendants are not traced and
 * what memory those hold, and which ranks programs give themselves. */
#pragma once

#include "collect/collector.h"

/* For a recovery, call this once the journal has been restored. */
void family_open(struct collector *collector);
void family_close(struct collector *collector);

/* The parts of a round, in their order: before new processes are admitted, once deaths have been
 * noticed, and after the sampler's. `at_once`: someone waits for the trace. */
void family_look(struct collector *collector);
void family_examine(struct collector *collector, bool at_once);
void family_record(struct collector *collector);

/* The rest also take a collector that has no family. */

/* Whether an untraced descendant still runs. */
bool family_remains(const struct collector *collector);

/* Whether one has the trace, its spool or a folder above them open, as an archiver may. */
bool family_reads_trace(const struct collector *collector);

/* Adds to the status of a process that died without a word what is known of its end. */
void family_explain_death(const struct collector *collector, const struct tracked *process,
                          struct process_status *status);

/* False if such a process is known to have ended otherwise than by a SIGKILL from outside. */
bool family_may_be_oom_victim(const struct collector *collector, const struct tracked *process);

/* The untraced descendants' part of the job's PSS, and how much of that they held at both of their
 * last samples. */
struct resident_sample family_share(const struct collector *collector, uint64_t *held_bytes);
