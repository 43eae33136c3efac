/* CUDA graphs. An allocation node has a fixed address, and each launch allocates it. If the graph
 * does not free the block, it lives until a free call, another graph's free node, or a launch with
 * the auto-free flag. */

/* These two took more arguments before CUDA 12, under the same names. The hooks forward all of
 * them. */
#define cudaGraphInstantiate cudaGraphInstantiate_as_declared
#define cudaGraphExecUpdate cudaGraphExecUpdate_as_declared
#include "nvidia.h"
#undef cudaGraphInstantiate
#undef cudaGraphExecUpdate

#include "account.h"
#include "gpu_events.h"
#include "graph_plan.h"
#include "hook.h"
#include "pools.h"
#include "query.h"
#include "shared_state.h"
#include "table.h"

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags, char *old_log, size_t old_log_size);
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph, void *outcome,
                                void *old_outcome);

_Static_assert((int)cudaGraphInstantiateFlagAutoFreeOnLaunch ==
                   CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH,
               "one set of flags serves both layers");

/* A program may not change or destroy an executable graph while it launches it. So a copy of this
 * struct can be used without the lock. */
struct executable {
    struct plan plan;
    bool frees_on_launch;
};

struct graphs {
    struct lock lock;
    struct table executables; /* handle: struct executable */
};

static void *_Atomic graphs_slot;

/* Takes ownership of the plan. */
static void store(uint64_t handle, struct executable model)
{
    LOCKED(struct graphs, graphs, graphs_slot);
    struct executable *executable =
        graphs ? TABLE_PUT(&graphs->executables, handle, struct executable) : NULL;

    plan_discard(executable ? &executable->plan : &model.plan);
    if (executable)
        *executable = model;
}

/* Returns false if the executable is unknown. */
static bool look_up(CUgraphExec handle, struct executable *copy, bool forget)
{
    LOCKED(struct graphs, graphs, graphs_slot);
    const struct executable *executable =
        graphs ? table_get(&graphs->executables, (uintptr_t)handle) : NULL;

    *copy = executable ? *executable : (struct executable){0};
    if (executable && forget)
        table_remove(&graphs->executables, (uintptr_t)handle);
    return executable;
}

static void after_instantiation(const struct cuda_call *call, uint64_t handle, CUgraph graph,
                                uint64_t flags)
{
    store(handle, (struct executable){plan_read(call, graph),
                                      flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH});
}

/* Before CUDA 12, the argument in the place of the flags was a pointer. */
static uint64_t runtime_flags(const struct cuda_call *call, uint64_t flags)
{
    int version;
    return QUERY(call->real, cudaRuntimeGetVersion, &version) && version >= 12000 ? flags : 0;
}

static void after_update(const struct cuda_call *call, CUgraphExec handle, CUgraph graph)
{
    struct executable executable;

    look_up(handle, &executable, false);
    executable.plan = plan_read(call, graph);
    store((uintptr_t)handle, executable);
}

/* The driver does not say which node ran out of memory, so one failure is recorded for the total
 * size. */
static void account_failure(const struct cuda_call *call, const struct plan *plan)
{
    const struct plan_step *first = NULL;
    uint64_t total = 0;

    for (const struct plan_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (!first && step->size)
            first = step;
        total += step->size;
    }
    if (first)
        account_in(call, first->space, 0, total, BLOCK_STREAM_ORDERED);
}

static void record_pools(const struct cuda_call *call, const struct plan *plan)
{
    const struct plan_step *last = NULL;

    for (const struct plan_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        bool takes_from_device = step->size && step->space.kind == SPOOL_CUDA;

        if (!takes_from_device || (last && last->space.index == step->space.index))
            continue;
        pools_note_graph(step->space);
        pools_record_reserved(call, step->space);
        last = step;
    }
}

static void account_step(const struct cuda_call *call, struct plan_step step, CUstream stream)
{
    gpu_events_mark(call, stream);
    if (step.size)
        account_in(call, step.space, step.address, step.size, BLOCK_STREAM_ORDERED);
    else
        record_free(step.space, step.address);
}

static void after_launch(const struct cuda_call *call, CUgraphExec handle, CUstream stream)
{
    struct executable executable;
    const struct plan *plan = &executable.plan;

    if (!look_up(handle, &executable, false) || !plan->count)
        return;
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY)
        account_failure(call, plan);
    if (call->result || was_captured(call, stream))
        return;

    for (size_t i = 0; executable.frees_on_launch && i < plan->count; i++) {
        if (plan->steps[i].size)
            account_step(call, (struct plan_step){plan->steps[i].space, plan->steps[i].address, 0},
                         stream);
    }
    record_pools(call, plan);
    for (size_t i = 0; i < plan->count; i++)
        account_step(call, plan->steps[i], stream);
}

static void after_destruction(int result, CUgraphExec handle, struct executable executable)
{
    int saved = errno;

    if (result)
        store((uintptr_t)handle, executable);
    else
        plan_discard(&executable.plan);
    errno = saved;
}

