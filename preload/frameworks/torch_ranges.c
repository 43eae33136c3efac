#include "torch_ranges.h"

#include <stdatomic.h>
#include <string.h>

#include "../gpu_boundary.h"
#include "iterations.h"
#include "probe.h"
#include "record/operators.h"
#include "record/python/frames.h"
#include "record/record.h"

#define STEP_PREFIX "Optimizer.step#"

/* Ranges that are nested deeper than this are left out. */
#define MOST_RANGES 16
#define MAX_REMOTE_ENDS 64

/* If a range ends while another is open inside it, as a suspended generator's can, its entry
 * becomes 0. It ends in the trace when the inner range does. */
static THREAD_LOCAL struct {
    uint32_t open[MOST_RANGES];
    uint32_t update; /* the outermost optimizer's step */
    uint32_t depth, remote_ends_seen;
} ranges;

/* The latest ranges that ended on a different thread from the one that began them. */
static _Atomic uint32_t remote_ends[MAX_REMOTE_ENDS];
static _Atomic uint32_t remote_end_count;

/* Shortens a range's address to 32 bits, because thread-local storage is scarce. Two ranges share a
 * tag only if they lie a multiple of 16 GiB apart, and no tag is 0. */
static uint32_t tag_of(const void *range)
{
    return (uint32_t)((uintptr_t)range >> 2) | 1;
}

static bool close_range(uint32_t range)
{
    uint32_t level = ranges.depth;

    while (level && ranges.open[level - 1] != range)
        level--;
    if (level)
        ranges.open[level - 1] = 0;
    for (; ranges.depth && !ranges.open[ranges.depth - 1]; ranges.depth--) {
        mark_boundary();
        record_range_pop();
    }
    return level;
}

static void close_remote_ends(void)
{
    uint32_t count = atomic_load(&remote_end_count);

    if (count - ranges.remote_ends_seen > MAX_REMOTE_ENDS)
        ranges.remote_ends_seen = count - MAX_REMOTE_ENDS;
    while (ranges.remote_ends_seen != count)
        close_range(atomic_load(&remote_ends[ranges.remote_ends_seen++ % MAX_REMOTE_ENDS]));
}

/* The range's name gives only the optimizer's class, and a program may have several optimizers of
 * one class. So the object's address is read from the Python frames, where those are available. */
static uint64_t optimizer_of(const char *name)
{
    uint64_t identity = (uintptr_t)python_first_argument("/optim/optimizer.py", "wrapper");

    while (*name)
        identity = identity * 31 + (uint8_t)*name++;
    return identity;
}

void torch_range_begin(const void *address, const char *name)
{
    uint32_t range = tag_of(address);

    close_remote_ends();
    if (!ranges.update && !strncmp(name, STEP_PREFIX, sizeof(STEP_PREFIX) - 1)) {
        ranges.update = range;
        operators_set_traits(OPERATOR_IN_UPDATE);
        update_begin(optimizer_of(name));
    }
    if (ranges.depth < MOST_RANGES) {
        ranges.open[ranges.depth++] = range;
        mark_boundary();
        record_range_push(name);
    }
}

void torch_range_end(const void *address)
{
    uint32_t range = tag_of(address);

    close_remote_ends();
    if (!close_range(range))
        atomic_store(&remote_ends[atomic_fetch_add(&remote_end_count, 1) % MAX_REMOTE_ENDS], range);
    if (range == ranges.update) {
        ranges.update = 0;
        operators_set_traits(0);
        mark_boundary();
        update_end();
        probe_note_update();
    }
}
