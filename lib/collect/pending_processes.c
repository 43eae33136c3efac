#include "collect/pending_processes.h"

#include <stdlib.h>

#include "collect/members.h"

#define UNLISTED_CHILDREN_NS NS_PER_SECOND
#define CHILDREN_OF_KILLED_NS (100 * NS_PER_MS)

static void expect_unknown(struct pending_processes *pending, uint64_t wait_ns)
{
    uint64_t until = system_ns() + wait_ns;

    if (until > pending->unknown_until_ns)
        pending->unknown_until_ns = until;
}

static bool has_living_member(const struct collector *collector, uint32_t pid)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];
        if (process->ledger.pid == pid && !process->dead_stamp)
            return true;
    }
    return false;
}

static void expect(struct pending_processes *pending, const struct collector *collector,
                   uint32_t pid)
{
    if (pid && pid <= INT32_MAX && !has_living_member(collector, pid))
        ARRAY_PUSH(pending->list, pid_watch_open(pid));
}

void pending_processes_note(struct pending_processes *pending, const struct collector *collector,
                            struct tracked *process)
{
    const struct spool_process *header = process->spool.header;
    enum spool_ending ending = member_ending(process);
    bool same_pids = header->pid_namespace == collector->shared->pid_namespace;

    process->pending_noted = true;
    if (ending == ENDING_NONE) {
        expect_unknown(pending, CHILDREN_OF_KILLED_NS);
        return;
    }
    if (header->has_unlisted_children ||
        (!same_pids && (ending == ENDING_EXEC || header->child_count)))
        expect_unknown(pending, UNLISTED_CHILDREN_NS);
    if (!same_pids)
        return;
    if (ending == ENDING_EXEC)
        expect(pending, collector, process->ledger.pid);
    for (uint32_t i = 0; i < header->child_count && i < SPOOL_MAX_CHILDREN; i++)
        expect(pending, collector, header->children[i]);
}

static void drop(struct pending_processes *pending, size_t index)
{
    pid_watch_close(pending->list.items[index]);
    pending->list.items[index] = pending->list.items[--pending->list.count];
}

void pending_processes_forget(struct pending_processes *pending, uint32_t pid)
{
    for (size_t i = pending->list.count; i--;) {
        if (pending->list.items[i].pid == pid)
            drop(pending, i);
    }
}

bool pending_processes_remain(struct pending_processes *pending)
{
    for (size_t i = pending->list.count; i--;) {
        if (pid_watch_has_ended(pending->list.items[i]))
            drop(pending, i);
    }
    return pending->list.count || system_ns() < pending->unknown_until_ns;
}

void pending_processes_clear(struct pending_processes *pending)
{
    while (pending->list.count)
        drop(pending, 0);
    free(pending->list.items);
}
