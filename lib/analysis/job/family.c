#include "analysis/job/family.h"

#include <stdlib.h>

#include "model/ending.h"
#include "query/importance.h"

struct holder_of_pid {
    uint64_t pid_plus_1;
    struct process_model *process;
};

static struct process_model *latest_with(const struct map *pids, uint32_t pid)
{
    const struct holder_of_pid *holder = MAP_FIND(struct holder_of_pid, pids, (uint64_t)pid + 1);

    return holder ? holder->process : NULL;
}

static bool runs_same_command(const struct process_model *a, const struct process_model *b)
{
    return a->command.count == b->command.count &&
           (!a->command.count ||
            memcmp(a->command.items, b->command.items, a->command.count * sizeof(char *)) == 0);
}

static bool is_spawned_worker(const struct process_model *process)
{
    size_t count = process->command.count;

    return count && strcmp(process->command.items[count - 1], "--multiprocessing-fork") == 0;
}

/* Returns its parent, or NULL. */
static struct process_model *place_in_tree(struct process_model *process, const struct map *pids)
{
    struct membership *member = &process->member;
    struct process_model *parent = latest_with(pids, process->pid);
    bool follows_exec = parent && parent->status.end == END_EXEC;

    if (!follows_exec)
        parent = latest_with(pids, process->ppid);
    if (!parent)
        return NULL;
    member->parent = parent->number;
    member->depth = parent->member.depth + !follows_exec;
    member->is_worker =
        process->status.end != END_EXEC &&
        (process->rank == NO_RANK || process->rank == parent->rank) &&
        (is_spawned_worker(process) || (!follows_exec && runs_same_command(process, parent)));
    return parent;
}

/* A program that copies its rank into RANK for its children is no launcher. */
static bool starts_rank(const struct process_model *parent, const struct process_model *child)
{
    if (child->rank == NO_RANK || child->rank == parent->rank ||
        steps_weight(parent) == STEPS_ARE_SURE)
        return false;
    return parent->rank == NO_RANK || child->member.launcher != parent->member.launcher;
}

/* A program that trains alone often sets RANK=0 itself, and its helpers inherit that. */
static bool has_several_ranks(const struct model *model)
{
    for (size_t i = 0; i < model->processes.count; i++) {
        if (model->processes.items[i].rank > 0)
            return true;
    }
    return model->run.world_size > 1;
}

static void build_tree(struct model *model)
{
    struct process_model *processes = model->processes.items;
    struct process_model **parents = must_calloc(model->processes.count, sizeof(void *));
    struct map pids = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        parents[i] = place_in_tree(&processes[i], &pids);
        MAP_INSERT(struct holder_of_pid, &pids, (uint64_t)processes[i].pid + 1)->process =
            &processes[i];
    }
    for (size_t i = has_several_ranks(model) ? model->processes.count : 0; i--;) {
        if (parents[i] &&
            (processes[i].member.is_launcher || starts_rank(parents[i], &processes[i])))
            parents[i]->member.is_launcher = true;
    }
    map_clear(&pids);
    free(parents);
}

static void list_ranks(struct model *model)
{
    struct process_model *processes = model->processes.items;
    struct run_model *run = &model->run;

    for (size_t i = 0; i < model->processes.count; i++)
        run->is_nested |= processes[i].member.is_launcher && processes[i].rank != NO_RANK;
    for (size_t i = 0; i < model->processes.count; i++) {
        struct membership *member = &processes[i].member;

        member->has_outer_rank = run->is_nested && member->launcher > run->launcher;
        if (processes[i].rank != NO_RANK && !member->has_outer_rank)
            ARRAY_PUSH(run->ranks, (uint32_t)processes[i].rank);
    }
    run_settle_ranks(run);
}

static int64_t rank_behind(const struct model *model, const struct job_family *family,
                           const struct untraced_process *untraced)
{
    for (size_t generation = 0; untraced && generation < MAX_UNTRACED; generation++) {
        uint32_t pid = untraced->pid, ppid = untraced->ppid;

        for (size_t i = model->processes.count; i--;) {
            if (model->processes.items[i].pid == pid || model->processes.items[i].pid == ppid)
                return model->processes.items[i].rank;
        }
        untraced = untraced_with(family, ppid);
    }
    return NO_RANK;
}

static void list_untraced(struct model *model, const struct job_family *family)
{
    for (size_t i = 0; i < family->untraced.count; i++) {
        const struct untraced_process *process = &family->untraced.items[i];

        ARRAY_PUSH(model->run.untraced, (struct untraced_model){
                                            .process = *process,
                                            .rank = rank_behind(model, family, process),
                                        });
    }
    model->run.untraced_count = family->untraced_count;
    run_settle_untraced(&model->run);
}

void settle_family(struct model *model, const struct job_family *family)
{
    settle_endings(model);
    list_untraced(model, family);
    build_tree(model);
    list_ranks(model);
}
