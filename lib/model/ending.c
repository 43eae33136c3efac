#include "model/ending.h"

#include <signal.h>

#include "model/resident.h"

struct process_by_pid {
    uint64_t pid_plus_1;
    const struct process_model *process;
};

void classify_endings(struct model *model)
{
    struct process_model *processes = model->processes.items;
    const struct process_model *root = NULL;
    struct map pids = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        if (!root || (root->status.end == END_EXEC && processes[i].pid == root->pid))
            root = &processes[i];
        MAP_INSERT(struct process_by_pid, &pids, (uint64_t)processes[i].pid + 1)->process =
            &processes[i];
    }
    for (size_t i = 0; root && i < model->processes.count; i++) {
        const struct process_status *status = &processes[i].status;
        const struct process_by_pid *sender =
            MAP_FIND(struct process_by_pid, &pids, (uint64_t)status->sender + 1);
        struct membership *member = &processes[i].member;

        member->job_succeeded = root->status.end == END_EXIT && !root->status.exit_code;
        member->is_root = &processes[i] == root;
        if (status->sender && status->sender != processes[i].pid)
            member->sender = sender ? program_of(sender->process) : "";
    }
    map_clear(&pids);
}

bool was_killed_unexpectedly(const struct process_model *process)
{
    const struct process_status *status = &process->status;
    const struct membership *member = &process->member;

    if (status->end != END_KILLED)
        return false;
    if (member->is_root || (process->resident && process->resident->oom_killed))
        return true;
    /* SIGPIPE is how the first command of a pipeline learns that it is done. */
    if (member->sender || status->signal == SIGPIPE)
        return false;
    return status->signal || !member->job_succeeded;
}

bool is_crash(const struct process_status *status)
{
    static const uint32_t faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (status->signal == faults[i])
            return true;
    }
    return false;
}

bool may_be_oom_killed(const struct model *model, const struct process_model *process)
{
    const struct process_status *status = &process->status;

    return was_killed_unexpectedly(process) && !status->sender &&
           (!status->signal || status->signal == SIGKILL) && model->resident &&
           (!is_known(model->resident->oom_kills) ||
            model->run.traces.items[process->member.trace].lost_collector);
}
