/* Takes the layers of each device of one process: at the device's peak, at its pools' peak, and at
 * each failure. It sees blocks of every size, or small tensors would pass for slack. */

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/core/observer.h"
#include "analysis/devices/failures.h"
#include "analysis/devices/occupancy.h"
#include "base/amounts.h"
#include "base/sorting.h"

struct space_role {
    enum space_kind kind;
    size_t home;   /* the device that its name gives, or NOT_ON_DEVICE */
    size_t device; /* that, or where a pool's block last landed */
};

struct device_watch {
    struct device_model model;
    /* Its own space and its framework's pool. HOST_SPACE, which has no gauges, stands for none. */
    uint16_t space, pool;
    bool at_peak; /* nothing has been freed since the peak was reached */
    /* The doubtful bytes that are empty segments, by the pool's own count. */
    uint64_t idle_bytes;
    bool idle_is_counted;
};

struct breakdown_tracker {
    ARRAY(struct space_role) roles;     /* by space */
    ARRAY(struct device_watch) devices; /* in the order of the occupancy's */
    struct occupancy occupancy;
    struct refusals refusals;
};

static uint64_t gauge_of(const struct moment *now, uint16_t space, enum gauge gauge)
{
    const struct space *totals = &now->ledger->spaces.items[space];

    return space != HOST_SPACE && (totals->gauges_known >> gauge & 1) ? totals->gauges[gauge]
                                                                      : UNKNOWN_BYTES;
}

static size_t device_index(struct breakdown_tracker *tracker, uint32_t ordinal)
{
    for (size_t i = 0; i < tracker->devices.count; i++) {
        if (tracker->devices.items[i].model.ordinal == ordinal)
            return i;
    }
    ARRAY_PUSH(tracker->devices, (struct device_watch){.model.ordinal = ordinal});
    ARRAY_PUSH(tracker->occupancy.devices, (struct device_use){0});
    return tracker->devices.count - 1;
}

static void learn_spaces(struct breakdown_tracker *tracker, const struct moment *now)
{
    while (tracker->roles.count < now->ledger->spaces.count) {
        uint16_t index = (uint16_t)tracker->roles.count;
        const char *name = now->ledger->spaces.items[index].name;
        int64_t ordinal = device_named_by(name);
        size_t home = ordinal == NO_DEVICE ? NOT_ON_DEVICE : device_index(tracker, ordinal);
        struct space_role role = {kind_of_space(name), home, home};

        if (role.kind == SPACE_DEVICE)
            tracker->devices.items[home].space = index;
        else if (home != NOT_ON_DEVICE)
            tracker->devices.items[home].pool = index;
        ARRAY_PUSH(tracker->roles, role);
    }
}

/* ---- Measuring */

/* The pool's blocks lie in memory that no hook saw, so only its own count is left. */
static void measure_unseen(const struct device_watch *watch, const struct device_use *use,
                           const struct moment *now, struct breakdown *breakdown)
{
    uint64_t reserved = gauge_of(now, watch->pool, GAUGE_RESERVED);

    breakdown->tensor_bytes += use->unplaced_bytes;
    breakdown->cached_bytes =
        is_known(reserved) ? excess_of(reserved, breakdown->tensor_bytes) : reserved;
    breakdown->total_bytes = breakdown->other_bytes = breakdown->largest_gap_bytes = UNKNOWN_BYTES;
}

static struct breakdown measure(struct breakdown_tracker *tracker, size_t device,
                                const struct moment *now)
{
    const struct device_watch *watch = &tracker->devices.items[device];
    struct device_use *use = &tracker->occupancy.devices.items[device];
    struct gap_sizes gaps = gaps_measure(&use->gaps);
    uint64_t idle = least_of(watch->idle_bytes, use->doubtful_bytes);
    uint64_t driver_pools = gauge_of(now, watch->space, GAUGE_RESERVED);
    struct breakdown breakdown = {
        .time_us = now->time_us,
        .step = open_step_of(now->ledger),
        .total_bytes = use->live_bytes,
        .tensor_bytes = use->segment_bytes - gaps.total,
        .cached_bytes = gaps.total + idle,
        .other_bytes = use->live_bytes - use->segment_bytes - use->unmapped_bytes - idle,
        .unmapped_bytes = use->unmapped_bytes,
        .largest_gap_bytes = idle > gaps.largest ? UNKNOWN_BYTES : gaps.largest,
        .driver_spare_bytes = is_known(driver_pools)
                                  ? excess_of(driver_pools, use->stream_ordered_bytes)
                                  : UNKNOWN_BYTES,
        .has_estimates = use->estimated_bytes > 0,
        .split_is_guessed = use->doubtful_bytes && watch->model.has_pool && !watch->idle_is_counted,
        .expandable = use->page_bytes > 0,
    };

    if (use->unplaced_bytes || watch->space == HOST_SPACE)
        measure_unseen(watch, use, now, &breakdown);
    return breakdown;
}

