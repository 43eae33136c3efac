#include "collect/heirs.h"

#include <stdlib.h>

#include "collect/members.h"

#define UNLISTED_CHILDREN_NS NS_PER_SECOND
#define CHILDREN_OF_KILLED_NS (100 * NS_PER_MS)

static void expect_unknown(struct heirs *heirs, uint64_t wait_ns)
{
    uint64_t until = system_ns() + wait_ns;

    if (until > heirs->unknown_until_ns)
        heirs->unknown_until_ns = until;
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

static void expect(struct heirs *heirs, const struct collector *collector, uint32_t pid)
{
    if (pid && pid <= INT32_MAX && !has_living_member(collector, pid))
        ARRAY_PUSH(heirs->list, pid_watch_open(pid));
}

void heirs_note(struct heirs *heirs, const struct collector *collector, struct tracked *process)
{
    const struct spool_process *header = process->spool.header;
    enum spool_ending ending = member_ending(process);
    bool same_pids = header->pid_namespace == collector->shared->pid_namespace;

    process->heirs_noted = true;
    if (ending == ENDING_NONE) {
        expect_unknown(heirs, CHILDREN_OF_KILLED_NS);
        return;
    }
    if (header->has_unlisted_children ||
        (!same_pids && (ending == ENDING_EXEC || header->child_count)))
        expect_unknown(heirs, UNLISTED_CHILDREN_NS);
    if (!same_pids)
        return;
    if (ending == ENDING_EXEC)
        expect(heirs, collector, process->ledger.pid);
    for (uint32_t i = 0; i < header->child_count && i < SPOOL_MAX_CHILDREN; i++)
        expect(heirs, collector, header->children[i]);
}

static void drop(struct heirs *heirs, size_t index)
{
    pid_watch_close(heirs->list.items[index]);
    heirs->list.items[index] = heirs->list.items[--heirs->list.count];
}

void heirs_forget(struct heirs *heirs, uint32_t pid)
{
    for (size_t i = heirs->list.count; i--;) {
        if (heirs->list.items[i].pid == pid)
            drop(heirs, i);
    }
}

bool heirs_remain(struct heirs *heirs)
{
    for (size_t i = heirs->list.count; i--;) {
        if (pid_watch_has_ended(heirs->list.items[i]))
            drop(heirs, i);
    }
    return heirs->list.count || system_ns() < heirs->unknown_until_ns;
}

void heirs_clear(struct heirs *heirs)
{
    while (heirs->list.count)
        drop(heirs, 0);
    free(heirs->list.items);
}
