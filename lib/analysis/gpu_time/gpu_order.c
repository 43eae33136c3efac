#include "analysis/gpu_time/gpu_order.h"

#include <stdlib.h>

#include "base/sorting.h"

struct open_mark {
    uint64_t mark;
    struct held_event *event;
};

struct late_block {
    uint64_t block, time_us;
};

static void not_before(uint64_t *time_us, uint64_t earliest_us)
{
    if (*time_us < earliest_us)
        *time_us = earliest_us;
}

void gpu_order_answer(struct gpu_order_process *process, uint64_t mark, uint64_t gpu_us)
{
    struct open_mark *open = MAP_FIND(struct open_mark, &process->marks, mark);

    if (!open)
        return;
    not_before(&open->event->time_us, gpu_us);
    open->event->mark = 0;
    MAP_REMOVE(&process->marks, open);
}

void gpu_order_stop_waiting(struct gpu_order_process *process)
{
    MAP_FOR_EACH(struct open_mark, open, &process->marks)
        open->event->mark = 0;
    map_clear(&process->marks);
}

void gpu_order_add(struct gpu_order *order, struct held_event event)
{
    struct held_event *held = must_calloc(1, sizeof(*held));

    *held = event;
    held->serial = order->serial++;
    held->next = NULL;
    if (event.mark) {
        gpu_order_answer(event.process, event.mark, 0); /* in case the mark was used before */
        MAP_INSERT(struct open_mark, &event.process->marks, event.mark)->event = held;
    }
    *(order->first ? &order->last->next : &order->first) = held;
    order->last = held;
    order->held++;
}

/* CUDA streams run independently, and some marks go unanswered, so the GPU's times may be out of
 * order. This delays an event where needed, so that no block is freed before it is allocated and
 * the steps keep their order. */
static void enforce_causal_order(struct held_event *event)
{
    struct gpu_order_process *process = event->process;
    struct late_block *late;

    switch (event->kind) {
    case EVENT_ALLOC:
        if (event->time_us > event->block.born_us)
            MAP_INSERT(struct late_block, &process->late_blocks, event->block.id)->time_us =
                event->time_us;
        break;
    case EVENT_FREE:
        if ((late = MAP_FIND(struct late_block, &process->late_blocks, event->block.id))) {
            not_before(&event->time_us, late->time_us);
            MAP_REMOVE(&process->late_blocks, late);
        }
        break;
    case EVENT_PROCESS_END:
        not_before(&event->time_us, process->latest_us);
        map_clear(&process->late_blocks);
        break;
    default:
        not_before(&event->time_us, process->boundary_us);
        process->boundary_us = event->time_us;
    }
    not_before(&process->latest_us, event->time_us);
}

static void move_answered_to_heap(struct gpu_order *order)
{
    for (struct held_event *event; (event = order->first) && !event->mark;) {
        order->first = event->next;
        not_before(&event->time_us, order->taken_us);
        enforce_causal_order(event);
        heap_push(&order->timed, event->time_us, event);
    }
}

static int by_serial_descending(const void *left, const void *right)
{
    uint64_t a = (*(struct held_event *const *)left)->serial;
    uint64_t b = (*(struct held_event *const *)right)->serial;

    return compare_numbers(b, a);
}

/* Events of the same microsecond keep the host's order. */
static void make_earliest_due(struct gpu_order *order)
{
    struct heap *timed = &order->timed;

    order->taken_us = timed->entries.items[0].key;
    for (; timed->entries.count && timed->entries.items[0].key == order->taken_us; heap_pop(timed))
        ARRAY_PUSH(order->due, timed->entries.items[0].item);
    if (order->due.count > 1)
        qsort(order->due.items, order->due.count, sizeof(struct held_event *),
              by_serial_descending);
}

bool gpu_order_take(struct gpu_order *order, uint64_t now_us, struct held_event *event)
{
    while (!order->due.count) {
        move_answered_to_heap(order);

        struct held_event *waiting = order->first;
        bool must_release = order->held >= MAX_HELD_EVENTS || now_us == UINT64_MAX;
        uint64_t horizon_us = waiting ? waiting->time_us : must_release ? UINT64_MAX : now_us;
        if (order->timed.entries.count && order->timed.entries.items[0].key <= horizon_us) {
            make_earliest_due(order);
        } else if (waiting && must_release) {
            waiting->process->given_up++;
            gpu_order_answer(waiting->process, waiting->mark, 0);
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
