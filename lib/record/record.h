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
    const char *name; /* a pool's name */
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

/* A free that cannot fail: call before the real one. All devices share one address space, so a
 * free needs no ordinal. A free of an unknown address is ignored. */
void record_free(struct space_id space, uint64_t address);

/* A free that can fail: take an intent before the real call, and report it only after a success.
 * By then another thread may have got the address; the intent tells its block from ours. */
uint64_t record_intent(void);
void record_freed(struct space_id space, uint64_t address, uint64_t intent);

/* Names the card behind an ordinal. Repeating it is harmless. */
void record_device(uint32_t ordinal, const uint8_t uuid[16]);

void record_step_begin(const char *kind);
void record_step_end(void);
void record_range_push(const char *name);
void record_range_pop(void);
