/* Records CUDA's blocks. Only the hook for which call_end() returned true may call these. They may
 * change errno, and the caller must hold no lock. */
#pragma once

#include "base/blocks.h"
#include "call.h"
#include "record/record.h"

#define PINNED_SPACE ((struct space_id){.kind = SPOOL_PINNED})
#define MANAGED_SPACE ((struct space_id){.kind = SPOOL_MANAGED})

/* A block without an address is identified by a key that no address can equal. */
#define ARRAY_KEY(handle) (UINT64_C(1) << 62 | (uint64_t)(uintptr_t)(handle))
#define VMM_KEY(serial) (UINT64_C(1) << 63 | (serial))

/* The calling thread's device, or -1. */
int current_device(const struct cuda_call *call);

/* Returns the device's space, and records its UUID and capacity the first time. A failure that
 * happened with no current device is listed under device 0. */
struct space_id device_space(const struct cuda_call *call, int device);

/* Returns false for a type or a location that is newer than memtrace. A caller that leaves out a
 * block for that reason must call account_unknown_location(). */
bool find_space_at(const struct cuda_call *call, CUmemAllocationType type, CUmemLocation location,
                   struct space_id *space);
void account_unknown_location(void);

/* Whether an allocating call made a block, or failed for lack of memory. */
bool is_worth_recording(const struct cuda_call *call, uint64_t size);

/* Records the block or, if the call ran out of memory, the failure and the gauges that explain it.
 * is_worth_recording() must be true for the call. */
void account_in(const struct cuda_call *call, struct space_id space, uint64_t key, uint64_t size,
                unsigned traits);

/* Like account_in(), for a block that is freed when the current context ends. SPOOL_CUDA means that
 * context's device. */
void account_allocation(const struct cuda_call *call, enum spool_space kind, uint64_t key,
                        uint64_t size, unsigned traits);

/* Call this after a free has succeeded. */
void account_free(const struct cuda_call *call, uint64_t key);

/* Returns UINT64_MAX on overflow. */
static inline uint64_t saturating_product(uint64_t one, uint64_t other)
{
    uint64_t product;
    return __builtin_mul_overflow(one, other, &product) ? UINT64_MAX : product;
}
