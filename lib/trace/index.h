/* Finds a trace's frames by their labels, and puts them in order. */
#pragma once

#include "base/memory.h"
#include "trace/label.h"

struct indexed_frame {
    uint64_t sequence;
    uint64_t offset; /* of the zstd frame */
    uint32_t size;
    uint16_t flags;
    int fd;
};

/* It starts as all zeros. */
struct frame_index {
    ARRAY(struct indexed_frame) frames;
    ARRAY(int) fds;
    bool has_job;
    uint64_t job_id;
    uint64_t first_kept;
    uint64_t stray_bytes; /* bytes that belong to no frame of the job */
    /* The writer did not finish, so a frame may be half written over the oldest ones. */
    bool unfinished;
    bool still_growing; /* the job is running, so the last frame need not have LABEL_MAY_END */
};

/* Adds the frames of a file, which the index then owns. Returns NULL, or the cause if the file is
 * no trace that this version can read. The caller frees that. */
char *frame_index_add(struct frame_index *index, int fd);

/* Forgets this frame and all later ones. */
void frame_index_cut(struct frame_index *index, uint64_t sequence);

/* Sorts the frames, and drops those that come before the oldest one that the ring kept. */
void frame_index_order(struct frame_index *index);

void frame_index_clear(struct frame_index *index);
