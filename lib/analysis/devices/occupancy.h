/* Keeps track of how one process is using each GPU's memory right now.
 *
 * A device block is one that the driver allocated. It becomes a segment when a pool allocates a
 * block inside it, and stays one until it is freed or unmapped. */
#pragma once

#include "analysis/devices/gaps.h"
#include "trace/ledger.h"

/* The bytes of one GPU's live blocks. */
struct device_use {
    uint64_t live_bytes; /* all device blocks; the next six are parts of this */
    uint64_t segment_bytes;
    uint64_t page_bytes;     /* segments that are pages from cuMemCreate() */
    uint64_t unmapped_bytes; /* pages that are not mapped at any address */
    uint64_t estimated_bytes;
    uint64_t stream_ordered_bytes;
    /* Blocks from a checkpoint in which no pool has allocated since. They may be empty segments. */
    uint64_t maybe_segment_bytes;

    uint64_t pool_bytes;     /* counted twice where one pool lies inside another */
    uint64_t unplaced_bytes; /* the part of that outside every known device block */
    struct gaps gaps;
};

/* All zeros is an empty occupancy. The caller adds the devices, and refers to them by their index
 * in `devices`. */
struct gpu_occupancy {
    ARRAY(struct device_use) devices;
    struct map device_blocks, pool_blocks; /* by id */
    void *segments, *others; /* tsearch() trees of the device blocks that have addresses */
};

#define NOT_ON_DEVICE SIZE_MAX

struct pool_placement {
    size_t device; /* or NOT_ON_DEVICE */
    /* Whether the block turned some device block into a segment. */
    bool took_segment;
};

void occupancy_add_device_block(struct gpu_occupancy *occupancy, size_t device,
                                const struct block *block, bool maybe_segment);
/* Moves a page to the address that it has been mapped at, which is 0 if it was unmapped. */
void occupancy_place_device_block(struct gpu_occupancy *occupancy, const struct block *block);

/* Returns whether the block was counted in maybe_segment_bytes. */
bool occupancy_remove_device_block(struct gpu_occupancy *occupancy, const struct block *block);

/* The block is counted on the GPU whose device block it overlaps, or else on `fallback_device`,
 * which may be NOT_ON_DEVICE. */
struct pool_placement occupancy_add_pool_block(struct gpu_occupancy *occupancy,
                                               size_t fallback_device, const struct block *block);

/* Returns the device that the block was on, or NOT_ON_DEVICE. */
size_t occupancy_remove_pool_block(struct gpu_occupancy *occupancy, const struct block *block);

/* Forgets every block but keeps the devices. The caller frees `devices.items` in the end. */
void occupancy_empty(struct gpu_occupancy *occupancy);