/* A pool takes a segment before it makes the block that needed it. So while the device stays at its
 * peak, a change in what its blocks are for has the layers taken again. */
static void look_at_device(struct breakdown_tracker *tracker, size_t device, bool uses_changed,
                           const struct moment *now)
{
    struct device_watch *watch = &tracker->devices.items[device];
    struct device_model *model = &watch->model;
    uint64_t level = tracker->occupancy.devices.items[device].live_bytes;

    if (!now->in_scope || !(level > model->peak_bytes || (watch->at_peak && uses_changed)))
        return;
    model->peak_bytes = level;
    model->at_peak = measure(tracker, device, now);
    watch->at_peak = true;
}

static void look_at_pools(struct breakdown_tracker *tracker, size_t device,
                          const struct moment *now)
{
    struct breakdown *peak = &tracker->devices.items[device].model.at_pool_peak;

    if (!now->in_scope || tracker->occupancy.devices.items[device].pool_bytes <= peak->tensor_bytes)
        return;
    struct breakdown breakdown = measure(tracker, device, now);
    if (breakdown.tensor_bytes > peak->tensor_bytes)
        *peak = breakdown;
}

static void breakdown_look(struct breakdown_tracker *tracker, const struct moment *now)
{
    for (size_t i = 0; i < tracker->devices.count; i++) {
        look_at_device(tracker, i, false, now);
        look_at_pools(tracker, i, now);
    }
}

/* Call only right after the pool has reported: it does not report giving segments back. */
static void count_idle(struct breakdown_tracker *tracker, size_t device, const struct moment *now)
{
    struct device_watch *watch = &tracker->devices.items[device];
    const struct device_use *use = &tracker->occupancy.devices.items[device];
    uint64_t reserved = gauge_of(now, watch->pool, GAUGE_RESERVED);

    watch->idle_is_counted = is_known(reserved);
    watch->idle_bytes = is_known(reserved) ? excess_of(reserved, use->segment_bytes) : 0;
}

/* ---- Following the blocks */

/* The thread's attempt on this device, or NULL. */
static struct attempt *attempt_on(const struct breakdown_tracker *tracker, size_t device,
                                  uint32_t thread)
{
    struct attempt *attempt = refusals_of(&tracker->refusals, thread);

    return attempt && tracker->roles.items[attempt->space].home == device ? attempt : NULL;
}

static void free_block(struct breakdown_tracker *tracker, const struct block *block,
                       const struct moment *now)
{
    const struct space_role *role = &tracker->roles.items[block->space];

    if (role->kind == SPACE_DEVICE) {
        struct device_watch *watch = &tracker->devices.items[role->home];
        watch->at_peak = false;
        if (occupancy_remove_device_block(&tracker->occupancy, block) &&
            watch->idle_bytes >= block->size) {
            watch->idle_bytes -= block->size;
            watch->idle_is_counted = false;
        }
    } else if (is_pool(role->kind)) {
        size_t device = occupancy_remove_pool_block(&tracker->occupancy, block);
        if (device != NOT_ON_DEVICE && device == role->home)
            count_idle(tracker, device, now);
    }
}

static struct landing land(struct breakdown_tracker *tracker, const struct block *block)
{
    struct space_role *role = &tracker->roles.items[block->space];
    struct landing landing = occupancy_add_pool_block(&tracker->occupancy, role->home, block);

    if (landing.device != NOT_ON_DEVICE) {
        role->device = landing.device;
        tracker->devices.items[landing.device].model.has_pool = true;
    }
    return landing;
}

static void make_block(struct breakdown_tracker *tracker, const struct event *event,
                       const struct moment *now)
{
    const struct space_role *role = &tracker->roles.items[event->made.space];
    struct attempt *attempt;

    if (role->kind == SPACE_DEVICE) {
        occupancy_add_device_block(&tracker->occupancy, role->home, &event->made, false);
        if ((attempt = attempt_on(tracker, role->home, event->thread)))
            refusals_device_gave(&tracker->refusals, attempt, &event->made);
        look_at_device(tracker, role->home, false, now);
    } else if (is_pool(role->kind)) {
        struct landing landing = land(tracker, &event->made);
        if (landing.device == NOT_ON_DEVICE)
            return;
        if (landing.device == role->home)
            count_idle(tracker, landing.device, now);
        if ((attempt = attempt_on(tracker, landing.device, event->thread)))
            refusals_pool_gave(&tracker->refusals, attempt, landing.took_segment);
        look_at_device(tracker, landing.device, landing.took_segment, now);
        look_at_pools(tracker, landing.device, now);
    }
}

