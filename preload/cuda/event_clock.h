/* The marks that wait for the GPU in one context. The caller keeps other threads out, and calls
 * those that take a driver only in a relaxed thread. */
#pragma once

#include "contexts.h"
#include "table.h"

/* Starts as zeroes. */
struct clock {
    struct owner owner;
    CUstream idle_stream;
    struct reference *newest;
    size_t pending_count;
    uint64_t last_lane;
    struct table spare;      /* event: nothing */
    struct table references; /* event: struct reference */
    struct table lanes;      /* stream: its lane */
    struct table pending;    /* lane and mark: struct pending */
};

/* Looked up before the lock is taken. */
struct driver {
    __typeof__(cuStreamCreate) *create_stream;
    __typeof__(cuStreamIsCapturing) *is_capturing;
    __typeof__(cuEventCreate) *create_event;
    __typeof__(cuEventRecord) *record_event;
    __typeof__(cuEventElapsedTime) *time_between;
};

struct driver clock_find_driver(const void *sibling);

/* Puts an event on the stream, which is one of the current context's. Returns false if it did not,
 * and then the mark gets no answer from here. */
bool clock_add_mark(const struct driver *driver, struct clock *clock, CUstream stream,
                    uint64_t mark);

/* Answers the marks that the GPU has reached. Other threads' newest wait for a later poll, unless
 * there may be none. */
void clock_poll(const struct driver *driver, struct clock *clock, bool is_last_chance);

/* Answers that the rest will never be known. The second also forgets the events. */
void clock_give_up(struct clock *clock);
void clock_end(struct clock *clock);
