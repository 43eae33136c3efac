/* Who holds what on the devices of one process, at the instant at hand.
 *
 * A device block becomes a segment when a pool makes a block over its addresses, and stays one
 * until it is freed or unmapped. */
#pragma once

#include "analysis/devices/gaps.h"
#include "trace/ledger.h"

/* One device. The sums are of live blocks. */
struct device_use {
    uint64_t live_bytes; /* device blocks; the next six are parts of it */
    uint64_t segment_bytes;
    uint64_t page_bytes;     /* segments with handles */
    uint64_t unmapped_bytes; /* handles without an address */
    uint64_t estimated_bytes;
    uint64_t stream_ordered_bytes;
    uint64_t maybe_segment_bytes; /* from a checkpoint and empty since, so perhaps segments */

    uint64_t pool_bytes;     /* pools' blocks; twice where one pool lies in another */
    uint64_t unplaced_bytes; /* the part of that which lies in no device block that was seen */
    struct gaps gaps;
};

/* All zeros is an empty one. Devices are known by their index here, which the caller chooses. */
struct gpu_occupancy {
    ARRAY(struct device_use) devices;
    struct map device_blocks, pool_blocks; /* by id */
    void *segments, *others;               /* the mapped device blocks, as tsearch() trees */
};

#define NOT_ON_DEVICE SIZE_MAX

struct pool_placement {
    size_t device; /* or NOT_ON_DEVICE */
    bool took_segment;
};

void occupancy_add_device_block(struct gpu_occupancy *occupancy, size_t device,
                                const struct block *block, bool maybe_segment);
void occupancy_place_device_block(struct gpu_occupancy *occupancy, const struct block *block);

/* Returns whether it was doubtful. */
bool occupancy_remove_device_block(struct gpu_occupancy *occupancy, const struct block *block);

/* The block lands on the device whose block it overlaps, or else on `home`, which may be
 * NOT_ON_DEVICE. */
struct pool_placement occupancy_add_pool_block(struct gpu_occupancy *occupancy,
                                               size_t fallback_device, const struct block *block);

/* Returns its device, or NOT_ON_DEVICE. */
size_t occupancy_remove_pool_block(struct gpu_occupancy *occupancy, const struct block *block);

/* Forgets every block. The devices stay, and `devices.items` is the caller's to free. */
void occupancy_empty(struct gpu_occupancy *occupancy);