static void breakdown_change(struct breakdown_tracker *tracker, const struct event *event,
                             const struct moment *now)
{
    learn_spaces(tracker, now);
    if (!tracker->devices.count)
        return;
    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        free_block(tracker, &event->freed, now);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        make_block(tracker, event, now);
    if (event->kind != EVENT_PLACE && event->kind != EVENT_GAUGE)
        return;

    const struct space_role *role = &tracker->roles.items[event->made.space];
    if (role->kind != SPACE_DEVICE)
        return;
    if (event->kind == EVENT_PLACE)
        occupancy_place_device_block(&tracker->occupancy, &event->made);
    look_at_device(tracker, role->home,
                   event->kind == EVENT_PLACE ? event->made.address != 0
                                              : event->gauge == GAUGE_RESERVED,
                   now);
}

static void breakdown_resume(struct breakdown_tracker *tracker, const struct live_blocks *blocks,
                             const struct moment *now)
{
    learn_spaces(tracker, now);
    refusals_end(&tracker->refusals);
    occupancy_empty(&tracker->occupancy);
    if (!tracker->devices.count)
        return;
    FOR_EACH_LIVE(block, blocks) {
        const struct space_role *role = &tracker->roles.items[block->space];
        if (role->kind == SPACE_DEVICE)
            occupancy_add_device_block(&tracker->occupancy, role->home, block, true);
    }
    FOR_EACH_LIVE(block, blocks) {
        if (is_pool(tracker->roles.items[block->space].kind))
            land(tracker, block);
    }
    for (size_t i = 0; i < tracker->devices.count; i++) {
        struct device_watch *watch = &tracker->devices.items[i];
        uint64_t reserved = gauge_of(now, watch->pool, GAUGE_RESERVED);

        count_idle(tracker, i, now);
        /* A count that is more than there is dates from before segments were given back. */
        if (watch->idle_bytes > tracker->occupancy.devices.items[i].doubtful_bytes)
            watch->idle_is_counted = false;
        watch->model.has_pool |= is_known(reserved);
        watch->at_peak = false;
    }
    breakdown_look(tracker, now);
}

/* ---- Failures */

static struct shortage shortage_on(struct breakdown_tracker *tracker, size_t device,
                                   const struct attempt *attempt, const struct moment *now)
{
    const struct device_watch *watch = &tracker->devices.items[device];
    uint64_t live_bytes = tracker->occupancy.devices.items[device].live_bytes;
    struct shortage shortage = {
        .ordinal = watch->model.ordinal,
        .has_pool = watch->model.has_pool,
        .breakdown = measure(tracker, device, now),
        .capacity_bytes = gauge_of(now, watch->space, GAUGE_CAPACITY),
        .asked_bytes = attempt ? attempt->last_bytes : UNKNOWN_BYTES,
        .free_bytes = UNKNOWN_BYTES,
        .elsewhere_bytes = UNKNOWN_BYTES,
    };

    if (!attempt || !is_known(attempt->free_bytes))
        return shortage;
    /* The pool may have given back what it had got of a request in pieces. */
    uint64_t within_reach = attempt->free_bytes + attempt->live_bytes;
    shortage.free_bytes = excess_of(within_reach, live_bytes);
    if (is_known(shortage.capacity_bytes)) {
        uint64_t spare = shortage.breakdown.driver_spare_bytes;
        shortage.elsewhere_bytes =
            excess_of(shortage.capacity_bytes, within_reach + (is_known(spare) ? spare : 0));
    }
    return shortage;
}

/* A pool that has yet to make a block is on the device that has just refused its thread. */
static size_t device_of_failure(const struct breakdown_tracker *tracker, const struct event *event)
{
    const struct space_role *role = &tracker->roles.items[event->made.space];
    const struct attempt *attempt = refusals_of(&tracker->refusals, event->thread);

    if (role->home == NOT_ON_DEVICE && attempt && !attempt->answered &&
        (role->device != NOT_ON_DEVICE ||
         !event->process->ledger.spaces.items[event->made.space].allocations.count))
        return tracker->roles.items[attempt->space].home;
    return role->device;
}

static void breakdown_fail(struct breakdown_tracker *tracker, const struct event *event,
                           const struct moment *now, struct failure *failure)
{
    learn_spaces(tracker, now);

    struct space_role *role = &tracker->roles.items[event->made.space];
    if (role->kind == SPACE_DEVICE) {
        struct attempt *attempt = refusals_add(&tracker->refusals, event, now->in_scope);
        attempt->live_bytes = tracker->occupancy.devices.items[role->home].live_bytes;
        attempt->free_bytes = gauge_of(now, event->made.space, GAUGE_DEVICE_FREE);
        failure->shortage = shortage_on(tracker, role->home, attempt, now);
    } else if (is_pool(role->kind) &&
               (role->device = device_of_failure(tracker, event)) != NOT_ON_DEVICE) {
        struct attempt *attempt = attempt_on(tracker, role->device, event->thread);
        tracker->devices.items[role->device].model.has_pool = true;
        if (role->device == role->home)
            count_idle(tracker, role->device, now);
        failure->shortage =
            shortage_on(tracker, role->device, attempt && !attempt->answered ? attempt : NULL, now);
        if (attempt)
            refusals_pool_failed(&tracker->refusals, attempt);
    } else {
        return;
    }
    failure->cause = cause_of(failure, is_pool(role->kind));
}

