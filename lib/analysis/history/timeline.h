/* Builds a timeline of bounded size in one pass.
 *
 * When a level is reached, its split into lifetime classes is not known yet, because a block is
 * classified only when it is freed or its process ends. So each point stores how the split differs
 * from that of the point before. A classified block adds its size to the first point at which it
 * was live, and subtracts it from the first point at which it no longer was. A point that is
 * dropped passes its differences on to the next. Roles are handled in the same way. */
#pragma once

#include "model/history.h"

#define STILL_LIVE UINT64_MAX

/* A level is split twice over: by lifetime class, and then by role. */
#define ROLE_PART(role) (CLASS_COUNT + (unsigned)(role))
#define SPLIT_PARTS ROLE_PART(ROLE_COUNT)

/* A position in the order of one process's events. */
struct event_position {
    uint64_t time_us;
    uint64_t serial;     /* the number of events so far */
    uint64_t last_block; /* the id of the newest block */
};

struct timeline_point {
    struct event_position at;
    uint64_t bytes;
    uint64_t changes[SPLIT_PARTS]; /* from the previous point's split, modulo 2^64 */
};

/* To start one, set `begin_us` and `slices` and leave the rest zero. */
struct timeline_builder {
    uint64_t begin_us, slice_us;
    size_t slices; /* the most slices of time that the timeline may be cut into */
    ARRAY(struct timeline_point) levels;
    /* The differences for the next point that is added. */
    uint64_t next_changes[SPLIT_PARTS];
};

void timeline_add_level(struct timeline_builder *builder, struct event_position at, uint64_t bytes);

/* Adds a block to one part of the split. `freed_at` is the serial of the event that freed it, or
 * STILL_LIVE. */
void timeline_add_block(struct timeline_builder *builder, const struct block *block, unsigned part,
                        uint64_t freed_at);

/* Call this when no more levels will be added, to release the spare memory. */
void timeline_compact(struct timeline_builder *builder);

/* Both free the builder's memory. */
struct timeline timeline_finish(struct timeline_builder *builder, uint64_t end_us);
void timeline_discard(struct timeline_builder *builder);
