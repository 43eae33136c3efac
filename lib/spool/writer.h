/* A process's side of its spool file: the pool of chunks, and the thread buffers. Nothing here
 * allocates. */
#pragma once

#include <sys/stat.h>

#include "spool/control.h"

#define SPOOL_MAX_EXTENTS 168

struct thread_buffer {
    _Atomic uint32_t owner; /* a thread's id, or 0 if the buffer may never be taken over */
    uint32_t serial;
    struct spool_chunk *chunk; /* the last of its chain */
};

/* All zeros before spool_writer_open(). */
struct spool_writer {
    const struct job_link *link;
    struct spool_process *header;
    uint32_t pid;
    uint32_t first_heartbeat; /* the collector's, when the process joined */
    /* Stored with release after the extent that holds the new chunks. Threads load it with acquire
     * before they take a chunk. */
    _Atomic uint32_t chunk_count;
    _Atomic uint32_t next_probe;
    atomic_bool growing;
    bool is_inherited; /* MADV_DONTFORK failed, so a forked child inherits the mappings */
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

/* Grows the file now, for a process that may soon be forbidden to do so. */
void spool_grow_ahead(struct spool_writer *writer);

/* For a forked child: replaces the mappings of the parent's file with private memory. */
void spool_writer_detach(struct spool_writer *writer);

/* Gives the calling thread a buffer, which may have no chunk yet. Returns NULL if there are too
 * many threads. */
struct thread_buffer *spool_claim_thread_buffer(struct spool_writer *writer);

/* Adds a chunk to the buffer, and waits for the collector if no chunk is free. Returns SPOOL_GO_ON,
 * or the reason why recording has to stop. */
enum spool_stop spool_extend_thread_buffer(struct spool_writer *writer,
                                           struct thread_buffer *buffer);
