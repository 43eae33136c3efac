/* Ending a context frees its linear, pitched, managed and pinned blocks and its arrays.
 *
 * Asking for a primary context's handle would start that context. So the hooks note the contexts
 * that cuCtxCreate makes, and take any other to be its device's primary context. */
#include "contexts.h"

#include "account.h"
#include "gpu_events.h"
#include "hook.h"
#include "pools.h"
#include "query.h"
#include "shared_state.h"
#include "table.h"
#include "vmm.h"

struct owned {
    struct context_owner owner;
    uint64_t since;
};

struct created {
    uint64_t since;
    unsigned users;
};

struct contexts {
    struct lock lock;
    struct table blocks;  /* a block's key: struct owned */
    struct table created; /* handle: struct created */
};

static void *_Atomic contexts_slot;

/* This is assumed to be the current context if the driver cannot be asked. */
static THREAD_LOCAL CUcontext last_created;

struct context_owner current_owner(const void *sibling, int device)
{
    struct context_owner owner = {.device = device < 0 ? 0 : device};
    bool is_guess = !QUERY(sibling, cuCtxGetCurrent, &owner.context);

    if (is_guess)
        owner.context = last_created;

    LOCKED(struct contexts, contexts, contexts_slot);
    owner.is_primary = !contexts || !table_get(&contexts->created, (uintptr_t)owner.context);
    if (is_guess && owner.is_primary)
        owner.context = NULL;
    return owner;
}

void context_adopt(struct context_owner owner, uint64_t key)
{
    LOCKED(struct contexts, contexts, contexts_slot);
    struct owned *block = contexts ? TABLE_PUT(&contexts->blocks, key, struct owned) : NULL;

    if (block)
        *block = (struct owned){.owner = owner, .since = record_intent()};
}

void context_disown(uint64_t key, uint64_t intent)
{
    LOCKED(struct contexts, contexts, contexts_slot);
    const struct owned *block = contexts ? table_get(&contexts->blocks, key) : NULL;

    if (block && block->since <= intent)
        table_remove(&contexts->blocks, key);
}

static void free_blocks(struct context_owner ending, uint64_t intent)
{
    LOCKED(struct contexts, contexts, contexts_slot);
    if (!contexts)
        return;

    TABLE_FOR_EACH(const struct owned, block, &contexts->blocks) {
        uint64_t key = table_key(block);
        if (!ends_with(block->owner, ending) || block->since > intent)
            continue;
        record_freed((struct space_id){.kind = SPOOL_CUDA}, key, intent);
        vmm_remove_array(key, intent);
        table_remove(&contexts->blocks, key);
    }

    const struct created *created = table_get(&contexts->created, (uintptr_t)ending.context);
    if (created && created->since <= intent)
        table_remove(&contexts->created, (uintptr_t)ending.context);
}

static void end_context(const struct cuda_call *call, struct context_owner ending)
{
    free_blocks(ending, call->intent);
    gpu_events_end_with(&ending);
    if (ending.is_primary)
        pools_forget_default(ending.device);
}

static bool can_switch_contexts(const void *sibling)
{
    return HAS_QUERY(sibling, cuCtxSetCurrent) || HAS_QUERY(sibling, cuCtxPushCurrent_v2) ||
           HAS_QUERY(sibling, cuCtxPopCurrent_v2);
}

static void note_creation(const struct cuda_call *call, uint64_t handle)
{
    last_created = (CUcontext)handle;
    if (!HAS_QUERY(call->real, cuCtxGetCurrent) && can_switch_contexts(call->real))
        record_loss("The CUDA driver has no cuCtxGetCurrent, so some GPU memory may be shown as "
                    "freed at the wrong time. Use a complete NVIDIA driver.");

    LOCKED(struct contexts, contexts, contexts_slot);
    struct created *created =
        contexts ? TABLE_PUT(&contexts->created, handle, struct created) : NULL;

    if (created)
        *created = (struct created){.since = record_intent(), .users = 1};
}

/* Changes a context's number of users, and returns whether none are left. */
static bool count_users(uint64_t handle, int change, uint64_t intent)
{
    LOCKED(struct contexts, contexts, contexts_slot);
    struct created *created = contexts ? table_get(&contexts->created, handle) : NULL;

    /* A newer entry means that another thread has created a context with this handle, so the old
     * context must have ended. */
    return created && (created->since > intent || (created->users += change) == 0);
}

static void after_detach(const struct cuda_call *call, CUcontext context)
{
    if (count_users((uintptr_t)context, -1, call->intent))
        end_context(call, (struct context_owner){.context = context});
}

static void after_reset(const struct cuda_call *call, CUdevice device)
{
    end_context(call, (struct context_owner){.device = device, .is_primary = true});
}

/* If the current context is one that the program created, cudaDeviceReset drops only the runtime's
 * own state, and frees no blocks. */
static void after_runtime_reset(const struct cuda_call *call)
{
    struct context_owner owner = current_owner(call->real, current_device(call));

    if (owner.is_primary)
        after_reset(call, owner.device);
}

