/* How a process of the job, or a report, waits for the collector and asks it to flush. Nothing here
 * allocates. */
#pragma once

#include <limits.h>

#include "spool/layout.h"

struct job_link {
    struct spool_job *job; /* mapped shared */
    char path[PATH_MAX];   /* of the job's file */
};

/* The state of one wait for the collector, which is made of many short sleeps. Set the two limits
 * and zero the rest. */
struct collector_wait {
    uint64_t max_silence_ns, max_ns;
    uint64_t silence_ns, waited_ns;
    uint32_t heartbeat;
};

void ring_doorbell(struct spool_job *job);

/* Sleeps until the collector's next heartbeat, or for a few milliseconds. Check the condition that
 * you are waiting for before each call. Returns SPOOL_GO_ON, or the reason to stop waiting. */
enum spool_stop await_collector(const struct job_link *link, struct collector_wait *waiting);

/* Returns SPOOL_GO_ON once every event published so far is in the trace. */
enum spool_stop flush_collector(const struct job_link *link, struct collector_wait *waiting);
