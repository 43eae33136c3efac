/* Makes a timeline in one pass.
 *
 * A level's split is unknown when it is reached, since a block gets its class only when it is
 * settled. So each level holds the split's change from the level before: a settled block adds to
 * the first level that it was part of, and takes from the first after those. A level that is
 * thinned away hands its change on to the next. */
#pragma once

#include "model/history.h"

#define STILL_LIVE UINT64_MAX

/* A place in one process's order of events. */
struct event_position {
    uint64_t time_us;
    uint64_t serial;     /* of the latest event */
    uint64_t last_block; /* the id of the newest block */
};

struct timeline_point {
    struct event_position at;
    uint64_t bytes;
    uint64_t changes[CLASS_COUNT]; /* modulo 2^64 */
};

/* Set `begin_us` and `slices`, and leave the rest zero. */
struct timeline_builder {
    uint64_t begin_us, slice_us;
    size_t slices; /* at most */
    ARRAY(struct timeline_point) levels;
    uint64_t next_changes[CLASS_COUNT];
};

void timeline_add_level(struct timeline_builder *builder, struct event_position at, uint64_t bytes);

/* `freed_at` is the serial of the block's free, or STILL_LIVE. */
void timeline_add_block(struct timeline_builder *builder, const struct block *block,
                        enum block_class class_id, uint64_t freed_at);

/* Gives back the room that only further levels would need. */
void timeline_compact(struct timeline_builder *builder);

/* Each ends the recorder. */
struct timeline timeline_finish(struct timeline_builder *builder, uint64_t end_us);
void timeline_discard(struct timeline_builder *builder);
