#include "trace/late_ranks.h"

#include "trace/feed.h"
#include "trace/state.h"

static int64_t value_of(const struct rank_claim *claim, enum rank_variable variable)
{
    return (int64_t)claim->variables.values_plus_1[variable] - 1;
}

static bool has_set(const struct rank_claim *claim, enum rank_variable variable)
{
    return claim->variables.set_by_itself >> variable & 1;
}

/* The node's local ranks, as far as the processes' own variables show them. */
struct local_ranks {
    int64_t size;
    bool has_zero;
};

static struct local_ranks local_ranks_of(const struct job_family *family)
{
    struct local_ranks node = {0};

    for (size_t i = 0; i < family->claims.count; i++) {
        const struct rank_claim *claim = &family->claims.items[i];
        int64_t local = value_of(claim, VARIABLE_LOCAL_RANK);

        if (claim->variables.hands_out_ranks)
            continue;
        node.has_zero |= local == 0;
        if (local >= node.size)
            node.size = local + 1;
    }
    return node;
}

static int64_t rank_of(const struct rank_claim *claim, struct local_ranks node)
{
    int64_t local = value_of(claim, VARIABLE_LOCAL_RANK);
    int64_t node_rank = value_of(claim, VARIABLE_NODE_RANK);

    if (claim->variables.hands_out_ranks)
        return NO_RANK;
    if (has_set(claim, VARIABLE_RANK))
        return value_of(claim, VARIABLE_RANK);
    /* Lightning takes a missing LOCAL_RANK for 0, in the process that starts the others. */
    if (local < 0 && has_set(claim, VARIABLE_WORLD_SIZE) && node.size && !node.has_zero)
        local = 0;
    if (local < 0)
        return NO_RANK;

    int64_t rank = (node_rank > 0 ? node_rank * node.size : 0) + local;
    return rank < INT32_MAX ? rank : NO_RANK;
}

/* A program that trains alone often sets RANK or LOCAL_RANK too. */
static bool is_one_of_several_nodes(const struct rank_claim *claim)
{
    return claim->first_rank == NO_RANK && value_of(claim, VARIABLE_WORLD_SIZE) > 1 &&
           (has_set(claim, VARIABLE_RANK) || value_of(claim, VARIABLE_NODE_RANK) >= 0);
}

static void put_under(struct map *map, uint32_t id, struct late_rank late)
{
    late.key = (uint64_t)id + 1;
    *MAP_INSERT(struct late_rank, map, late.key) = late;
}

static struct late_ranks late_ranks_of(const struct job_family *family)
{
    struct late_ranks ranks = {0};
    struct local_ranks node = local_ranks_of(family);
    int64_t first = NO_RANK;
    bool are_several = false;

    for (size_t i = 0; i < family->claims.count; i++) {
        const struct rank_claim *claim = &family->claims.items[i];
        int64_t rank = rank_of(claim, node), size = value_of(claim, VARIABLE_WORLD_SIZE);

        if (rank == NO_RANK)
            continue;
        if (first == NO_RANK)
            first = rank;
        are_several |= rank != first || is_one_of_several_nodes(claim);

        struct late_rank late = {0, rank, claim->first_rank, size > rank ? (uint32_t)size : 0};
        put_under(&ranks.by_number, claim->number, late);
        /* Once the oldest events are overwritten, a worker that has ended is read before its
         * parent. So the parent's pid must be known in advance. */
        put_under(&ranks.by_pid, claim->pid, late);
    }
    if (!are_several)
        late_ranks_clear(&ranks);
    return ranks;
}

/* Returns false if the frame has no job record. */
static bool read_job_record(const struct frame_index *index, size_t frame, struct job *job)
{
    struct feed feed = feed_open(index);
    struct losses ignored = {0};
    struct payload payload;

    feed.next_frame = frame;

    bool has_record = feed_take(&feed, &ignored, &payload) && cursor_has_more(&payload.job_record);
    if (has_record)
        get_job_record(&payload.job_record, job);
    feed_close(&feed);
    return has_record;
}

struct late_ranks late_ranks_read(const struct frame_index *index)
{
    struct job job = {0};

    for (size_t frame = index->frames.count; frame-- && !read_job_record(index, frame, &job);)
        continue;

    struct late_ranks ranks = late_ranks_of(&job.family);
    job_clear(&job);
    return ranks;
}

/* A process inherits the rank of the program that it replaced by exec, or else of its parent. It
 * does not if it began with a different RANK than they did. */
static const struct late_rank *inherited_by(const struct late_ranks *ranks,
                                            const struct process *process)
{
    const struct late_rank *ancestor =
        MAP_FIND(struct late_rank, &ranks->by_pid, (uint64_t)process->pid + 1);

    if (!ancestor)
        ancestor = MAP_FIND(struct late_rank, &ranks->by_pid, (uint64_t)process->ppid + 1);
    return ancestor && (process->rank == NO_RANK || process->rank == ancestor->first_rank)
               ? ancestor
               : NULL;
}

void late_ranks_apply(struct late_ranks *ranks, struct process *process)
{
    const struct late_rank *found =
        MAP_FIND(struct late_rank, &ranks->by_number, (uint64_t)process->number + 1);

    if (!found)
        found = inherited_by(ranks, process);
    if (!found)
        return;

    struct late_rank late = *found;
    late.first_rank = process->rank;
    process->rank = late.rank;
    process->assignment.launcher = LAUNCHER_TORCH;
    process->assignment.world_size = late.world_size;
    put_under(&ranks->by_pid, process->pid, late);
}

void late_ranks_clear(struct late_ranks *ranks)
{
    map_clear(&ranks->by_number);
    map_clear(&ranks->by_pid);
    *ranks = (struct late_ranks){0};
}
