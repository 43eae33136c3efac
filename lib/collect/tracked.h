/* One process as the collector follows it: its spool, its ledger and its live blocks. */
#pragma once

#include "base/map.h"
#include "spool/reader.h"
#include "trace/writer.h"

struct live_block {
    uint64_t address; /* the key */
    uint64_t stamp;
    struct block block;
};

struct block_place {
    uint64_t address;
    uint16_t space;
};

/* The live blocks that share one range of addresses: those of one space, or of all devices. */
struct address_space {
    struct map blocks; /* struct live_block */
    uint16_t owner;    /* the first space in the same range, whose map is the one in use */
};

struct tracked_lane {
    struct tracked *process;
    uint32_t index, thread;
    struct lane_position position;
};

struct tracked {
    struct process ledger;
    struct stream stream;
    struct spool_reader spool;
    ARRAY(struct address_space) address_spaces; /* one for each of the ledger's spaces */
    ARRAY(struct tracked_lane) lanes;
    uint64_t refused_events; /* in spaces for which the trace has no room */

    /* What has changed since the journal's last entry. */
    bool changed;
    uint64_t last_journaled_block;
    ARRAY(struct block_place) births; /* by id; the address is 0 once the block is freed */
    ARRAY(struct block_place) deaths; /* of older blocks */

    uint64_t last_stamp, last_us; /* of its latest event */
    uint64_t alive_stamp;         /* when it was last seen alive */
    uint64_t dead_stamp;          /* when it was first seen dead, or 0 */

    uint32_t unread_lanes;   /* in this round */
    struct tracked_lane end; /* stands for its end in the merge */
    bool ended;              /* its last state is in the frame being gathered */
    bool heirs_noted;
    uint64_t settled_events, settled_steps; /* as of its last state in the trace */
};

struct tracked *tracked_new(uint32_t number);
void tracked_free(struct tracked *process);

/* Call after the ledger has gained spaces. */
void tracked_cover_spaces(struct tracked *process);

/* Call before a round, since it can move the lanes. */
void tracked_cover_lanes(struct tracked *process, uint32_t count);

uint64_t tracked_live_blocks(const struct tracked *process);

static inline struct map *tracked_blocks(struct tracked *process, uint16_t space)
{
    return &process->address_spaces.items[process->address_spaces.items[space].owner].blocks;
}
