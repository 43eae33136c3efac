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
struct instant {
    uint64_t time_us;
    uint64_t serial;     /* of the latest event */
    uint64_t last_block; /* the id of the newest block */
};

struct recorded_level {
    struct instant at;
    uint64_t bytes;
    uint64_t changes[CLASS_COUNT]; /* modulo 2^64 */
};

/* Set `begin_us` and `slices`, and leave the rest zero. */
struct recorder {
    uint64_t begin_us, slice_us;
    size_t slices; /* at most */
    ARRAY(struct recorded_level) levels;
    uint64_t next_changes[CLASS_COUNT];
};

void recorder_add(struct recorder *recorder, struct instant at, uint64_t bytes);

/* `freed_at` is the serial of the block's free, or STILL_LIVE. */
void recorder_settle(struct recorder *recorder, const struct block *block,
                     enum block_class class_id, uint64_t freed_at);

/* Gives back the room that only further levels would need. */
void recorder_rest(struct recorder *recorder);

/* Each ends the recorder. */
struct timeline recorder_finish(struct recorder *recorder, uint64_t end_us);
void recorder_clear(struct recorder *recorder);
