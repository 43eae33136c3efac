/* What the hooks call for everything but host blocks, whose inlined path is in record/host.h.
 *
 * Every function here is thread-safe, keeps errno, is no cancellation point, calls no malloc, and
 * does nothing when the process is not being recorded or the thread is muted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "spool/records.h"

#define EXPORT __attribute__((visibility("default")))

/* With initial-exec, the first access in a thread neither allocates nor takes the loader's lock. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

struct space_id {
    enum spool_space kind;
    uint32_t index;   /* a device's ordinal */
    const char *name; /* a pool's, or a TensorFlow allocator's */
};

/* Starts or joins the job if that has not happened yet. */
bool record_is_on(void);

/* Between these two, the thread's allocations are memtrace's own and are not recorded. Pass what
 * the first returned to the second. */
bool record_mute(void);
void record_unmute(bool was_muted);

/* Call after the real allocation. */
void record_alloc(struct space_id space, uint64_t address, uint64_t size);
void record_failure(struct space_id space, uint64_t size);

/* The same, with traits from enum block_trait. With BLOCK_HAS_HANDLE, `address` is a nonzero key of
 * the caller's choice that equals no address, and frees name that key. */
void record_alloc_as(struct space_id space, uint64_t address, uint64_t size, unsigned traits);

/* Says where a block with a handle is now mapped, or 0 for nowhere. */
void record_placement(struct space_id space, uint64_t handle, uint64_t address);

/* Repeating a value is cheap. Record the gauges that explain a failure before the failure. */
void record_gauge(struct space_id space, enum gauge gauge, uint64_t bytes);

/* Whole sentences for the report's warnings. A loss makes the trace incomplete. A process keeps its
 * first few distinct ones, so repeating one is harmless. Neither prints anything. */
void record_notice(const char *text);
void record_loss(const char *text);

/* Gives this thread's next step, range, allocation or free outside the host a nonzero mark, unique
 * in the process. Once that event is recorded, any thread can say when the GPU reached it, by
 * system_ns()'s clock, or with a time of 0 that this will never be known. */
void record_gpu_mark(uint64_t mark);
void record_gpu_reached(uint64_t mark, uint64_t ns);

/* A free that cannot fail: call before the real one. All devices, pinned and managed memory share
 * one address space, so a free in any of these finds a block in all. A free of an unknown address
 * is ignored. */
void record_free(struct space_id space, uint64_t address);

/* A free that can fail: take an intent before the real call, and report it only after a success.
 * By then another thread may have got the address; the intent tells its block from ours. */
uint64_t record_intent(void);
void record_freed(struct space_id space, uint64_t address, uint64_t intent);

/* Mappings, in whole pages. A new one ends whatever was there. Its kind is SPOOL_MMAP, SPOOL_SHM,
 * or SPOOL_HOST for one that is no block. */
void record_mapping(enum spool_space kind, uint64_t address, uint64_t length);

/* A mapping without any access, and a change of access after a successful mprotect. */
void record_reservation(uint64_t address, uint64_t length, bool is_shared);
void record_protection(uint64_t address, uint64_t length, bool is_accessible);

/* What the driver maps while it makes a block. It is no block, since that one is counted. */
void record_driver_mapping(uint64_t address, uint64_t length, enum driver_pages pages);

/* Call the first before munmap or mremap, and one of the others after it. */
void record_unmap_intent(uint64_t address, uint64_t length);
void record_unmapped(bool succeeded);
void record_remapped(uint64_t address, uint64_t length);

/* Names the card behind an ordinal. Repeating it is harmless. */
void record_device(uint32_t ordinal, const uint8_t uuid[16]);

void record_step_begin(const char *kind);
void record_step_end(void);
void record_range_push(const char *name);
void record_range_pop(void);

/* An optimizer's update. A round is one update by each of the program's optimizers. */
void record_update(bool begins_round);

/* Stops recording if that was the last round that MEMTRACE_MAX_STEPS allows, unless the program
 * marks its own steps. Repeating it is harmless. */
void record_round_over(void);
