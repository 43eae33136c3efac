/* A process's side of its spool file: the pool of chunks, and the lanes. Nothing here allocates. */
#pragma once

#include <sys/stat.h>

#include "spool/control.h"

#define SPOOL_MAX_EXTENTS 168

struct thread_buffer {
    _Atomic uint32_t owner; /* a thread's id, or 0 if the lane is never to be taken over */
    uint32_t serial;
    struct spool_chunk *chunk; /* the last of its chain */
};

/* All zeros before spool_writer_open(). */
struct spool_writer {
    const struct job_link *link;
    struct spool_process *header;
    uint32_t pid;
    uint32_t first_heartbeat;     /* the collector's, when the process joined */
    _Atomic uint32_t chunk_count; /* stored with release, after the extent that holds them */
    _Atomic uint32_t next_probe;
    atomic_bool growing;
    bool is_inherited; /* the kernel refuses to keep the mappings from a forked child */
    bool is_detached;
    int growth_errno;
    struct spool_chunk *extents[SPOOL_MAX_EXTENTS];
    char path[PATH_MAX];
    struct stat file;
    struct thread_buffer thread_buffers[SPOOL_MAX_THREAD_BUFFERS];
};

/* Creates, locks and maps the file of process `number`. The caller then describes the process in
 * the header and publishes it. Returns false and leaves errno on an error. */
bool spool_writer_open(struct spool_writer *writer, const struct job_link *link, uint32_t number);
void spool_writer_publish(struct spool_writer *writer);

/* For a process that may soon be unable to grow its file. */
void spool_grow_ahead(struct spool_writer *writer);

/* For a forked child: puts private memory where its parent has the file. */
void spool_writer_detach(struct spool_writer *writer);

/* Gives the calling thread a lane, which may have no chunk yet. NULL if there are too many. */
struct thread_buffer *spool_claim_thread_buffer(struct spool_writer *writer);

/* Adds a chunk to the lane, and waits for the collector if there is none to be had. Returns
 * SPOOL_GO_ON, or why recording has to stop. */
enum spool_stop spool_extend_thread_buffer(struct spool_writer *writer,
                                           struct thread_buffer *thread_buffer);
