#include "analysis/devices/cause.h"

#include "base/amounts.h"

/* A driver rounds up and keeps a little back, so it refuses a request that only just fits. */
#define DRIVER_MARGIN (UINT64_C(64) << 20)
/* More than a context and its kernels take, as is a quarter of a small card. */
#define LARGE_CONTEXT (UINT64_C(2) << 30)
/* Every pool has a little slack. A small request that it cannot serve is no sign of fragmentation.
 */
#define ORDINARY_SLACK_PART 20

static uint64_t or_zero(uint64_t bytes)
{
    return is_known(bytes) ? bytes : 0;
}

static bool has_much_cached(const struct breakdown *breakdown)
{
    uint64_t slack = or_zero(breakdown->cached_bytes);

    return slack && slack >= (breakdown->tensor_bytes + slack) / ORDINARY_SLACK_PART;
}

/* The pool failed without asking the driver. */
static enum cause cause_within_pool(const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    const struct breakdown *breakdown = &shortage->breakdown;

    if (is_known(shortage->capacity_bytes) && is_known(breakdown->total_bytes) &&
        failure->bytes + (breakdown->total_bytes - or_zero(breakdown->cached_bytes)) >
            shortage->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    return CAUSE_FULL_POOL;
}

static enum cause cause_at_driver(const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    uint64_t needed = most_of(failure->bytes, shortage->asked_bytes);
    uint64_t free_bytes = shortage->free_bytes, elsewhere = or_zero(shortage->elsewhere_bytes);

    if (!is_known(free_bytes))
        return CAUSE_FULL_DEVICE;
    if (free_bytes >= needed && free_bytes - needed >= DRIVER_MARGIN)
        return CAUSE_UNKNOWN;

    uint64_t unused = free_bytes + or_zero(shortage->breakdown.cached_bytes);
    if (free_bytes < needed && unused >= needed && has_much_cached(&shortage->breakdown))
        return CAUSE_FRAGMENTATION;
    if (elsewhere && (elsewhere >= LARGE_CONTEXT || elsewhere >= shortage->capacity_bytes / 4) &&
        unused + elsewhere >= needed)
        return CAUSE_HELD_ELSEWHERE;
    return CAUSE_FULL_DEVICE;
}

enum cause cause_of(const struct failure *failure, bool by_pool)
{
    const struct shortage *shortage = &failure->shortage;
    uint64_t gap = or_zero(shortage->breakdown.largest_gap_bytes);

    if (is_known(shortage->capacity_bytes) && failure->bytes > shortage->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    if (!by_pool && gap && gap >= failure->bytes)
        return CAUSE_KEPT_BY_POOL;
    if (has_much_cached(&shortage->breakdown) && shortage->breakdown.cached_bytes >= failure->bytes)
        return CAUSE_FRAGMENTATION;
    return is_known(shortage->asked_bytes) ? cause_at_driver(failure) : cause_within_pool(failure);
}
