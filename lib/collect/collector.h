/* Moves a job's events from its spool into a trace. memtrace-collect does this while the job runs,
 * and a report does it for a spool that was left behind. */
#pragma once

#include "base/amounts.h"
#include "base/heap.h"
#include "collect/journal/blocks.h"
#include "collect/timeline.h"
#include "collect/tracked.h"

/* Ended processes, as the notes with which each checkpoint repeats their totals. */
struct ended_process {
    struct stream stream;
    struct buffer note;
};

struct checkpoints {
    ARRAY(struct ended_process) ended;
    size_t ended_bytes;
    uint64_t written_at;                /* the writer's byte count after the last one */
    uint64_t last_size, last_raw_guess; /* calibrate the guess at the next one's size */
};

struct journal {
    int fd; /* -1 when recovering, and once the spool's folder is deleted */
    uint64_t size, compacted_size;
    uint64_t changes;     /* births and deaths in the file */
    uint64_t most_blocks; /* live at one time, since it was compacted */
    struct buffer entry, frame, columns[BIRTH_COLUMNS];
    ARRAY(size_t) part_ends; /* of the entry */
    struct numbered_blocks births;
    ZSTD_CCtx *compressor;
};

struct collector {
    struct spool_job *shared;
    int folder_fd;
    bool recovering; /* the spool is read, and left as it is */
    bool closed;     /* the spool has been removed, and only mappings of it remain */
    int error;       /* the errno of a failed write, after which nothing more is written */

    uint32_t members; /* admitted so far */
    uint32_t unreadable_processes;

    struct timeline timeline;
    struct job job;
    struct trace_writer writer;
    struct checkpoints checkpoints;
    struct journal journal;
    struct sampler *sampler; /* NULL when recovering, and once the job has closed */
    struct family *family;   /* or NULL */
    size_t unjournaled_events;
    ARRAY(struct tracked *) processes;
    struct heap by_stamp; /* of lanes */
};

/* `shared` may be mapped read-only when recovering. */
void collector_init(struct collector *collector, struct spool_job *shared, int folder_fd,
                    int trace_fd, bool recovering);
void collector_clear(struct collector *collector);

/* Writes the gathered frame and journals it. Only then is spool space given back. */
void collector_commit(struct collector *collector, uint16_t label_flags);

/* Writes the gathered frame, and commits if that is due. */
void collector_end_frame(struct collector *collector);

/* Writes the gathered frame and nothing else. */
void collector_write_frame(struct collector *collector, uint16_t label_flags);

/* Adds the state of every process and of the job to the gathered frame. */
void collector_write_states(struct collector *collector);

/* Tells waiting processes that the collector is alive, and has perhaps made room. */
void collector_beat(struct collector *collector);

/* A checkpoint of millions of blocks takes seconds, and the job must not take that for silence.
 * This takes over SIGVTALRM for good, so the job must stay mapped. */
void collector_beat_while_working(struct collector *collector);

static inline void collector_end_frame_if_full(struct collector *collector)
{
    if (trace_writer_is_full(&collector->writer))
        collector_end_frame(collector);
}

/* Times never go back: an event that was published late takes the time of the one before it. */
static inline void collector_move_to(struct collector *collector, uint64_t stamp)
{
    collector->writer.now_us =
        most_of(collector->writer.now_us, timeline_us(&collector->timeline, stamp));
}
