/* The members are the job's traced processes. These functions admit them, notice their deaths, and
 * write how they ended. */
#pragma once

#include "collect/collector.h"

/* Returns false if the process has not published its file, or has none. */
bool admit_member(struct collector *collector, uint32_t number);

/* Marks as dead the processes that have released their spool files. What they have published is
 * then final. With `in_full` it also asks the kernel about each pid, because a file's lock can
 * outlast its process. */
void notice_deaths(struct collector *collector, uint64_t now_stamp, bool in_full);

/* When a dead process ended, as far as can be told. Call once all its events are read. */
uint64_t estimate_ending(const struct collector *collector, const struct tracked *process);

/* Adds the process's status and totals to the current frame. */
void write_member_state(struct collector *collector, struct tracked *process, enum state_role role);

/* Adds a notice to the current frame, unless the process has it already. */
void write_notice(struct collector *collector, struct tracked *process, bool is_loss,
                  const char *text);

void end_member(struct collector *collector, struct tracked *process);

/* How the process has announced that it is ending. It may still be running. */
enum spool_ending member_ending(const struct tracked *process);

/* Whether the process is still recording, and has neither exited nor called exec. */
bool member_is_live(const struct tracked *process);

/* Asks processes to stop recording: the descendants of one that has reached MEMTRACE_MAX_STEPS, and
 * any whose spool is damaged. */
void pass_on_stops(struct collector *collector);
