/* Work that can block, on a thread of its own, so that the collector goes on draining the spool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct background_task;
struct spool_job;

/* Takes over `data`, which `work` gets and `release` frees. No thread starts yet. Each
 * time that the errand is back it rings the job's doorbell, so the job must stay mapped. */
struct background_task *background_task_new(void (*work)(void *data), void (*release)(void *data),
                                            void *data, struct spool_job *job);

/* The data is the thread's from here until background_task_is_back(). Where no thread can be
 * started, the errand never comes back. */
void background_task_send(struct background_task *background_task);

/* True once for each send. Gives the processor time that the work took. */
bool background_task_is_back(struct background_task *background_task, uint64_t *cost_ns);

/* Never waits for work that is under way. Takes NULL too. */
void background_task_free(struct background_task *background_task);

uint64_t thread_cpu_ns(void);
