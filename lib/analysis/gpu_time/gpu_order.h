/* Puts events in the order in which the GPU reached them.
 *
 * A marked event waits for its answer, and the events behind it wait too, since they may turn out
 * to come later. An event is never earlier than its call. */
#pragma once

#include "base/heap.h"
#include "trace/reader.h"

/* With this many events held, the oldest mark is given up, or one that is never answered would hold
 * back the rest of the trace. */
#define MAX_HELD_EVENTS (1 << 18)

/* What one process's events must keep their order with. All zeros is a new one. */
struct gpu_order_process {
    struct map marks;       /* not yet answered */
    struct map late_blocks; /* when the GPU reached each live block that came late */
    uint64_t boundary_us, latest_us;
    uint64_t given_up; /* marks */
};

struct held_event {
    enum event_kind kind;
    uint64_t time_us;
    struct gpu_order_process *process;
    struct block block; /* the one made or freed */
    uint64_t mark;      /* until it is answered */
    uint32_t step_kind; /* the caller's number for it */
    uint64_t serial;
    struct held_event *next;
};

/* All zeros is an empty one. Once everything has been taken, gpu_order_clear() ends it. */
struct gpu_order {
    struct held_event *first, *last; /* in the host's order; the first waits for its answer */
    struct heap timed;
    ARRAY(struct held_event *) due; /* of one instant, the first one last */
    size_t held;
    uint64_t serial, taken_us;
};

/* Takes the kind, time, lane, block and mark. An EVENT_PROCESS_END comes after all of its lane. */
void gpu_order_add(struct gpu_order *order, struct held_event event);

/* With a time of 0, the event stays at the host's time. */
void gpu_order_answer(struct gpu_order_process *process, uint64_t mark, uint64_t gpu_us);

/* Leaves the lane's open marks at the host's time. */
void gpu_order_stop_waiting(struct gpu_order_process *process);

/* Gives the next event that nothing can come before any more, if there is one. All that is added
 * from now on is at `now_us` or later. With UINT64_MAX, marks are given up until nothing is held.
 */
bool gpu_order_take(struct gpu_order *order, uint64_t now_us, struct held_event *event);

void gpu_order_clear(struct gpu_order *order);
