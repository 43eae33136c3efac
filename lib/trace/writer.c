#include "trace/writer.h"

#include <stdlib.h>

#define COMPRESSION_LEVEL 1 /* on PyTorch's events, level 3 saves only 2% */
#define MOST_EVENTS_IN_FRAME 50000
#define FEWEST_EVENTS_IN_FRAME 256
#define NOTE_BYTES_PER_WEIGHT 16

/* Sections that are kept, with their buffers, for the next frame. */
#define SPARE_SECTIONS 16

void trace_writer_init(struct trace_writer *writer, int fd, uint64_t job_id, uint64_t max_size)
{
    /* A small ring needs small frames, or one frame would be most of it. */
    uint64_t events = max_size ? max_size / 128 : MOST_EVENTS_IN_FRAME;

    if (events > MOST_EVENTS_IN_FRAME)
        events = MOST_EVENTS_IN_FRAME;
    if (events < FEWEST_EVENTS_IN_FRAME)
        events = FEWEST_EVENTS_IN_FRAME;
    *writer = (struct trace_writer){
        .ring = {.fd = fd, .limit = max_size, .job_id = job_id},
        .full_weight = events,
        .compressor = frame_compressor(COMPRESSION_LEVEL),
    };
}

static void keep_sections(struct trace_writer *writer, size_t count)
{
    while (writer->sections.count > count) {
        struct section *section = writer->sections.items[--writer->sections.count];
        for (int column = 0; column < COLUMN_COUNT; column++)
            buffer_clear(&section->columns[column]);
        free(section);
    }
}

void trace_writer_clear(struct trace_writer *writer)
{
    keep_sections(writer, 0);
    free(writer->sections.items);
    free(writer->part_ends.items);
    buffer_clear(&writer->job);
    buffer_clear(&writer->note);
    buffer_clear(&writer->payload);
    buffer_clear(&writer->labelled);
    ZSTD_freeCCtx(writer->compressor);
    ring_file_clear(&writer->ring);
}

static struct section *open_section(struct trace_writer *writer, struct stream *stream)
{
    if (writer->sections_in_use == writer->sections.count)
        ARRAY_PUSH(writer->sections, must_calloc(1, sizeof(struct section)));
    if (!writer->sections_in_use)
        writer->frame_start_us = writer->now_us;

    struct section *section = writer->sections.items[writer->sections_in_use++];
    section->stream = stream;
    section->time_us = writer->frame_start_us;
    section->address = section->thread = section->blocks_without_origin = 0;
    return section;
}

static void end_run(struct section *section)
{
    put_varint(&section->columns[COLUMN_TIME_RUNS], section->run);
    section->run = 0;
}

void begin_run(struct trace_writer *writer, struct stream *stream)
{
    if (stream->section)
        end_run(stream->section);
    else
        stream->section = open_section(writer, stream);
    put_varint(&stream->section->columns[COLUMN_TIME_STEPS],
               writer->now_us - stream->section->time_us);
    stream->section->time_us = writer->now_us;
}

static void close_section(struct trace_writer *writer, struct section *section)
{
    struct buffer *payload = &writer->payload;

    end_run(section);
    put_varint(payload, section->stream->number);
    put_varint(payload, section->stream->sections_written++);
    put_varint(payload, COLUMN_COUNT);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        struct buffer *column = &section->columns[i];

        put_sized(payload, column->bytes, column->size);
        if (column->size >= SMALLEST_PART)
            ARRAY_PUSH(writer->part_ends, payload->size);
        column->size = 0;
    }
    section->stream->section = NULL;
}

static void build_payload(struct trace_writer *writer)
{
    writer->payload.size = writer->part_ends.count = 0;
    put_varint(&writer->payload, writer->sections_in_use ? writer->frame_start_us : writer->now_us);
    put_sized(&writer->payload, writer->job.bytes, writer->job.size);
    for (size_t i = 0; i < writer->sections_in_use; i++)
        close_section(writer, writer->sections.items[i]);
    ARRAY_PUSH(writer->part_ends, writer->payload.size);
    writer->sections_in_use = writer->weight = writer->job.size = 0;
    keep_sections(writer, SPARE_SECTIONS);
}

void trace_writer_discard(struct trace_writer *writer)
{
    build_payload(writer);
}

bool trace_writer_flush(struct trace_writer *writer, uint16_t label_flags)
{
    static const uint8_t room_for_label[LABEL_SIZE];

    build_payload(writer);
    writer->may_end = label_flags & LABEL_MAY_END;
    writer->labelled.size = 0;
    put_bytes(&writer->labelled, room_for_label, LABEL_SIZE);
    frame_compress(writer->compressor, writer->payload.bytes, writer->part_ends.items,
                   writer->part_ends.count, &writer->labelled);
    writer->bytes_written += writer->labelled.size;
    return ring_file_append(&writer->ring, &writer->labelled, label_flags);
}

struct buffer *begin_note(struct trace_writer *writer)
{
    writer->note.size = 0;
    return &writer->note;
}

void write_note(struct trace_writer *writer, struct stream *stream, enum op note)
{
    put_sized(&write_op(writer, stream, note)[COLUMN_NOTES], writer->note.bytes, writer->note.size);
    writer->weight += writer->note.size / NOTE_BYTES_PER_WEIGHT;
}

void write_job(struct trace_writer *writer, const struct job *job)
{
    writer->job.size = 0;
    put_job_record(&writer->job, job);
    writer->weight++;
}

void write_state(struct trace_writer *writer, struct stream *stream, const struct process *process,
                 enum state_role role, const struct holders *holders)
{
    struct buffer *note = begin_note(writer);

    put_varint(note, role);
    put_process(note, process);
    if (holders)
        put_holders(note, holders, process, NULL);
    write_note(writer, stream, NOTE_STATE);
}

static void put_made(struct stream *stream, struct buffer *columns, const struct block *block)
{
    put_varint(&columns[COLUMN_SPACES], block->space);
    put_varint(&columns[COLUMN_SPACES], block->traits);
    put_varint(&columns[COLUMN_SIZES], block->size);
    put_change(&columns[COLUMN_ADDRESSES], block->address, stream->section->address);
    stream->section->address = block->address;
    put_origin_of_made(stream->section, block->origin);
}

void write_alloc(struct trace_writer *writer, struct stream *stream, const struct block *block)
{
    put_made(stream, write_op(writer, stream, OP_ALLOC), block);
}

void write_replace(struct trace_writer *writer, struct stream *stream, uint64_t distance,
                   const struct block *block)
{
    struct buffer *columns = write_op(writer, stream, OP_REPLACE);

    put_varint(&columns[COLUMN_DISTANCES], distance);
    put_made(stream, columns, block);
}
