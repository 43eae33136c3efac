/* Finds out how a traced process ended if it did not announce its end, as when it was killed. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/family/state.h"
#include "collect/liveness.h"
#include "collect/members.h"
#include "spool/receipt.h"
#include "spool/system.h"

/* A parent logs a status just after its wait() has returned, and can be preempted in between. */
#define LONGEST_WAIT_NS (50 * NS_PER_MS)

/* Without a wait status, a signal is taken as the cause of death only if the death follows within
 * this time. */
#define LONGEST_DYING_US 2000000

/* From <linux/pidfd.h> of Linux 6.15, which keeps a status after the process has been reaped. */
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    uint32_t wait_status;
};
#define PIDFD_GET_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
#define PIDFD_FACT_EXIT 8

/* A traced parent logs its child's status itself. So a pidfd, which costs a descriptor, is opened
 * only for other processes. */
void endings_begin(const struct collector *collector, const struct tracked *process,
                   struct family_member *member)
{
    member->pidfd = -1;
    if (!collector->recovering && has_job_pids(collector, process) && !process->dead_stamp &&
        !living_member(collector, process->ledger.ppid))
        member->pidfd = pid_watch_open(process->ledger.pid).pidfd;
}

void endings_forget(struct family_member *member)
{
    if (member->pidfd >= 0)
        close(member->pidfd);
}

/* 0 if it is unknown. */
static uint32_t group_of(const struct collector *collector, uint32_t pid)
{
    for (size_t i = collector->processes.count; i--;) {
        const struct tracked *process = collector->processes.items[i];

        if (process->ledger.pid == pid)
            return family_member_of(collector, process)->group;
    }
    return 0;
}

static bool reaches(const struct collector *collector, const struct family_event *event,
                    uint32_t pid, const struct family_member *member)
{
    uint32_t group = event->pid ? 0U - (uint32_t)event->pid : group_of(collector, event->actor);

    if (event->pid > 0)
        return (uint32_t)event->pid == pid;
    return event->pid == -1 ? event->actor != pid
                            : group && (group == pid || group == member->group);
}

static void take_events(const struct collector *collector, const struct family_events *events,
                        const struct tracked *process, struct family_member *member)
{
    uint32_t pid = process->ledger.pid;

    for (size_t i = 0; i < events->list.count && !member->reaped_stamp; i++) {
        const struct family_event *event = &events->list.items[i];

        if (event->stamp < process->spool.header->start_stamp)
            continue;
        if (event->kind == FAMILY_REAPED && (uint32_t)event->pid == pid) {
            member->has_status = true;
            member->wait_status = event->value;
            member->reaped_stamp = event->stamp;
        } else if (event->kind == FAMILY_SIGNAL && event->value < COUNT_OF(member->sent) &&
                   reaches(collector, event, pid, member)) {
            struct sent_signal *sent = &member->sent[event->value];

            /* A signal that the process sends to itself does not replace the earlier sender. Python
             * exits after a SIGINT by sending itself that signal. */
            if (!sent->sender || event->actor != pid)
                *sent = (struct sent_signal){event->actor, event->stamp};
        }
    }
}

/* /proc shows an exit status of 0 to a reader that is not permitted to see the real one. This
 * checks for that permission. */
static bool may_inspect(uint32_t pid)
{
    char path[48], target[48];

    snprintf(path, sizeof(path), "/proc/%u/ns/pid", pid);
    return readlink(path, target, sizeof(target)) > 0;
}

static void ask_kernel(const struct family *family, uint32_t pid, struct family_member *member)
{
    struct pidfd_facts facts = {.mask = PIDFD_FACT_EXIT};
    struct proc_stat stat;

    if (family->can_read_proc && proc_read_stat(pid, &stat) && stat.flags) {
        member->was_replaced = !(stat.flags & TASK_IS_EXITING);
        member->has_status = !member->was_replaced && (stat.wait_status || may_inspect(pid));
        member->wait_status = stat.wait_status;
    }
    if (!member->has_status && member->pidfd >= 0 &&
        ioctl(member->pidfd, PIDFD_GET_FACTS, &facts) == 0 && facts.mask & PIDFD_FACT_EXIT) {
        member->has_status = true;
        member->wait_status = facts.wait_status;
    }
}

static bool may_be_logged(const struct collector *collector, const struct tracked *process)
{
    return living_member(collector, process->ledger.ppid) ||
           (process->ledger.pid == collector->shared->first_pid && getenv(RECEIPT_VARIABLE));
}

static void find_status(const struct collector *collector, const struct tracked *process,
                        struct family_member *member, uint64_t deadline_ns)
{
    struct family_events events = {0};

    for (;;) {
        if (!member->has_status && !collector->recovering)
            ask_kernel(collector->family, process->ledger.pid, member);
        log_peek(&collector->family->log, &events);
        take_events(collector, &events, process, member);
        if (member->has_status || member->was_replaced || collector->recovering ||
            !may_be_logged(collector, process) || system_ns() >= deadline_ns)
            break;
        sys_sleep(NS_PER_MS);
    }
    free(events.list.items);
}

static uint32_t latest_signal(const struct collector *collector, const struct tracked *process,
                              const struct family_member *member)
{
    static const uint32_t surest_first[] = {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    uint64_t end_us = timeline_us(&collector->timeline, estimate_ending(collector, process));

    for (size_t i = 0; i < COUNT_OF(surest_first); i++) {
        const struct sent_signal *sent = &member->sent[surest_first[i]];

        if (sent->sender &&
            (surest_first[i] == SIGKILL ||
             excess_of(end_us, timeline_us(&collector->timeline, sent->stamp)) < LONGEST_DYING_US))
            return surest_first[i];
    }
    return 0;
}

static void examine_death(struct collector *collector, const struct tracked *process,
                          struct family_member *member, uint64_t deadline_ns)
{
    uint32_t pid = process->ledger.pid;

    member->is_examined = true;
    if (joined_with(collector->family, pid)->start_stamp > process->spool.header->start_stamp) {
        member->was_replaced = true;
        return;
    }
    find_status(collector, process, member, deadline_ns);
    if (member->was_replaced)
        descendant_add(collector, pid, process->ledger.ppid);
    else if (!member->has_status)
        member->signal = latest_signal(collector, process, member);
    else if (WIFSIGNALED(member->wait_status))
        member->signal = WTERMSIG(member->wait_status);
    if (member->signal < COUNT_OF(member->sent))
        member->sender = member->signal ? member->sent[member->signal].sender : 0;
}

void endings_examine(struct collector *collector)
{
    uint64_t deadline_ns = system_ns() + LONGEST_WAIT_NS;

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];
        struct family_member *member = family_member_of(collector, process);

        if (!member || member->is_examined || !has_job_pids(collector, process))
            continue;

        pid_t group =
            collector->recovering || process->dead_stamp ? 0 : getpgid((pid_t)process->ledger.pid);
        if (group > 0)
            member->group = (uint32_t)group;
        take_events(collector, &collector->family->events, process, member);
        if (process->dead_stamp && member_ending(process) == ENDING_NONE)
            examine_death(collector, process, member, deadline_ns);
    }
}