/* The graph is removed from the table before the real call, because another thread may be given its
 * handle as soon as it is destroyed. */
#define DESTROY(handle)                                                                            \
    ({                                                                                             \
        struct executable executable;                                                              \
        bool is_known = record_is_on() && look_up(handle, &executable, true);                      \
        int result = real(handle);                                                                 \
        if (is_known)                                                                              \
            after_destruction(result, handle, executable);                                         \
        result;                                                                                    \
    })

#define INSTANTIATE(real_call, flags)                                                              \
    ON_SUCCESS(PLANS_GRAPH, real_call, after_instantiation(call, STORED(made), graph, flags))
#define UPDATE(real_call) ON_SUCCESS(PLANS_GRAPH, real_call, after_update(call, handle, graph))
#define LAUNCH(real_call, stream)                                                                  \
    OBSERVE(LAUNCHES_GRAPH, real_call, after_launch(call, handle, stream))

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuGraphInstantiate, "cuGraphInstantiate", 10000,                                        \
           (CUgraphExec * made, CUgraph graph, CUgraphNode * culprit, char *log, size_t size),     \
           INSTANTIATE(real(made, graph, culprit, log, size), 0))                                  \
    DRIVER(cuGraphInstantiate_v2, "cuGraphInstantiate", 11000,                                     \
           (CUgraphExec * made, CUgraph graph, CUgraphNode * culprit, char *log, size_t size),     \
           INSTANTIATE(real(made, graph, culprit, log, size), 0))                                  \
    RUNTIME(cudaGraphInstantiate,                                                                  \
            (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags, char *log,       \
             size_t size),                                                                         \
            INSTANTIATE(real(made, graph, flags, log, size), runtime_flags(call, flags)))          \
    DRIVER(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags", 11040,                      \
           (CUgraphExec * made, CUgraph graph, unsigned long long flags),                          \
           INSTANTIATE(real(made, graph, flags), flags))                                           \
    RUNTIME(cudaGraphInstantiateWithFlags,                                                         \
            (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),                 \
            INSTANTIATE(real(made, graph, flags), flags))                                          \
    DRIVER(cuGraphInstantiateWithParams, "cuGraphInstantiateWithParams", 12000,                    \
           (CUgraphExec * made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS * how),               \
           INSTANTIATE(real(made, graph, how), how->flags))                                        \
    RUNTIME(cudaGraphInstantiateWithParams,                                                        \
            (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams * how),         \
            INSTANTIATE(real(made, graph, how), how->flags))                                       \
    DRIVER(cuGraphInstantiateWithParams_ptsz, "cuGraphInstantiateWithParams", 12000,               \
           (CUgraphExec * made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS * how),               \
           INSTANTIATE(real(made, graph, how), how->flags))                                        \
    RUNTIME(cudaGraphInstantiateWithParams_ptsz,                                                   \
            (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams * how),         \
            INSTANTIATE(real(made, graph, how), how->flags))                                       \
    DRIVER(cuGraphExecUpdate, "cuGraphExecUpdate", 10020,                                          \
           (CUgraphExec handle, CUgraph graph, CUgraphNode * culprit,                              \
            CUgraphExecUpdateResult * outcome),                                                    \
           UPDATE(real(handle, graph, culprit, outcome)))                                          \
    DRIVER(cuGraphExecUpdate_v2, "cuGraphExecUpdate", 12000,                                       \
           (CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo * outcome),             \
           UPDATE(real(handle, graph, outcome)))                                                   \
    RUNTIME(cudaGraphExecUpdate,                                                                   \
            (cudaGraphExec_t handle, cudaGraph_t graph, void *outcome, void *old_outcome),         \
            UPDATE(real(handle, graph, outcome, old_outcome)))                                     \
    DRIVER(cuGraphLaunch, "cuGraphLaunch", 10000, (CUgraphExec handle, CUstream stream),           \
           LAUNCH(real(handle, stream), stream))                                                   \
    RUNTIME(cudaGraphLaunch, (cudaGraphExec_t handle, cudaStream_t stream),                        \
            LAUNCH(real(handle, stream), stream))                                                  \
    DRIVER(cuGraphLaunch_ptsz, "cuGraphLaunch", 10000, (CUgraphExec handle, CUstream stream),      \
           LAUNCH(real(handle, stream), per_thread(stream)))                                       \
    RUNTIME(cudaGraphLaunch_ptsz, (cudaGraphExec_t handle, cudaStream_t stream),                   \
            LAUNCH(real(handle, stream), per_thread(stream)))                                      \
    DRIVER(cuGraphExecDestroy, "cuGraphExecDestroy", 10000, (CUgraphExec handle), DESTROY(handle)) \
    RUNTIME(cudaGraphExecDestroy, (cudaGraphExec_t handle), DESTROY(handle))

HOOK_TABLE(graph_hooks, ROWS);
