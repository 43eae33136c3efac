/* Work that can block, on a thread of its own, so that the collector goes on draining the spool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct background_task;
struct spool_job;

/* Takes ownership of `data`, which is passed to `work` and freed with `release`. No thread starts
 * yet. The task rings the job's doorbell each time it finishes, so the job's file must stay
 * mapped. */
struct background_task *background_task_new(void (*work)(void *data), void (*release)(void *data),
                                            void *data, struct spool_job *job);

/* The data belongs to the task's thread until background_task_is_done() returns true. If no thread
 * can be started, the task never finishes. */
void background_task_start(struct background_task *task);

/* Returns true once for each start, and gives the CPU time that the work took. */
bool background_task_is_done(struct background_task *task, uint64_t *cost_ns);

/* Never waits for work that is under way. It accepts NULL. */
void background_task_free(struct background_task *task);

uint64_t thread_cpu_ns(void);
