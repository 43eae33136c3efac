#include "collect/merge.h"

#include "collect/members.h"
#include "collect/translate.h"

/* This many stamps are at least a second. */
#define FAR_AHEAD (UINT64_C(1) << 32)

/* A stamp far in the future would block its thread buffer forever. It comes from a counter that was
 * reset by a suspend, or from a damaged spool, so its event is merged at once. */
static uint64_t due_stamp(const struct collector *collector, struct record_run run,
                          uint64_t horizon)
{
    uint64_t stamp = spool_stamp_of(run.at[0]);

    if (horizon == END_OF_TIME)
        return stamp < horizon ? stamp : 0;
    if (stamp > horizon + FAR_AHEAD && stamp > spool_stamp(&collector->shared->clock) + FAR_AHEAD)
        return horizon - 1;
    return stamp;
}

static void queue_end(struct collector *collector, struct tracked *process, uint64_t horizon)
{
    if (!process->dead_stamp || process->unread_thread_buffers)
        return;
    uint64_t stamp = estimate_ending(collector, process);
    heap_push(&collector->by_stamp, stamp < horizon ? stamp : horizon, &process->end);
}

static void queue_thread_buffers(struct collector *collector, struct tracked *process,
                                 uint64_t horizon)
{
    tracked_cover_thread_buffers(process, spool_thread_buffer_count(&process->spool));
    process->unread_thread_buffers = 0;
    for (size_t i = 0; i < process->thread_buffers.count; i++) {
        struct tracked_thread *thread = &process->thread_buffers.items[i];
        struct record_run run = spool_read(&process->spool, thread->index, &thread->position);

        if (run.at) {
            process->unread_thread_buffers++;
            heap_push(&collector->by_stamp, due_stamp(collector, run, horizon), thread);
        }
    }
    /* Moving to the next chunk is a change that must be in the journal before the finished chunk is
     * returned. */
    process->changed |= process->spool.finished_chunks.count > 0;
    queue_end(collector, process, horizon);
}

static void advance_thread_buffer(struct collector *collector, struct tracked_thread *thread,
                                  uint64_t horizon)
{
    struct tracked *process = thread->process;
    struct record_run run = spool_read_on(&process->spool, thread->index, &thread->position);
    uint64_t others = heap_second_key(&collector->by_stamp);

    if (run.at) {
        translate_run(collector, thread, run, others < horizon ? others : horizon - 1);
        run = spool_read_on(&process->spool, thread->index, &thread->position);
    }
    if (run.at) {
        heap_rekey(&collector->by_stamp, due_stamp(collector, run, horizon));
    } else {
        heap_pop(&collector->by_stamp);
        process->unread_thread_buffers--;
        queue_end(collector, process, horizon);
    }
}

size_t merge_up_to(struct collector *collector, uint64_t horizon)
{
    struct heap *queue = &collector->by_stamp;
    size_t runs = 0;

    queue->entries.count = 0;
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (!collector->processes.items[i]->ended)
            queue_thread_buffers(collector, collector->processes.items[i], horizon);
    }
    for (; queue->entries.count && !collector->error; runs++) {
        struct heap_entry least = queue->entries.items[0];
        struct tracked_thread *thread = least.item;

        if (thread == &thread->process->end) {
            heap_pop(queue);
            if (least.key != END_OF_TIME)
                collector_move_to(collector, least.key);
            end_member(collector, thread->process);
        } else if (least.key < horizon) {
            advance_thread_buffer(collector, thread, horizon);
        } else {
            heap_pop(queue); /* it waits for the next poll */
        }
        collector_end_frame_if_full(collector);
    }
    return runs;
}
