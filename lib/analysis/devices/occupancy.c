#include "analysis/devices/occupancy.h"

#include <search.h>
#include <stdlib.h>

struct device_block {
    /* This comes first because the trees compare blocks as spans. It is empty unless the block is
     * in a tree. */
    struct device_span span;
    uint64_t size;
    size_t device;
    uint8_t traits;
    bool has_address, is_segment, maybe_segment;
};

struct device_entry {
    uint64_t id;
    struct device_block *block;
};

struct pool_entry {
    uint64_t id;
    uint32_t device;
    bool placed;
};

/* Spans that overlap compare as equal, so a search finds any block that overlaps its key. */
static int by_address(const void *left, const void *right)
{
    const struct device_span *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static struct device_span span_of(const struct block *block)
{
    if (!block->address || !block->size || block->size > UINT64_MAX - block->address)
        return (struct device_span){0};
    return (struct device_span){block->address, block->address + block->size};
}

static struct device_block *find_overlap(void *const *tree, struct device_span span)
{
    struct device_block **found = *tree ? tfind(&span, tree, by_address) : NULL;

    return found ? *found : NULL;
}

static void enter_tree(void **tree, struct device_block *block)
{
    if (!tsearch(block, tree, by_address))
        out_of_memory();
}

static void add_if(bool condition, uint64_t *sum, uint64_t bytes, int sign)
{
    if (condition)
        *sum += (uint64_t)sign * bytes;
}

/* Adds the block to its device's sums if `sign` is 1, and subtracts it if `sign` is -1. */
static void count_device_block(struct gpu_occupancy *occupancy, const struct device_block *block,
                               int sign)
{
    struct device_use *use = &occupancy->devices.items[block->device];
    bool has_handle = block->traits & BLOCK_HAS_HANDLE, estimated = block->traits & BLOCK_ESTIMATED;

    add_if(true, &use->live_bytes, block->size, sign);
    add_if(block->is_segment, &use->segment_bytes, block->size, sign);
    add_if(block->is_segment && has_handle, &use->page_bytes, block->size, sign);
    /* A CUDA array, whose size is estimated, is in use although it has no address. */
    add_if(has_handle && !estimated && !block->has_address, &use->unmapped_bytes, block->size,
           sign);
    add_if(estimated, &use->estimated_bytes, block->size, sign);
    add_if(block->traits & BLOCK_STREAM_ORDERED, &use->stream_ordered_bytes, block->size, sign);
    add_if(block->maybe_segment, &use->maybe_segment_bytes, block->size, sign);
    if (block->is_segment)
        gaps_count_segment(&use->gaps, block->span, has_handle, sign);
}

/* If two blocks claim the same address, only the first can become a segment. */
static void set_address(struct gpu_occupancy *occupancy, struct device_block *block,
                        const struct block *place)
{
    struct device_span span = span_of(place);

    block->has_address = place->address != 0;
    if (span.end && !find_overlap(&occupancy->segments, span) &&
        !find_overlap(&occupancy->others, span)) {
        block->span = span;
        enter_tree(&occupancy->others, block);
    }
    count_device_block(occupancy, block, 1);
}

static void clear_address(struct gpu_occupancy *occupancy, struct device_block *block)
{
    count_device_block(occupancy, block, -1);
    if (block->span.end)
        tdelete(block, block->is_segment ? &occupancy->segments : &occupancy->others, by_address);
    block->span = (struct device_span){0};
    block->is_segment = block->maybe_segment = false;
}

void occupancy_add_device_block(struct gpu_occupancy *occupancy, size_t device,
                                const struct block *block, bool maybe_segment)
{
    struct device_block *made = must_calloc(1, sizeof(*made));

    made->size = block->size;
    made->device = device;
    made->traits = block->traits;
    made->maybe_segment = maybe_segment && block->address;
    MAP_INSERT(struct device_entry, &occupancy->device_blocks, block->id)->block = made;
    set_address(occupancy, made, block);
}

void occupancy_place_device_block(struct gpu_occupancy *occupancy, const struct block *block)
{
    struct device_entry *entry =
        MAP_FIND(struct device_entry, &occupancy->device_blocks, block->id);

    if (!entry || (block->address && block->address == entry->block->span.start))
        return;
    clear_address(occupancy, entry->block);
    set_address(occupancy, entry->block, block);
}

bool occupancy_remove_device_block(struct gpu_occupancy *occupancy, const struct block *block)
{
    struct device_entry *entry =
        MAP_FIND(struct device_entry, &occupancy->device_blocks, block->id);

    if (!entry)
        return false;
    bool maybe_segment = entry->block->maybe_segment;
    clear_address(occupancy, entry->block);
    free(entry->block);
    MAP_REMOVE(&occupancy->device_blocks, entry);
    return maybe_segment;
}

static void make_segment(struct gpu_occupancy *occupancy, struct device_block *block)
{
    count_device_block(occupancy, block, -1);
    tdelete(block, &occupancy->others, by_address);
    enter_tree(&occupancy->segments, block);
    block->is_segment = true;
    block->maybe_segment = false;
    count_device_block(occupancy, block, 1);
}

static void count_pool_block(struct gpu_occupancy *occupancy, const struct pool_entry *entry,
                             const struct block *block, int sign)
{
    struct device_use *use = &occupancy->devices.items[entry->device];

    add_if(true, &use->pool_bytes, block->size, sign);
    add_if(!entry->placed, &use->unplaced_bytes, block->size, sign);
    if (entry->placed)
        gaps_count_block(&use->gaps, span_of(block), sign);
}

struct pool_placement occupancy_add_pool_block(struct gpu_occupancy *occupancy,
                                               size_t fallback_device, const struct block *block)
{
    struct device_span span = span_of(block);
    struct pool_placement placed = {.device = fallback_device};
    const struct device_block *segment = NULL;

    if (span.end) {
        for (struct device_block *other; (other = find_overlap(&occupancy->others, span));) {
            make_segment(occupancy, other);
            placed.took_segment = true;
        }
        segment = find_overlap(&occupancy->segments, span);
    }
    if (segment)
        placed.device = segment->device;
    if (placed.device != NOT_ON_DEVICE) {
        struct pool_entry *entry =
            MAP_INSERT(struct pool_entry, &occupancy->pool_blocks, block->id);
        entry->device = (uint32_t)placed.device;
        entry->placed = segment != NULL;
        count_pool_block(occupancy, entry, block, 1);
    }
    return placed;
}

size_t occupancy_remove_pool_block(struct gpu_occupancy *occupancy, const struct block *block)
{
    struct pool_entry *entry = MAP_FIND(struct pool_entry, &occupancy->pool_blocks, block->id);

    if (!entry)
        return NOT_ON_DEVICE;
    size_t device = entry->device;
    count_pool_block(occupancy, entry, block, -1);
    MAP_REMOVE(&occupancy->pool_blocks, entry);
    return device;
}

static void keep_block(void *block)
{
    (void)block;
}

void occupancy_empty(struct gpu_occupancy *occupancy)
{
    tdestroy(occupancy->segments, keep_block);
    tdestroy(occupancy->others, keep_block);
    occupancy->segments = occupancy->others = NULL;
    MAP_FOR_EACH(struct device_entry, entry, &occupancy->device_blocks)
        free(entry->block);
    map_clear(&occupancy->device_blocks);
    map_clear(&occupancy->pool_blocks);
    for (size_t i = 0; i < occupancy->devices.count; i++) {
        gaps_clear(&occupancy->devices.items[i].gaps);
        occupancy->devices.items[i] = (struct device_use){0};
    }
}
