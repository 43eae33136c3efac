/* Gathers events into frames: one section for each process, one column for each kind of field. */
#pragma once

#include "trace/format.h"
#include "trace/frame.h"
#include "trace/holders.h"
#include "trace/ring_file.h"
#include "trace/state.h"

/* One process's place in the trace. It must stay where it is while it has a section. */
struct stream {
    uint32_t number;
    uint64_t sections_written;
    struct section *section; /* in the frame being gathered, or NULL */
};

struct section {
    struct stream *stream;
    uint64_t time_us, address;
    uint32_t run, thread;
    uint32_t blocks_without_origin; /* since the last block that had one */
    struct buffer columns[COLUMN_COUNT];
};

struct trace_writer {
    struct ring_file ring;
    uint64_t now_us; /* the time of the next event; the caller moves it, and never back */
    uint64_t frame_start_us;
    size_t weight, full_weight; /* about one for each event */
    uint64_t bytes_written;
    bool may_end; /* the last frame had LABEL_MAY_END */
    ARRAY(struct section *) sections;
    size_t sections_in_use;
    struct buffer job, note, payload, labelled;
    ARRAY(size_t) part_ends;
    ZSTD_CCtx *compressor;
};

void trace_writer_init(struct trace_writer *writer, int fd, uint64_t job_id, uint64_t max_size);
void trace_writer_clear(struct trace_writer *writer);

/* Writes what has been gathered as one frame. Returns false and leaves errno on an error. */
bool trace_writer_flush(struct trace_writer *writer, uint16_t label_flags);

void trace_writer_discard(struct trace_writer *writer);

void write_job(struct trace_writer *writer, const struct job *job);

/* `holders` may be NULL. */
void write_state(struct trace_writer *writer, struct stream *stream, const struct process *process,
                 enum state_role role, const struct holders *holders);

void write_alloc(struct trace_writer *writer, struct stream *stream, const struct block *block);

void write_replace(struct trace_writer *writer, struct stream *stream, uint64_t distance,
                   const struct block *block);

/* Returns an empty buffer for a note's body, which write_note() then takes. */
struct buffer *begin_note(struct trace_writer *writer);
void write_note(struct trace_writer *writer, struct stream *stream, enum op note);

void begin_run(struct trace_writer *writer, struct stream *stream);

static inline bool trace_writer_is_full(const struct trace_writer *writer)
{
    return writer->weight >= writer->full_weight;
}

static inline struct buffer *write_op(struct trace_writer *writer, struct stream *stream,
                                      enum op op)
{
    if (!stream->section || stream->section->time_us != writer->now_us)
        begin_run(writer, stream);

    struct section *section = stream->section;
    section->run++;
    writer->weight++;
    put_varint(&section->columns[COLUMN_OPS], op);
    return section->columns;
}

/* Says which thread the events after it come from. */
static inline void write_thread(struct trace_writer *writer, struct stream *stream, uint32_t thread)
{
    if (stream->section && stream->section->thread == thread)
        return;
    put_varint(&write_op(writer, stream, OP_THREAD)[COLUMN_THREADS], thread);
    stream->section->thread = thread;
}

/* Call after writing the op that allocates a block. */
static inline void put_origin_of_made(struct section *section, struct origin origin)
{
    if (__builtin_expect(!has_origin(origin), 1)) {
        section->blocks_without_origin++;
        return;
    }
    put_varint(&section->columns[COLUMN_ORIGINS], section->blocks_without_origin);
    put_origin(&section->columns[COLUMN_ORIGINS], origin);
    section->blocks_without_origin = 0;
}

static inline void write_host_alloc(struct trace_writer *writer, struct stream *stream,
                                    uint64_t size, struct origin origin)
{
    put_varint_branchless(&write_op(writer, stream, OP_ALLOC_HOST)[COLUMN_SIZES], size);
    put_origin_of_made(stream->section, origin);
}

/* The distance is the id of the process's newest block less that of the freed one. */
static inline void write_free(struct trace_writer *writer, struct stream *stream, uint64_t distance)
{
    put_varint_branchless(&write_op(writer, stream, OP_FREE)[COLUMN_DISTANCES], distance);
}

static inline void write_host_replace(struct trace_writer *writer, struct stream *stream,
                                      uint64_t distance, uint64_t size, struct origin origin)
{
    struct buffer *columns = write_op(writer, stream, OP_REPLACE_HOST);

    put_varint(&columns[COLUMN_DISTANCES], distance);
    put_varint(&columns[COLUMN_SIZES], size);
    put_origin_of_made(stream->section, origin);
}
