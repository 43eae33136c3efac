#include "analysis/gpu_time/gpu_order.h"

#include <stdlib.h>

#include "base/sorting.h"

struct open_mark {
    uint64_t mark;
    struct held_event *event;
};

struct birth {
    uint64_t block, time_us;
};

static void not_before(uint64_t *time_us, uint64_t earliest_us)
{
    if (*time_us < earliest_us)
        *time_us = earliest_us;
}

void gpu_order_answer(struct gpu_lane *lane, uint64_t mark, uint64_t gpu_us)
{
    struct open_mark *open = MAP_FIND(struct open_mark, &lane->marks, mark);

    if (!open)
        return;
    not_before(&open->event->time_us, gpu_us);
    open->event->mark = 0;
    MAP_REMOVE(&lane->marks, open);
}

void gpu_order_stop_waiting(struct gpu_lane *lane)
{
    MAP_FOR_EACH(struct open_mark, open, &lane->marks)
        open->event->mark = 0;
    map_clear(&lane->marks);
}

void gpu_order_add(struct gpu_order *order, struct held_event event)
{
    struct held_event *held = must_calloc(1, sizeof(*held));

    *held = event;
    held->serial = order->serial++;
    held->next = NULL;
    if (event.mark) {
        gpu_order_answer(event.lane, event.mark, 0); /* in case the mark was used before */
        MAP_INSERT(struct open_mark, &event.lane->marks, event.mark)->event = held;
    }
    *(order->first ? &order->last->next : &order->first) = held;
    order->last = held;
    order->held++;
}

/* Streams run at their own pace, and marks go unanswered. Even so no block is freed before it is
 * made, and the steps keep their order. */
static void keep_causes_first(struct held_event *event)
{
    struct gpu_lane *lane = event->lane;
    struct birth *birth;

    switch (event->kind) {
    case EVENT_ALLOC:
        if (event->time_us > event->block.born_us)
            MAP_INSERT(struct birth, &lane->births, event->block.id)->time_us = event->time_us;
        break;
    case EVENT_FREE:
        if ((birth = MAP_FIND(struct birth, &lane->births, event->block.id))) {
            not_before(&event->time_us, birth->time_us);
            MAP_REMOVE(&lane->births, birth);
        }
        break;
    case EVENT_PROCESS_END:
        not_before(&event->time_us, lane->latest_us);
        map_clear(&lane->births);
        break;
    default:
        not_before(&event->time_us, lane->boundary_us);
        lane->boundary_us = event->time_us;
    }
    not_before(&lane->latest_us, event->time_us);
}

static void time_the_answered(struct gpu_order *order)
{
    for (struct held_event *event; (event = order->first) && !event->mark;) {
        order->first = event->next;
        not_before(&event->time_us, order->taken_us);
        keep_causes_first(event);
        heap_push(&order->timed, event->time_us, event);
    }
}

static int by_serial_downwards(const void *left, const void *right)
{
    uint64_t a = (*(struct held_event *const *)left)->serial;
    uint64_t b = (*(struct held_event *const *)right)->serial;

    return compare_numbers(b, a);
}

/* Within one microsecond the host's order holds. */
static void make_earliest_due(struct gpu_order *order)
{
    struct heap *timed = &order->timed;

    order->taken_us = timed->entries.items[0].key;
    for (; timed->entries.count && timed->entries.items[0].key == order->taken_us; heap_pop(timed))
        ARRAY_PUSH(order->due, timed->entries.items[0].item);
    if (order->due.count > 1)
        qsort(order->due.items, order->due.count, sizeof(struct held_event *), by_serial_downwards);
}

bool gpu_order_take(struct gpu_order *order, uint64_t now_us, struct held_event *event)
{
    while (!order->due.count) {
        time_the_answered(order);

        struct held_event *waiting = order->first;
        bool pressed = order->held >= MAX_HELD_EVENTS || now_us == UINT64_MAX;
        uint64_t horizon_us = waiting ? waiting->time_us : pressed ? UINT64_MAX : now_us;
        if (order->timed.entries.count && order->timed.entries.items[0].key <= horizon_us) {
            make_earliest_due(order);
        } else if (waiting && pressed) {
            waiting->lane->given_up++;
            gpu_order_answer(waiting->lane, waiting->mark, 0);
        } else {
            return false;
        }
    }

    struct held_event *next = order->due.items[--order->due.count];
    *event = *next;
    free(next);
    order->held--;
    return true;
}

void gpu_order_clear(struct gpu_order *order)
{
    free(order->timed.entries.items);
    free(order->due.items);
}
