/* Entering CUDA's blocks in the record. These are for the hook that call_end() has chosen. They may
 * change errno, and no lock may be held. */
#pragma once

#include "base/blocks.h"
#include "call.h"
#include "record/record.h"

#define PINNED_SPACE ((struct space_id){.kind = SPOOL_PINNED})
#define MANAGED_SPACE ((struct space_id){.kind = SPOOL_MANAGED})

/* Blocks without an address are known by keys that no address can equal. */
#define ARRAY_KEY(handle) (UINT64_C(1) << 62 | (uint64_t)(uintptr_t)(handle))
#define VMM_KEY(serial) (UINT64_C(1) << 63 | (serial))

/* The calling thread's device, or -1. */
int current_device(const struct call *call);

/* Records the device's UUID and capacity the first time. A failure on no device at all is listed
 * under the default one. */
struct space_id device_space(const struct call *call, int device);

/* Returns false for a type or a location that is newer than memtrace. A caller that leaves a block
 * out for that reason says so with the second function. */
bool find_space_at(const struct call *call, CUmemAllocationType type, CUmemLocation location,
                   struct space_id *space);
void account_unknown_location(void);

/* Whether an allocating call made a block, or failed for lack of memory. */
bool is_worth_recording(const struct call *call, uint64_t size);

/* Records the block, or the lack of memory with the gauges that explain it. The call must be worth
 * recording. */
void account_in(const struct call *call, struct space_id space, uint64_t key, uint64_t size,
                unsigned traits);

/* The same, for a block that ends with the current context. SPOOL_CUDA means that context's device.
 */
void account_allocation(const struct call *call, enum spool_space kind, uint64_t key, uint64_t size,
                        unsigned traits);

/* After a success. */
void account_free(const struct call *call, uint64_t key);

/* A size that is too large to count is the largest. */
static inline uint64_t saturating_product(uint64_t one, uint64_t other)
{
    uint64_t product;
    return __builtin_mul_overflow(one, other, &product) ? UINT64_MAX : product;
}
