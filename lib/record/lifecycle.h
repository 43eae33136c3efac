/* The life of one process's recording: its start, an early stop, and its end.
 * Every function keeps errno. */
#pragma once

#include <stdbool.h>

#include "record/state.h"

/* Starts or joins the job at the first call, and again in a forked child. */
enum recording_phase current_phase(void);

/* For the library's constructor, by which time libc is set up. */
void record_load(void);

/* Stops recording and prints why, once for the whole job. The program goes on. Returns false if
 * recording had already stopped. */
bool stop_recording(enum spool_stop cause);

/* Reports, on stderr and in the trace, that the program uses a malloc that comes before ours. The
 * thread must not be muted. */
void record_malloc_bypassed(const char *cause);

/* These announce how the process is ending. Recording goes on after them, up to the process's last
 * instruction. The job's first process waits in record_exit() until the trace is ready. */
void record_exit(int status);
void record_last_exit_handler(int status);
void record_exec(void);
void record_daemon(void);

/* Notes that a child has ended. This is safe in a signal handler. */
void record_reaped(uint32_t pid);

/* Takes back record_exec() or record_daemon() after the call has failed. */
void record_no_end(void);
