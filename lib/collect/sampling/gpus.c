#include "collect/sampling/gpus.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/amounts.h"
#include "collect/members.h"
#include "collect/sampling/background_task.h"
#include "collect/sampling/nvml.h"

#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
#define PAUSE_PER_QUERY_TIME 100

struct gpu_query {
    ARRAY(struct gpu_reading) gpus;
    bool has_nvml;
};

/* One process on one GPU. */
struct use {
    const struct tracked *process;
    const struct space *space;
    struct resident_gpu *figures;
    struct gpu_watch *watch;
};

struct uses {
    ARRAY(struct use) list;
};

static void run_query(void *data)
{
    struct gpu_query *query = data;

    for (size_t i = 0; i < query->gpus.count; i++)
        query->has_nvml = nvml_read_gpu(&query->gpus.items[i]);
}

static void free_query(void *data)
{
    struct gpu_query *query = data;

    for (size_t i = 0; i < query->gpus.count; i++)
        free(query->gpus.items[i].users.items);
    free(query->gpus.items);
    free(query);
}

/* Lists the uses of one GPU, or of all GPUs if `uuid` is NULL. */
static struct uses uses_of(struct collector *collector, const char *uuid)
{
    struct uses uses = {0};

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        struct resident *resident = &process->ledger.resident;

        for (size_t j = 0; j < resident->gpu_count && member_is_live(process); j++) {
            const struct space *space = &process->ledger.spaces.items[resident->gpus[j].space];

            if (!uuid || strcmp(space->gpu, uuid) == 0)
                ARRAY_PUSH(uses.list, (struct use){process, space, &resident->gpus[j],
                                                   &process->sampled.gpus[j]});
        }
    }
    return uses;
}

/* 0 unless exactly one entry has the process's pid. */
static uint64_t listed_bytes(const struct gpu_reading *gpu, const struct tracked *process)
{
    uint64_t bytes = 0, entries = 0;

    for (size_t i = 0; i < gpu->users.count; i++) {
        if (gpu->users.items[i].pid == process->ledger.pid) {
            bytes = gpu->users.items[i].bytes;
            entries++;
        }
    }
    return entries == 1 && process->sampled.has_our_pids ? bytes : 0;
}

static bool stood_still(const struct use *use)
{
    return use->watch->events == space_events(use->space);
}

/* In a container, NVML may list the host's pids, and one of those can equal one of ours by chance.
 * This detects that case when the job's other processes on the GPU are missing from the list.
 * take_bytes() detects it when the size does not fit. */
static bool has_our_pids(const struct gpu_reading *gpu, const struct uses *uses)
{
    for (size_t i = 0; i < uses->list.count; i++) {
        const struct use *use = &uses->list.items[i];

        if (use->watch->live && use->space->live.bytes && use->process->sampled.has_our_pids &&
            !listed_bytes(gpu, use->process))
            return false;
    }
    return true;
}

static void take_bytes(const struct use *use, uint64_t bytes)
{
    struct resident_gpu *figures = use->figures;
    uint64_t blocks = use->space->live.bytes;

    if (bytes && stood_still(use) && bytes < blocks / 2) {
        use->watch->is_foreign = true;
        figures->peak = figures->steady = figures->steady_blocks = 0;
    }
    if (use->watch->is_foreign || bytes < least_of(blocks, use->watch->live) / 2)
        bytes = 0;
    raise_to(&figures->peak, bytes);
    /* A CUDA call that is under way shows in NVML before it shows in the ledger. So a figure counts
     * as steady only if two readings in a row agree. */
    if (stood_still(use) && bytes == use->watch->still_bytes && bytes && bytes >= figures->steady) {
        if (use->space->gauges_known >> GAUGE_RESERVED & 1)
            raise_to(&blocks, use->space->gauges[GAUGE_RESERVED]);
        figures->steady = bytes;
        figures->steady_blocks = least_of(blocks, bytes);
    }
    use->watch->still_bytes = stood_still(use) ? bytes : 0;
}

static void take_reading(struct collector *collector, const struct gpu_reading *gpu)
{
    struct uses uses = uses_of(collector, gpu->uuid);
    bool trusted = has_our_pids(gpu, &uses);

    for (size_t i = 0; i < uses.list.count; i++) {
        const struct use *use = &uses.list.items[i];

        raise_to(&use->figures->gpu_peak, gpu->used_bytes);
        take_bytes(use, trusted ? listed_bytes(gpu, use->process) : 0);
    }
    free(uses.list.items);
}

static void add_new_gpus(struct process *ledger)
{
    struct resident *resident = &ledger->resident;

    for (size_t space = 0; space < ledger->spaces.count; space++) {
        size_t at = 0;

        if (!ledger->spaces.items[space].gpu)
            continue;
        while (at < resident->gpu_count && resident->gpus[at].space != space)
            at++;
        if (at == resident->gpu_count && at < MAX_SAMPLED_DEVICES)
            resident->gpus[resident->gpu_count++] = (struct resident_gpu){.space = space};
    }
}

static void ask_about(struct gpus *gpus, struct spool_job *job, const char *uuid)
{
    struct gpu_reading gpu = {0};

    if (!gpus->task) {
        gpus->query = must_calloc(1, sizeof(*gpus->query));
        gpus->task = background_task_new(run_query, free_query, gpus->query, job);
    }
    for (size_t i = 0; i < gpus->query->gpus.count; i++) {
        if (strcmp(gpus->query->gpus.items[i].uuid, uuid) == 0)
            return;
    }
    snprintf(gpu.uuid, sizeof(gpu.uuid), "%s", uuid);
    ARRAY_PUSH(gpus->query->gpus, gpu);
}

static void start_query(struct gpus *gpus, struct collector *collector)
{
    for (size_t i = 0; i < collector->processes.count; i++)
        add_new_gpus(&collector->processes.items[i]->ledger);

    struct uses uses = uses_of(collector, NULL);
    for (size_t i = 0; i < uses.list.count; i++) {
        const struct use *use = &uses.list.items[i];

        if (!stood_still(use))
            use->watch->still_bytes = 0;
        use->watch->events = space_events(use->space);
        use->watch->live = use->space->live.bytes;
        ask_about(gpus, collector->shared, use->space->gpu);
    }
    gpus->is_running = uses.list.count > 0;
    if (gpus->is_running)
        background_task_start(gpus->task);
    free(uses.list.items);
}

void gpus_check(struct gpus *gpus)
{
    if (gpus->is_running && background_task_is_done(gpus->task, &gpus->cost_ns))
        gpus->is_done = true;
}

void gpus_advance(struct gpus *gpus, struct collector *collector, uint64_t now_ns)
{
    if (gpus->is_done) {
        gpus->is_running = gpus->is_done = false;
        gpus->lacks_nvml = !gpus->query->has_nvml;
        for (size_t i = 0; i < gpus->query->gpus.count; i++)
            take_reading(collector, &gpus->query->gpus.items[i]);
        /* The first query's cost is ignored, because it includes starting NVML. */
        gpus->due_ns =
            now_ns + most_of(SHORTEST_PAUSE_NS,
                             gpus->query_count++ ? PAUSE_PER_QUERY_TIME * gpus->cost_ns : 0);
    }
    if (!gpus->is_running && !gpus->lacks_nvml && now_ns >= gpus->due_ns)
        start_query(gpus, collector);
}

void gpus_clear(struct gpus *gpus)
{
    background_task_free(gpus->task);
}
