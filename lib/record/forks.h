/* Keeps a forked child out of its parent's recording. Every function keeps errno. */
#pragma once

#include <stdbool.h>

/* The hooks call these around each kind of fork. They are safe in a signal handler. */
void before_fork(void);
void after_fork(long result); /* 0 in the child */

/* For each event, if wipes_by_hand is set: wipes the recording in a child that has not done so yet.
 * Returns false if it cannot tell, and nothing may be recorded. */
bool notice_fork(void);

/* For PHASE_ORPHANED, once the interrupted hook is over. */
void wipe_recording(void);
