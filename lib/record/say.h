/* The library's messages: one line each on stderr, without stdio. */
#pragma once

/* Call this first. Messages go only to the file that is stderr now, or to a pipe or terminal that
 * takes its place. */
void say_note_stderr(void);

/* Control characters become '?'. A closed pipe or a full file raises no signal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Unlike strerror(), this neither allocates nor takes a lock. */
const char *describe_errno(int error);
