/* The one way by which the library enters the kernel. */
#pragma once

#include <stdbool.h>

/* The errno of a call that was not made, since a seccomp filter would or might have punished it. */
#define EFILTERED 1000

/* Like syscall(), but no other preload stands in front of it. Any call can fail with EFILTERED. */
long sys_call(long number, ...);

/* For a call that is the program's own. */
long sys_call_unchecked(long number, ...);

/* From here on, a filter that no hook saw being installed is taken to forbid all but the most basic
 * calls. A container has a filter from the start, and a further one shows only by no_new_privs. */
void sys_watch_for_filters(bool has_filter, bool has_no_new_privs);

/* The program is setting that flag through a hook, so it is no sign of an unseen filter. */
void sys_expect_no_new_privs(void);

/* A filter for all threads must wait for the calls that were judged without it. These two bracket
 * calls that belong together, such as blocking signals and restoring them. */
void sys_begin_calls(void);
void sys_end_calls(void);
void sys_await_calls(void);
