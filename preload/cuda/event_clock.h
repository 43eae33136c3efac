/* The marks that the GPU has not yet reached, in one context. The caller must hold a lock, and may
 * call the functions that take a `driver` only inside RELAXED (query.h). */
#pragma once

#include "contexts.h"
#include "table.h"

/* All zeros is a new clock. */
struct clock {
    struct context_owner owner;
    CUstream idle_stream;
    struct reference *newest;
    size_t pending_count;
    uint64_t last_stream_id;
    struct table spare;      /* a set of unused events */
    struct table references; /* event: struct reference */
    struct table stream_ids; /* stream: its small id */
    struct table pending;    /* stream id and mark: struct pending */
};

/* The driver's functions. They must be looked up before the lock is taken. */
struct driver {
    __typeof__(cuStreamCreate) *create_stream;
    __typeof__(cuStreamIsCapturing) *is_capturing;
    __typeof__(cuEventCreate) *create_event;
    __typeof__(cuEventRecord) *record_event;
    __typeof__(cuEventElapsedTime) *time_between;
};

struct driver clock_find_driver(const void *sibling);

/* Records an event for the mark on a stream of the current context. If it returns false, the caller
 * must report that the mark's time is unknown. */
bool clock_add_mark(const struct driver *driver, struct clock *clock, CUstream stream,
                    uint64_t mark);

/* Records the times of the marks that the GPU has reached. Other threads' newest marks are left for
 * a later poll, unless this is the last chance. */
void clock_poll(const struct driver *driver, struct clock *clock, bool is_last_chance);

/* These record that the times of the remaining marks will never be known. clock_end() also forgets
 * the events. */
void clock_give_up(struct clock *clock);
void clock_end(struct clock *clock);
