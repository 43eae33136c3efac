#include "trace/ring_file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "trace/format.h"

static const struct placed_frame *front(const struct frame_queue *queue)
{
    return queue->first < queue->frames.count ? &queue->frames.items[queue->first] : NULL;
}

static void discard_taken(struct frame_queue *queue)
{
    if (!queue->first)
        return;
    queue->frames.count -= queue->first;
    memmove(queue->frames.items, queue->frames.items + queue->first,
            queue->frames.count * sizeof(struct placed_frame));
    queue->first = 0;
}

/* Once a segment has lost a frame, it cannot be read, and neither can any before it. */
static void drop_front(struct ring_file *ring)
{
    uint64_t dropped = front(&ring->ahead)->sequence;

    ring->ahead.first++;
    while (front(&ring->checkpoints)->sequence <= dropped)
        ring->checkpoints.first++;
}

static void step_over_front(struct ring_file *ring, struct placed_frame frame)
{

    ring->ahead.first++;
    ring->position = frame.offset + frame.size;
    ARRAY_PUSH(ring->behind.frames, frame);
}

static bool wrapping_frees_room(const struct ring_file *ring)
{
    for (size_t i = 0; i < ring->behind.frames.count; i++) {
        if (ring->behind.frames.items[i].sequence < ring->protected_from)
            return true;
    }
    return false;
}

static bool cut_at(struct ring_file *ring, uint64_t size)
{
    bool longer = ring->size > size;

    ring->size = size;
    return !longer || ftruncate(ring->fd, (off_t)size) == 0;
}

static bool wrap(struct ring_file *ring)
{
    struct frame_queue emptied = ring->ahead;

    if (!cut_at(ring, ring->position))
        return false;
    emptied.first = emptied.frames.count = 0;
    ring->ahead = ring->behind;
    ring->behind = emptied;
    ring->position = 0;
    discard_taken(&ring->checkpoints);
    return true;
}

/* Moves the position to where `size` bytes fit. The gap after them must be empty, or large enough
 * for a filler. */
static bool make_room(struct ring_file *ring, uint64_t size)
{
    for (;;) {
        const struct placed_frame *next = front(&ring->ahead);
        uint64_t end = ring->position + size;

        if (next) {
            if (end == next->offset || end + FILLER_SIZE <= next->offset)
                return true;
            if (next->sequence < ring->protected_from)
                drop_front(ring);
            else
                step_over_front(ring, *next);
        } else if (end <= ring->limit) {
            return true;
        } else if (!wrapping_frees_room(ring)) {
            ring->oversize = true;
            return true;
        } else if (!wrap(ring)) {
            return false;
        }
    }
}

bool ring_file_append(struct ring_file *ring, struct buffer *labelled, uint16_t flags)
{
    if (ring->limit && !make_room(ring, labelled->size))
        return false;

    struct placed_frame frame = {ring->next_sequence, ring->position, (uint32_t)labelled->size};
    uint64_t end = frame.offset + frame.size;
    const struct placed_frame *next = front(&ring->ahead), *oldest = front(&ring->checkpoints);
    struct label label = {
        .version = TRACE_VERSION,
        .flags = flags | (ring->oversize ? LABEL_OVERSIZE : 0),
        .frame_size = frame.size - LABEL_SIZE,
        .job_id = ring->job_id,
        .sequence = frame.sequence,
        .first_kept = oldest ? oldest->sequence : 0,
    };

    label_encode(&label, labelled->bytes);
    if (next && next->offset > end) {
        uint8_t cover[FILLER_SIZE];
        filler_encode(next->offset - end, cover);
        put_bytes(labelled, cover, sizeof(cover));
    }
    if (!write_at(ring->fd, labelled->bytes, labelled->size, frame.offset) ||
        (!next && !cut_at(ring, end)))
        return false;

    ring->position = end;
    ring->next_sequence++;
    if (ring->limit) {
        ARRAY_PUSH(ring->behind.frames, frame);
        if (flags & LABEL_CHECKPOINT)
            ARRAY_PUSH(ring->checkpoints.frames, frame);
    }
    return true;
}

void ring_file_close_checkpoint(struct ring_file *ring)
{
    size_t count = ring->checkpoints.frames.count;

    if (count)
        ring->protected_from = ring->checkpoints.frames.items[count - 1].sequence;
}

void ring_file_clear(struct ring_file *ring)
{
    free(ring->behind.frames.items);
    free(ring->ahead.frames.items);
    free(ring->checkpoints.frames.items);
}
