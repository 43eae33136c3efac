/* Puts events in the order in which the GPU reached them.
 *
 * An event may carry a mark, which a later EVENT_GPU_REACHED answers with the GPU's time. A marked
 * event is held until then. The events after it are held too, because the GPU may have reached them
 * first. No event is ever moved to before its time on the host. */
#pragma once

#include "base/heap.h"
#include "trace/reader.h"

/* When this many events are held, the oldest mark is given up. Otherwise a mark that is never
 * answered would hold back the rest of the trace. */
#define MAX_HELD_EVENTS (1 << 18)

/* The state that keeps one process's events in a possible order. All zeros is a new one. */
struct gpu_order_process {
    struct map marks;       /* not yet answered */
    struct map late_blocks; /* the GPU's time for each live block that it reached late */
    /* The times given to the latest step boundary, and to the latest event of any kind. */
    uint64_t boundary_us, latest_us;
    uint64_t given_up; /* how many marks were given up */
};

struct held_event {
    enum event_kind kind;
    uint64_t time_us;
    struct gpu_order_process *process;
    struct block block; /* the block that was allocated or freed */
    uint64_t mark;      /* 0 once it has been answered */
    uint32_t step_kind; /* for the caller's use */
    uint64_t serial;
    struct held_event *next;
};

/* All zeros is an empty queue. Call gpu_order_clear() once every event has been taken. */
struct gpu_order {
    /* A list in the host's order, whose first event is waiting for its answer. */
    struct held_event *first, *last;
    /* The events whose times are final, by time. */
    struct heap timed;
    ARRAY(struct held_event *) due; /* the events of one microsecond, in reverse order */
    size_t held;
    uint64_t serial, taken_us;
};

/* The caller sets the event's kind, time, process, block and mark. An EVENT_PROCESS_END is given
 * back after all other events of its process. */
void gpu_order_add(struct gpu_order *order, struct held_event event);

/* If `gpu_us` is 0, the event keeps the host's time. */
void gpu_order_answer(struct gpu_order_process *process, uint64_t mark, uint64_t gpu_us);

/* Lets every event of the process that is still waiting keep the host's time. */
void gpu_order_stop_waiting(struct gpu_order_process *process);

/* Gives the next event if no other can still come before it, and otherwise returns false. The
 * caller promises that events added from now on are at `now_us` or later. With UINT64_MAX, every
 * remaining event is given, and unanswered marks are given up. */
bool gpu_order_take(struct gpu_order *order, uint64_t now_us, struct held_event *event);

void gpu_order_clear(struct gpu_order *order);
