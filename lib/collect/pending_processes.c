#include "collect/pending_processes.h"

#include <stdlib.h>

#include "collect/members.h"

#define UNLISTED_CHILDREN_NS NS_PER_SECOND
#define CHILDREN_OF_KILLED_NS (100 * NS_PER_MS)

static void expect_unknown(struct pending_processes *pending_processes, uint64_t wait_ns)
{
    uint64_t until = system_ns() + wait_ns;

    if (until > pending_processes->unknown_until_ns)
        pending_processes->unknown_until_ns = until;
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

static void expect(struct pending_processes *pending_processes, const struct collector *collector,
                   uint32_t pid)
{
    if (pid && pid <= INT32_MAX && !has_living_member(collector, pid))
        ARRAY_PUSH(pending_processes->list, pid_watch_open(pid));
}

void pending_processes_note(struct pending_processes *pending_processes,
                            const struct collector *collector, struct tracked *process)
{
    const struct spool_process *header = process->spool.header;
    enum spool_ending ending = member_ending(process);
    bool same_pids = header->pid_namespace == collector->shared->pid_namespace;

    process->pending_processes_noted = true;
    if (ending == ENDING_NONE) {
        expect_unknown(pending_processes, CHILDREN_OF_KILLED_NS);
        return;
    }
    if (header->has_unlisted_children ||
        (!same_pids && (ending == ENDING_EXEC || header->child_count)))
        expect_unknown(pending_processes, UNLISTED_CHILDREN_NS);
    if (!same_pids)
        return;
    if (ending == ENDING_EXEC)
        expect(pending_processes, collector, process->ledger.pid);
    for (uint32_t i = 0; i < header->child_count && i < SPOOL_MAX_CHILDREN; i++)
        expect(pending_processes, collector, header->children[i]);
}

static void drop(struct pending_processes *pending_processes, size_t index)
{
    pid_watch_close(pending_processes->list.items[index]);
    pending_processes->list.items[index] =
        pending_processes->list.items[--pending_processes->list.count];
}

void pending_processes_forget(struct pending_processes *pending_processes, uint32_t pid)
{
    for (size_t i = pending_processes->list.count; i--;) {
        if (pending_processes->list.items[i].pid == pid)
            drop(pending_processes, i);
    }
}

bool pending_processes_remain(struct pending_processes *pending_processes)
{
    for (size_t i = pending_processes->list.count; i--;) {
        if (pid_watch_has_ended(pending_processes->list.items[i]))
            drop(pending_processes, i);
    }
    return pending_processes->list.count || system_ns() < pending_processes->unknown_until_ns;
}

void pending_processes_clear(struct pending_processes *pending_processes)
{
    while (pending_processes->list.count)
        drop(pending_processes, 0);
    free(pending_processes->list.items);
}