static bool has_blocks(struct context_owner owner)
{
    LOCKED(struct contexts, contexts, contexts_slot);
    if (!contexts)
        return false;
    TABLE_FOR_EACH(const struct owned, block, &contexts->blocks) {
        if (ends_with(block->owner, owner))
            return true;
    }
    return false;
}

static void after_release(const struct cuda_call *call, CUdevice device)
{
    struct context_owner primary = {.device = device, .is_primary = true};
    unsigned flags;
    int is_active;

    if (!HAS_QUERY(call->real, cuDevicePrimaryCtxGetState)) {
        gpu_events_end_with(&primary);
        if (has_blocks(primary))
            record_loss("The CUDA driver has no cuDevicePrimaryCtxGetState, so GPU memory that was "
                        "freed with its CUDA context may still be shown as in use. Use a complete "
                        "NVIDIA driver.");
    } else if (QUERY(call->real, cuDevicePrimaryCtxGetState, device, &flags, &is_active) &&
               !is_active) {
        end_context(call, primary);
    }
}

/* No thread may use our CUDA events while their context may be ending. */
#define MAY_END(real_call, then)                                                                   \
    ({                                                                                             \
        gpu_events_pause();                                                                        \
        int outcome = ON_SUCCESS(ENDS_CONTEXT, real_call, then);                                   \
        gpu_events_resume();                                                                       \
        outcome;                                                                                   \
    })

#define CREATE(real_call)                                                                          \
    ON_SUCCESS(STARTS_CONTEXT, real_call, note_creation(call, STORED(context)))
#define DESTROY(handle)                                                                            \
    MAY_END(real(handle), end_context(call, (struct context_owner){.context = (handle)}))
#define RESET(device) MAY_END(real(device), after_reset(call, device))
#define RELEASE(device) MAY_END(real(device), after_release(call, device))
#define RESET_CURRENT() MAY_END(real(), after_runtime_reset(call))

/* cudart uses the first ABI of Reset and Release, although cuda.h names the second. A green context
 * has its own streams and events, but its memory belongs to the primary context. */
#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuCtxCreate, "cuCtxCreate", 2000,                                                       \
           (CUcontext * context, unsigned flags, CUdevice device),                                 \
           CREATE(real(context, flags, device)))                                                   \
    DRIVER(cuCtxCreate_v2, "cuCtxCreate", 3020,                                                    \
           (CUcontext * context, unsigned flags, CUdevice device),                                 \
           CREATE(real(context, flags, device)))                                                   \
    DRIVER(cuCtxCreate_v3, "cuCtxCreate", 11040,                                                   \
           (CUcontext * context, CUexecAffinityParam * affinities, int count, unsigned flags,      \
            CUdevice device),                                                                      \
           CREATE(real(context, affinities, count, flags, device)))                                \
    DRIVER(cuCtxCreate_v4, "cuCtxCreate", 12050,                                                   \
           (CUcontext * context, CUctxCreateParams * parameters, unsigned flags, CUdevice device), \
           CREATE(real(context, parameters, flags, device)))                                       \
    DRIVER(cuCtxAttach, "cuCtxAttach", 2000, (CUcontext * context, unsigned flags),                \
           ON_SUCCESS(RETAINS, real(context, flags),                                               \
                      (void)count_users(STORED(context), 1, call->intent)))                        \
    DRIVER(cuCtxDetach, "cuCtxDetach", 2000, (CUcontext context),                                  \
           MAY_END(real(context), after_detach(call, context)))                                    \
    DRIVER(cuCtxDestroy, "cuCtxDestroy", 2000, (CUcontext handle), DESTROY(handle))                \
    DRIVER(cuCtxDestroy_v2, "cuCtxDestroy", 4000, (CUcontext handle), DESTROY(handle))             \
    DRIVER(cuGreenCtxDestroy, "cuGreenCtxDestroy", 12040, (CUgreenCtx context),                    \
           MAY_END(real(context), gpu_events_end_with(NULL)))                                      \
    DRIVER(cuDevicePrimaryCtxReset, "cuDevicePrimaryCtxReset", 7000, (CUdevice device),            \
           RESET(device))                                                                          \
    DRIVER(cuDevicePrimaryCtxReset_v2, "cuDevicePrimaryCtxReset", 11000, (CUdevice device),        \
           RESET(device))                                                                          \
    DRIVER(cuDevicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease", 7000, (CUdevice device),        \
           RELEASE(device))                                                                        \
    DRIVER(cuDevicePrimaryCtxRelease_v2, "cuDevicePrimaryCtxRelease", 11000, (CUdevice device),    \
           RELEASE(device))                                                                        \
    RUNTIME(cudaDeviceReset, (void), RESET_CURRENT())                                              \
    RUNTIME(cudaThreadExit, (void), RESET_CURRENT())

HOOK_TABLE(context_hooks, ROWS);
