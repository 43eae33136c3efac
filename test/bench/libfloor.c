/* The least that a tracer with a time for each event can cost: hooks that read the clock and store
 * a record in the thread's own ring. Nothing orders the records, and nothing reads them. */
#include <errno.h>
#include <stdlib.h>

#include "spool/clock.h"

#define RING_RECORDS 1024

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-*)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    size_t count;
    volatile uint64_t records[RING_RECORDS][3];
} ring;

static inline void *store(void *block, size_t size)
{
    volatile uint64_t *record = ring.records[ring.count++ % RING_RECORDS];

    record[0] = HAVE_COUNTER ? read_counter() : raw_clock_ns();
    record[1] = (uintptr_t)block;
    record[2] = size;
    return block;
}

void *malloc(size_t size)
{
    return store(__libc_malloc(size), size);
}

void *calloc(size_t count, size_t size)
{
    return store(__libc_calloc(count, size), count * size);
}

void *realloc(void *block, size_t size)
{
    return store(__libc_realloc(block, size), size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return store(__libc_memalign(alignment, size), size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = store(__libc_memalign(alignment, size), size);
    return *block ? 0 : ENOMEM;
}

void free(void *block)
{
    if (block)
        __libc_free(store(block, 0));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-*)
