#include "text/advice.h"

#include <string.h>

#include "base/affixes.h"
#include "model/findings.h"

/* No machine has so much, so the size was miscalculated. */
#define ABSURD_BYTES (UINT64_C(1) << 44)

static const char *const check_shapes =
    "checking the shapes behind that request, or making it in pieces";

/* Whether such a framework's pool lies on the device. */
static bool serves(const struct process_model *process, int64_t ordinal, const char *framework)
{
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space_model *space = &process->spaces.items[i];
        if (space->device == ordinal && starts_with(space->name, framework))
            return true;
    }
    return false;
}

const char *advice_on_fragmentation(const struct process_model *process, int64_t ordinal,
                                    const struct breakdown *breakdown)
{
    if (serves(process, ordinal, "tf:"))
        return "TF_GPU_ALLOCATOR=cuda_malloc_async, or fewer distinct input shapes";
    if (!serves(process, ordinal, "torch:"))
        return "giving long-lived blocks segments of their own, or using fewer distinct sizes";
    if (breakdown->expandable)
        return "fewer distinct input shapes, or a slightly smaller batch";
    return "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or fewer distinct input shapes";
}

static const char *against_full_device(const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    const struct breakdown *breakdown = &shortage->breakdown;

    if (is_known(shortage->capacity_bytes) && failure->bytes > shortage->capacity_bytes)
        return check_shapes;
    if (shortage->has_pool && is_known(breakdown->other_bytes) &&
        breakdown->other_bytes > breakdown->tensor_bytes)
        return "smaller workspaces and buffers in the other libraries, which hold more than the "
               "pool";
    return "a smaller batch, lower precision or recomputed activations";
}

/* Whether a leak on the same device, or on none, holds a good part of what was live. */
static bool leak_filled_it(const struct process_model *process, const struct failure *failure)
{
    int64_t ordinal = failure->cause == CAUSE_NONE ? NO_DEVICE : (int64_t)failure->shortage.ordinal;

    for (size_t i = 0; failure->bytes <= failure->live_bytes && i < process->spaces.count; i++) {
        const struct space_model *space = &process->spaces.items[i];
        const struct finding *growth = finding_of(process, "growth", space->name);
        uint64_t bytes = growth && space->device == ordinal ? finding_figure(growth, "bytes") : 0;

        if (bytes > failure->bytes && bytes >= failure->live_bytes / 8)
            return true;
    }
    return false;
}

const char *advice_on_failure(const struct process_model *process, const struct failure *failure)
{
    int64_t ordinal = failure->shortage.ordinal;

    if (failure->cause != CAUSE_UNKNOWN && leak_filled_it(process, failure))
        return "stopping the growth first, which holds more than this request";
    switch (failure->cause) {
    case CAUSE_NONE:
        return failure->bytes >= ABSURD_BYTES || failure->bytes > failure->live_bytes
                   ? check_shapes
                   : "a smaller batch, or a higher limit on the process's memory";
    case CAUSE_FRAGMENTATION:
        return advice_on_fragmentation(process, ordinal, &failure->shortage.breakdown);
    case CAUSE_HELD_ELSEWHERE:
        return "nvidia-smi to see who holds it, and CUDA_VISIBLE_DEVICES to choose another device";
    case CAUSE_KEPT_BY_POOL:
        if (serves(process, ordinal, "torch:"))
            return "torch.cuda.empty_cache() before that call";
        return serves(process, ordinal, "tf:")
                   ? "TF_FORCE_GPU_ALLOW_GROWTH=true"
                   : "giving the pool's empty segments back before that call";
    case CAUSE_FULL_POOL:
        if (serves(process, ordinal, "torch:"))
            return "a smaller batch, or a higher torch.cuda.set_per_process_memory_fraction()";
        return "a smaller batch, or a higher limit for the pool";
    case CAUSE_UNKNOWN:
        return "printing the call's error code: an earlier fault, a bad argument or a limit can do "
               "this";
    default:
        return against_full_device(failure);
    }
}