static void note_failure(struct breakdown_tracker *tracker, const struct process_context *context,
                         const struct event *event)
{
    const struct moment *now = context->now;
    uint16_t space = event->made.space;
    struct failure failure = {
        .bytes = event->made.size,
        .time_us = now->time_us,
        .live_bytes = context->spaces[space].live_bytes,
        .step = open_step_of(now->ledger),
        .serial = now->ledger->spaces.items[space].failures,
        .thread = event->thread,
        .origin = event->made.origin,
    };

    breakdown_fail(tracker, event, now, &failure);
    if (now->in_scope)
        refusals_list(&tracker->refusals, space, &failure);
}

/* ---- The observer */

static void *begin_process(void *job_state, const struct process_context *context)
{
    (void)job_state;
    (void)context;
    return must_calloc(1, sizeof(struct breakdown_tracker));
}

static void on_event(void *state, const struct process_context *context, const struct event *event)
{
    struct breakdown_tracker *tracker = state;
    const struct moment *now = context->now;

    switch (event->kind) {
    case EVENT_ALLOC:
    case EVENT_FREE:
    case EVENT_REPLACE:
    case EVENT_PLACE:
    case EVENT_GAUGE:
        if ((event->kind == EVENT_FREE ? event->freed.space : event->made.space) != HOST_SPACE)
            breakdown_change(tracker, event, now);
        break;
    case EVENT_FAILURE:
        note_failure(tracker, context, event);
        break;
    case EVENT_RESUME:
        breakdown_resume(tracker, &event->process->blocks, now);
        break;
    case EVENT_STEP_BEGIN:
        /* The scope may have just begun, and then the present levels may be its peaks. */
        if (now->scope->some_steps)
            breakdown_look(tracker, now);
        break;
    default:
        break;
    }
}

static int by_ordinal(const void *left, const void *right)
{
    const struct device_model *a = left, *b = right;

    return compare_numbers(a->ordinal, b->ordinal);
}

static struct device_model finished(const struct device_watch *watch, const struct moment *now,
                                    struct names *names)
{
    const struct space *spaces = now->ledger->spaces.items;
    struct device_model model = watch->model;
    char *name = must_format("cuda:%" PRIu32, model.ordinal);

    model.name = names_copy(names, name);
    free(name);
    model.capacity_bytes = gauge_of(now, watch->space, GAUGE_CAPACITY);
    if (watch->space != HOST_SPACE && spaces[watch->space].gpu)
        model.gpu = names_copy(names, spaces[watch->space].gpu);
    if (!now->scope->some_steps) {
        model.peak_is_gone =
            watch->space != HOST_SPACE && spaces[watch->space].peak.bytes > model.peak_bytes;
    }
    return model;
}

static void end_process(void *state, const struct process_context *context,
                        struct process_model *process)
{
    struct breakdown_tracker *tracker = state;
    const struct moment *now = context->now;

    learn_spaces(tracker, now);
    refusals_finish(&tracker->refusals, process);
    /* The ledger has also counted the failures whose events are missing. */
    for (size_t i = 0; !now->scope->some_steps && i < process->spaces.count; i++)
        process->spaces.items[i].failure_count = now->ledger->spaces.items[i].failures;
    for (size_t i = 0; i < tracker->roles.count; i++) {
        const struct space_role *role = &tracker->roles.items[i];
        if (role->device == NOT_ON_DEVICE)
            continue;

        struct device_model *device = &tracker->devices.items[role->device].model;
        process->spaces.items[i].device = device->ordinal;
        if (is_pool(role->kind) && process->partial && !now->scope->some_steps)
            device->pool_peak_is_gone |=
                now->ledger->spaces.items[i].peak.bytes > device->at_pool_peak.tensor_bytes;
    }
    for (size_t i = 0; i < tracker->devices.count; i++)
        ARRAY_PUSH(process->devices,
                   finished(&tracker->devices.items[i], now, &context->model->names));
    if (process->devices.count)
        qsort(process->devices.items, process->devices.count, sizeof(struct device_model),
              by_ordinal);
    occupancy_empty(&tracker->occupancy);
    free(tracker->occupancy.devices.items);
    free(tracker->devices.items);
    free(tracker->roles.items);
    free(tracker);
}

const struct observer devices_observer = {
    .begin = begin_process,
    .skips_small = observer_always_skips,
    .event = on_event,
    .end = end_process,
};
