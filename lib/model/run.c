#include "model/run.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "model/model.h"

static int by_rank_and_pid(const void *left, const void *right)
{
    const struct gpu_user *a = left, *b = right;

    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return compare_numbers(a->pid, b->pid);
}

struct least_shared_gpu {
    uint64_t key; /* of a process */
    size_t users; /* how many processes use the least shared of its GPUs */
};

static uint64_t key_of(const struct run_gpu *gpu, const struct gpu_user *user)
{
    return hash_bytes(gpu->host, strlen(gpu->host)) + 2 * (uint64_t)user->pid;
}

void run_finish_gpus(struct run_model *run)
{
    struct map processes = {0};

    for (size_t i = 0; i < run->gpus.count; i++) {
        struct run_gpu *gpu = &run->gpus.items[i];

        if (gpu->users.count)
            qsort(gpu->users.items, gpu->users.count, sizeof(struct gpu_user), by_rank_and_pid);
        for (size_t j = 0; j < gpu->users.count; j++) {
            struct least_shared_gpu *least =
                MAP_INSERT(struct least_shared_gpu, &processes, key_of(gpu, &gpu->users.items[j]));
            if (!least->users || gpu->users.count < least->users)
                least->users = gpu->users.count;
        }
    }
    for (size_t i = 0; i < run->gpus.count; i++) {
        struct run_gpu *gpu = &run->gpus.items[i];

        for (size_t j = 0; j < gpu->users.count; j++) {
            struct gpu_user *user = &gpu->users.items[j];
            user->is_secondary =
                MAP_INSERT(struct least_shared_gpu, &processes, key_of(gpu, user))->users <
                gpu->users.count;
        }
    }
    map_clear(&processes);
}

void run_sort_ranks(struct run_model *run)
{
    uint32_t *ranks = run->ranks.items;
    size_t kept = 0;

    sort_u32(ranks, run->ranks.count);
    for (size_t i = 0; i < run->ranks.count; i++) {
        if (!kept || ranks[i] != ranks[kept - 1])
            ranks[kept++] = ranks[i];
    }
    run->ranks.count = kept;
}

struct run_gpu *run_gpu_named(struct run_model *run, const char *host, const char *uuid)
{
    /* Nodes are added one after another, so this node's GPUs are at the end of the list. */
    for (size_t i = run->gpus.count; i-- && strcmp(run->gpus.items[i].host, host) == 0;) {
        if (strcmp(run->gpus.items[i].uuid, uuid) == 0)
            return &run->gpus.items[i];
    }
    ARRAY_PUSH(run->gpus,
               (struct run_gpu){.uuid = uuid, .host = host, .capacity_bytes = UNKNOWN_BYTES});
    return &run->gpus.items[run->gpus.count - 1];
}

static int by_untraced_peak(const void *left, const void *right)
{
    const struct untraced_model *a = left, *b = right;
    int order = compare_numbers(b->process.peak_bytes, a->process.peak_bytes);

    if (!order)
        order = compare_numbers(a->trace, b->trace);
    return order ? order : compare_numbers(a->process.pid, b->process.pid);
}

void run_sort_untraced(struct run_model *run)
{
    if (run->untraced.count)
        qsort(run->untraced.items, run->untraced.count, sizeof(struct untraced_model),
              by_untraced_peak);
}

void run_model_clear(struct run_model *run)
{
    for (size_t i = 0; i < run->nodes.count; i++)
        free(run->nodes.items[i].peaks.items);
    for (size_t i = 0; i < run->gpus.count; i++)
        free(run->gpus.items[i].users.items);
    for (size_t i = 0; i < run->adopted.count; i++)
        names_clear(&run->adopted.items[i]);
    free(run->ranks.items);
    free(run->traces.items);
    free(run->nodes.items);
    free(run->gpus.items);
    free(run->untraced.items);
    free(run->adopted.items);
    *run = (struct run_model){0};
}
