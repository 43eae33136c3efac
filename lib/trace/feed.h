/* Gives the contents of a trace's frames in order, and counts the frames that it cannot give. */
#pragma once

#include "trace/format.h"
#include "trace/frame.h"
#include "trace/index.h"
#include "trace/losses.h"
#include "trace/meter.h"

struct feed {
    const struct frame_index *index;
    struct read_meter *meter; /* or NULL; the caller may set it */
    size_t next_frame;
    uint64_t expected_sequence;
    bool may_end; /* the latest frame has LABEL_MAY_END */
    ZSTD_DCtx *decompressor;
    struct buffer frame, payload;
};

/* Valid until the next frame is taken. */
struct payload {
    uint64_t start_us;
    struct cursor job_record; /* may be empty; takes effect after the frame's events */
    struct cursor sections;   /* this cursor has failed if the two above could not be read */
};

/* One process's part of a frame. */
struct stored_section {
    uint64_t process;  /* its number */
    uint64_t position; /* among the process's sections */
    struct cursor columns[COLUMN_COUNT];
};

/* The index, whose frames are in order, must outlive the feed. */
struct feed feed_open(const struct frame_index *index);
void feed_close(struct feed *feed);

static inline bool feed_has_more(const struct feed *feed)
{
    return feed->next_frame < feed->index->frames.count;
}

static inline void feed_stop(struct feed *feed)
{
    feed->next_frame = feed->index->frames.count;
}

/* Takes one frame. Returns false if it cannot be used; `losses` then has the cause, unless nothing
 * was lost. Frames that are missing before a valid one are counted there too. */
bool feed_take(struct feed *feed, struct losses *losses, struct payload *payload);

/* Whether an ordered index has frames, and none is missing or damaged. It reads them all. */
bool feed_would_be_whole(const struct frame_index *index);

struct stored_section get_section(struct cursor *sections);
