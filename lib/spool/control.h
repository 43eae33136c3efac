/* Talking to the collector: from a process of the job, or from a report. Nothing here allocates. */
#pragma once

#include <limits.h>

#include "spool/layout.h"

struct job_link {
    struct spool_job *job; /* mapped shared */
    char path[PATH_MAX];   /* of the job's file */
};

/* One wait for the collector, made of many short ones. Set the limits, and zero the rest. */
struct patience {
    uint64_t most_silence_ns, most_ns;
    uint64_t silence_ns, waited_ns;
    uint32_t heartbeat;
};

void ring_doorbell(struct spool_job *job);

/* Waits for the collector's next sign of life, or a moment. Check what you are waiting for before
 * each call. Returns SPOOL_GO_ON, or why more waiting is pointless. */
enum spool_stop await_collector(const struct job_link *link, struct patience *patience);

/* Returns SPOOL_GO_ON once every event published so far is in the trace. */
enum spool_stop flush_collector(const struct job_link *link, struct patience *patience);
