#include "torch_ranges.h"

#include <stdatomic.h>
#include <string.h>

#include "../cuda/gpu_time.h"
#include "record/operators.h"
#include "record/python/frames.h"
#include "record/record.h"
#include "rounds.h"

#define STEP_PREFIX "Optimizer.step#"

/* Ranges inside this many others are left out. */
#define MOST_RANGES 16
#define MOST_STRAYS 64

/* A range that ends beneath an open one, as a suspended generator's does, becomes NULL here and
 * ends in the trace when that one does. */
static THREAD_LOCAL struct {
    const void *open[MOST_RANGES];
    const void *update; /* the outermost optimizer's step */
    uint32_t depth, strays_seen;
} ranges;

/* The latest ranges that ended on a thread that did not have them. */
static const void *_Atomic strays[MOST_STRAYS];
static _Atomic uint32_t stray_count;

/* The library can be built without the CUDA hooks. */
__attribute__((weak, visibility("hidden"))) void gpu_time_mark_boundary(void);

static void mark_boundary(void)
{
    if (gpu_time_mark_boundary)
        gpu_time_mark_boundary();
}

static bool close_range(const void *range)
{
    uint32_t level = ranges.depth;

    while (level && ranges.open[level - 1] != range)
        level--;
    if (level)
        ranges.open[level - 1] = NULL;
    for (; ranges.depth && !ranges.open[ranges.depth - 1]; ranges.depth--) {
        mark_boundary();
        record_range_pop();
    }
    return level;
}

static void close_strays(void)
{
    uint32_t count = atomic_load(&stray_count);

    if (count - ranges.strays_seen > MOST_STRAYS)
        ranges.strays_seen = count - MOST_STRAYS;
    while (ranges.strays_seen != count)
        close_range(atomic_load(&strays[ranges.strays_seen++ % MOST_STRAYS]));
}

/* The range names only the class, and a program may have several optimizers of one. Without
 * Python's frames, the class has to do. */
static uint64_t optimizer_of(const char *name)
{
    uint64_t identity = (uintptr_t)python_first_argument("/optim/optimizer.py", "wrapper");

    while (*name)
        identity = identity * 31 + (uint8_t)*name++;
    return identity;
}

void torch_range_begin(const void *range, const char *name)
{
    close_strays();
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

void torch_range_end(const void *range)
{
    close_strays();
    if (!close_range(range))
        atomic_store(&strays[atomic_fetch_add(&stray_count, 1) % MOST_STRAYS], range);
    if (range == ranges.update) {
        ranges.update = NULL;
        operators_set_traits(0);
        mark_boundary();
        update_end();
    }
}
