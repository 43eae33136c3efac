/* Follows the job's processes from outside: how each one ends, which descendants are not traced and
 * what memory those hold, and which ranks programs give themselves. */
#pragma once

#include "collect/collector.h"

/* For a recovery, call this once the journal has been restored. */
void family_open(struct collector *collector);
void family_close(struct collector *collector);

/* Call these in this order in each poll: before new processes are admitted, after deaths have been
 * noticed, and after the sampler has recorded. `at_once` means that someone is waiting for the
 * trace. */
void family_look(struct collector *collector);
void family_examine(struct collector *collector, bool at_once);
void family_record(struct collector *collector);

/* The remaining functions also accept a collector whose `family` is NULL. */

/* Whether an untraced descendant still runs. */
bool family_remains(const struct collector *collector);

/* Whether an untraced descendant has the trace, its spool or a folder above them open, as an
 * archiver may. */
bool family_reads_trace(const struct collector *collector);

/* For a process that died without announcing it, adds to its status what is known about its end. */
void family_explain_death(const struct collector *collector, const struct tracked *process,
                          struct process_status *status);

/* Returns false if such a process is known to have ended in some other way than by a SIGKILL from
 * outside the job. */
bool family_may_be_oom_victim(const struct collector *collector, const struct tracked *process);

/* Returns the untraced descendants' part of the job's PSS. *held_bytes is how much of it they held
 * at both of their last two samples. */
struct resident_sample family_share(const struct collector *collector, uint64_t *held_bytes);
