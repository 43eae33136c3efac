/* The library's messages: one line each on stderr, without stdio. */
#pragma once

/* Parts that several messages share. */
#define NOT_RECORDING "not recording, but the program runs on: "
#define THE_COLLECTOR "memtrace-collect, which writes the trace,"
#define MOVE_THE_TRACE "Set MEMTRACE_OUTPUT to a file in a writable folder that has free space."
#define MOVE_THE_SPOOL "Set MEMTRACE_SPOOL to a writable folder that has free space."

/* Call this first. Messages go only to the file that is stderr now, or to a pipe or terminal that
 * takes its place. */
void say_note_stderr(void);

/* Control characters become '?'. A closed pipe or a full file raises no signal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Unlike strerror(), this neither allocates nor takes a lock. */
const char *describe_errno(int error);

/* A sentence that tells the user what to do about the error. It is `otherwise` unless the error
 * comes from one of the process's limits. */
const char *advise_on_errno(int error, const char *otherwise);
