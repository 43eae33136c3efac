#include "collect/sampling/pinned.h"

#include "base/amounts.h"
#include "collect/tracked.h"

void pinned_note_mapping(struct pinned_watch *watch, struct driver_mapping mapping)
{
    if (mapping.size >= watch->latest.size)
        watch->latest = mapping;
}

void pinned_note_block(struct pinned_watch *watch, uint64_t address, bool is_pinned)
{
    if (is_pinned && address - watch->latest.start < watch->latest.size)
        watch->pages = watch->latest.pages;
    watch->latest = (struct driver_mapping){0};
}

/* Registered blocks are left out, because they lie in memory that is already counted. So are blocks
 * with a handle, which lie in no mapping. */
static uint64_t mapped_bytes(struct tracked *process)
{
    struct pinned_watch *watch = &process->sampled.pinned;
    const struct space *space = tracked_space(process, "pinned");
    const unsigned elsewhere = BLOCK_REGISTERED | BLOCK_HAS_HANDLE;

    if (!(space->traits_seen & elsewhere))
        return space->live.bytes;

    uint64_t events = space_events(space);
    if (events != watch->events) {
        watch->events = events;
        watch->bytes = 0;
        FOR_EACH_BLOCK(live, tracked_range(process, RANGE_CUDA)) {
            if (&process->ledger.spaces.items[live->block.space] == space &&
                !(live->block.traits & elsewhere))
                watch->bytes += live->block.size;
        }
    }
    return watch->bytes;
}

void pinned_split(struct tracked *process, struct resident_sample *sample)
{
    const struct space *shm = tracked_space(process, "shm");

    switch (process->sampled.pinned.pages) {
    case DRIVER_PRIVATE:
        sample->pinned = least_of(mapped_bytes(process), sample->anonymous - sample->unknown);
        break;
    case DRIVER_SHARED:
        sample->pinned_shared = least_of(mapped_bytes(process), sample->shared);
        break;
    case DRIVER_FILE:
        /* Pages that are mapped from a device file may not count in RSS at all. So they get only
         * the shared memory that `shm` does not explain. */
        sample->pinned_shared =
            least_of(mapped_bytes(process), excess_of(sample->shared, shm ? shm->live.bytes : 0));
        break;
    default:
        break;
    }
}
