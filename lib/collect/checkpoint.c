#include "collect/checkpoint.h"

#include <stdlib.h>

#include "collect/members.h"
#include "trace/state.h"

/* Damage loses the events up to the next checkpoint, so they come as often as they are cheap. */
#define EVENT_BYTES_PER_CHECKPOINT_BYTE 32
#define EVENT_BYTES_PER_SMALL_CHECKPOINT_BYTE 8
#define SMALL_CHECKPOINT (8 << 10)

/* Rough sizes before compression. The last checkpoint tells how they relate to the true size. */
#define RAW_BYTES_PER_BLOCK 6
#define RAW_BYTES_PER_PROCESS 200

#define BLOCKS_PER_NOTE 256

/* Some hundred thousand processes. Past it, the older half is forgotten. */
#define MOST_ENDED_BYTES (32 << 20)

static uint64_t raw_guess(const struct collector *collector)
{
    uint64_t bytes = collector->checkpoints.ended_bytes + RAW_BYTES_PER_PROCESS;

    for (size_t i = 0; i < collector->processes.count; i++)
        bytes += RAW_BYTES_PER_PROCESS +
                 RAW_BYTES_PER_BLOCK * tracked_live_blocks(collector->processes.items[i]);
    return bytes;
}

/* The ring has to hold the last checkpoint, the events since, and the next checkpoint. */
bool checkpoint_is_due(const struct collector *collector)
{
    const struct checkpoints *checkpoints = &collector->checkpoints;
    uint64_t limit = collector->job.max_size;
    uint64_t size = (uint64_t)((double)raw_guess(collector) * (double)checkpoints->last_size /
                               (double)checkpoints->last_raw_guess);
    uint64_t interval = size * (size <= SMALL_CHECKPOINT ? EVENT_BYTES_PER_SMALL_CHECKPOINT_BYTE
                                                         : EVENT_BYTES_PER_CHECKPOINT_BYTE);

    if (limit && checkpoints->last_size > limit / 2) {
        interval = checkpoints->last_size;
    } else if (limit) {
        uint64_t both = checkpoints->last_size + size;
        uint64_t room = both < limit - limit / 16 ? (limit - both) / 4 : limit / 64;

        if (interval > room)
            interval = room;
    }
    return collector->writer.bytes_written - checkpoints->written_at >= interval;
}

struct numbered_block {
    uint64_t id;
    const struct block *block;
};

static int by_id(const void *left, const void *right)
{
    const struct numbered_block *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* Only the first frame carries the checkpoint's flag. */
static void write_part(struct collector *collector, uint16_t *flags)
{
    collector_write_frame(collector, *flags);
    *flags = 0;
}

static void write_part_if_full(struct collector *collector, uint16_t *flags)
{
    if (trace_writer_is_full(&collector->writer))
        write_part(collector, flags);
}

static void write_blocks(struct collector *collector, struct tracked *process, uint16_t *flags)
{
    struct numbered_block *sorted = must_calloc(tracked_live_blocks(process), sizeof(*sorted));
    size_t count = 0;

    for (size_t i = 0; i < process->address_spaces.count; i++) {
        MAP_FOR_EACH(struct live_block, live, &process->address_spaces.items[i].blocks)
            sorted[count++] = (struct numbered_block){live->block.id, &live->block};
    }
    qsort(sorted, count, sizeof(*sorted), by_id);
    for (size_t i = 0; i < count;) {
        write_part_if_full(collector, flags);

        struct buffer *note = begin_note(&collector->writer);
        struct block previous = {0};
        for (size_t end = i + BLOCKS_PER_NOTE; i < count && i < end; i++)
            put_block(note, sorted[i].block, &previous);
        write_note(&collector->writer, &process->stream, NOTE_BLOCKS);
    }
    free(sorted);
}

void write_checkpoint(struct collector *collector)
{
    struct checkpoints *checkpoints = &collector->checkpoints;
    struct trace_writer *writer = &collector->writer;
    uint64_t start = writer->bytes_written;
    uint16_t flags = LABEL_CHECKPOINT;

    write_job(writer, &collector->job);
    for (size_t i = 0; i < checkpoints->ended.count; i++) {
        struct ended_process *ended = &checkpoints->ended.items[i];

        write_part_if_full(collector, &flags);
        put_bytes(begin_note(writer), ended->note.bytes, ended->note.size);
        write_note(writer, &ended->stream, NOTE_STATE);
    }
    for (size_t i = 0; i < collector->processes.count; i++) {
        write_part_if_full(collector, &flags);
        write_member_state(collector, collector->processes.items[i], STATE_CHECKPOINT);
        write_blocks(collector, collector->processes.items[i], &flags);
    }
    write_part(collector, &flags);
    ring_file_close_checkpoint(&writer->ring);
    checkpoints->written_at = writer->bytes_written;
    checkpoints->last_size = writer->bytes_written - start;
    checkpoints->last_raw_guess = raw_guess(collector);
}

/* The job's first process is what a report leads with, so it stays. */
static void forget_older_half(struct collector *collector)
{
    struct checkpoints *checkpoints = &collector->checkpoints;
    size_t kept = 0;

    for (size_t i = 0; i < checkpoints->ended.count; i++) {
        struct ended_process *ended = &checkpoints->ended.items[i];

        if (checkpoints->ended_bytes <= MOST_ENDED_BYTES / 2 || ended->stream.number == 1) {
            checkpoints->ended.items[kept++] = *ended;
        } else {
            checkpoints->ended_bytes -= ended->note.size;
            collector->job.forgotten_processes++;
            buffer_clear(&ended->note);
        }
    }
    checkpoints->ended.count = kept;
}

void checkpoints_remember(struct collector *collector, const struct tracked *process)
{
    struct checkpoints *checkpoints = &collector->checkpoints;
    struct ended_process ended = {.stream = process->stream};

    put_varint(&ended.note, STATE_FINAL);
    put_process(&ended.note, &process->ledger);
    ARRAY_PUSH(checkpoints->ended, ended);
    checkpoints->ended_bytes += ended.note.size;
    if (checkpoints->ended_bytes > MOST_ENDED_BYTES)
        forget_older_half(collector);
}

void checkpoints_clear(struct checkpoints *checkpoints)
{
    for (size_t i = 0; i < checkpoints->ended.count; i++)
        buffer_clear(&checkpoints->ended.items[i].note);
    free(checkpoints->ended.items);
}
