/* The library's messages: one line each on stderr, without stdio. */
#pragma once

/* Control characters become '?'. A closed pipe or a full file raises no signal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Unlike strerror(), this neither allocates nor takes a lock. */
const char *describe_errno(int error);
