/* Work that can block, on a thread of its own, so that the collector goes on draining the spool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct errand;
struct spool_job;

/* Takes over `data`, which `work` gets and `release` frees. No thread starts yet. Each
 * time that the errand is back it rings the job's doorbell, so the job must stay mapped. */
struct errand *errand_new(void (*work)(void *data), void (*release)(void *data), void *data,
                          struct spool_job *job);

/* The data is the thread's from here until errand_is_back(). Where no thread can be started, the
 * errand never comes back. */
void errand_send(struct errand *errand);

/* True once for each send. Gives the processor time that the work took. */
bool errand_is_back(struct errand *errand, uint64_t *cost_ns);

/* Never waits for work that is under way. Takes NULL too. */
void errand_free(struct errand *errand);

uint64_t thread_cpu_ns(void);
