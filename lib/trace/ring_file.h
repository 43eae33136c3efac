/* Places frames in a file of bounded size, over the oldest ones.
 *
 * The newest whole checkpoint and all that follows it are never overwritten; when they leave no
 * room, the file outgrows its limit instead. After every write it is a valid run of zstd frames. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"
#include "trace/label.h"

struct placed_frame {
    uint64_t sequence, offset;
    uint32_t size; /* with its label */
};

struct frame_queue {
    ARRAY(struct placed_frame) frames;
    size_t first;
};

struct ring_file {
    int fd;
    uint64_t limit; /* 0 keeps everything */
    uint64_t job_id;
    uint64_t next_sequence;
    bool oversize;

    uint64_t position, size;
    struct frame_queue behind, ahead; /* of the position, each in file order */
    struct frame_queue checkpoints;   /* the first frames of the whole segments, oldest first */
    uint64_t protected_from;
};

/* The buffer holds room for a label, then the frame. Returns false and leaves errno on an error. */
bool ring_file_append(struct ring_file *ring, struct buffer *labelled, uint16_t flags);

/* Call when the latest checkpoint has been written in full. All before it may then be
 * overwritten. */
void ring_file_close_checkpoint(struct ring_file *ring);

/* Does not close the file. */
void ring_file_clear(struct ring_file *ring);
