/* The job's processes: taking them in, noticing their deaths, and writing how they ended. */
#pragma once

#include "collect/collector.h"

/* Returns false if the process has not published its file, or has none. */
bool admit_member(struct collector *collector, uint32_t number);

/* Marks the processes that have let go of their files. Whatever they published is then final.
 * `in_full` also asks the kernel about each pid, since a file can be held beyond a death. */
void notice_deaths(struct collector *collector, uint64_t now_stamp, bool in_full);

/* When a dead process ended, as far as can be told. Call once all its events are read. */
uint64_t estimate_ending(const struct collector *collector, const struct tracked *process);

/* Adds the process's status and totals to the gathered frame. */
void write_member_state(struct collector *collector, struct tracked *process, enum state_role role);

/* Adds a notice to the gathered frame, unless the process has it already. */
void write_notice(struct collector *collector, struct tracked *process, bool is_loss,
                  const char *text);

void end_member(struct collector *collector, struct tracked *process);

/* What the process has announced; it may still be running. */
enum spool_ending member_ending(const struct tracked *process);

/* Whether its pid is still this program's, and it is recording. */
bool member_is_live(const struct tracked *process);

/* Asks the descendants of a process that has reached MEMTRACE_MAX_STEPS to stop too, and a process
 * whose spool makes no sense. */
void pass_on_stops(struct collector *collector);
