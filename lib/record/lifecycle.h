/* The life of one process's recording: its start, an early stop, and its end.
 * Every function keeps errno. */
#pragma once

#include <stdbool.h>

#include "record/state.h"

/* Starts or joins the job at the first call, and again in a forked child. */
enum phase current_phase(void);

/* For the library's constructor, by which time libc is set up. */
void record_load(void);

/* Says why, once for the whole job. The program goes on. Returns false if it had stopped already.
 */
bool stop_recording(enum spool_stop cause);

/* Says on stderr and in the trace that another malloc comes first. The thread must not be muted. */
void record_malloc_bypassed(const char *cause);

/* Recording goes on after these, up to the process's last instruction. The job's first process
 * waits in record_exit() until the trace is ready. */
void record_exit(int status);
void record_last_exit_handler(int status);
void record_exec(void);
void record_daemon(void);

/* A child is known to have ended. Safe in a signal handler. */
void record_reaped(uint32_t pid);

/* The exec or daemon() failed. */
void record_no_end(void);
