/* Every system call of the library goes through here, so that none can trigger a seccomp filter. */
#pragma once

#include <stdbool.h>

/* The errno of a call that was not made, because a seccomp filter would or might have killed or
 * signalled the process for it. */
#define EFILTERED 1000

/* Like syscall(), but no other preloaded library can intercept it. Any call can fail with
 * EFILTERED. */
long sys_call(long number, ...);

/* Makes a call on the program's behalf, without consulting the filters. */
long sys_call_unchecked(long number, ...);

/* Starts checking for filters that were installed without passing through a hook. Such a filter is
 * assumed to forbid all but the most basic calls. In a container there is a filter from the start,
 * so the only evidence of a further one is that no_new_privs has been set. */
void sys_watch_for_filters(bool has_filter, bool has_no_new_privs);

/* Call this when the program sets no_new_privs through a hook. The flag is then no evidence of an
 * unseen filter. */
void sys_expect_no_new_privs(void);

/* Before a filter is installed for all threads, sys_await_calls() waits for the calls that were
 * allowed without it. The other two functions bracket calls that must all succeed together, such as
 * blocking signals and restoring them. */
void sys_begin_calls(void);
void sys_end_calls(void);
void sys_await_calls(void);
