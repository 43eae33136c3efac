/* Reaching the spool after the program has moved or deleted it. The collector holds each of its
 * files open, so they can be opened through /proc. Nothing here allocates. */
#pragma once

#include "spool/control.h"

static inline struct job_place *place_of(const struct job_link *link)
{
    return &((struct spool_job_file *)link->job)->place;
}

/* Returns -1, with ENOENT unless that process is the collector whose job's file has this inode. */
int open_moved_job(uint32_t collector_pid, uint64_t inode);

/* These try the path first, and then the collector's descriptors. They return a descriptor, or -1
 * and errno. */
int create_process_file(const struct job_link *link, const char *path);
int reopen_process_file(const struct job_link *link, const char *path,
                        const struct spool_process *header);

/* Waits until the collector has handled the request, or has been silent for some seconds. */
void ask_collector(const struct job_link *link, enum place_request request);
