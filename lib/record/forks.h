/* Keeps a forked child out of its parent's recording. Every function keeps errno. */
#pragma once

#include <stdbool.h>

/* The hooks call these around each kind of fork. They are safe in a signal handler. */
void before_fork(void);
void after_fork(long result); /* 0 in the child */

/* Call this for each event if wipes_by_hand is set. In a forked child that still has its parent's
 * state, it wipes that state. Returns false if it cannot tell whether this is a child, and then
 * nothing may be recorded. */
bool notice_fork(void);

/* Clears the state that came from the parent. In PHASE_ORPHANED, call it once the interrupted hook
 * has returned. */
void wipe_recording(void);
