/* PyTorch's tensors: torch:cpu from its CPU allocator, and torch:cuda:N from the reports that its
 * caching allocator makes for the profiler, whether or not one is running. */
#include <stddef.h>

#include "forward.h"
#include "notices.h"
#include "probe.h"
#include "probe_tensors.h"
#include "record/labels.h"
#include "symbols.h"
#include "torch_operators.h"
#include "torch_shapes.h"

/* c10::Device, which is passed by value. */
struct device {
    int8_t type, index;
};

enum {
    DEVICE_CPU,
    DEVICE_CUDA,
    DEVICE_HIP = 6 /* ROCm builds report this type, and call the device "cuda" in Python */
};

static const struct space_id cpu_space = {.kind = SPOOL_TORCH_CPU};

static struct label_parts shaped(uint64_t bytes, bool is_rounded)
{
    return (struct label_parts){.shape = take_torch_shape(bytes, is_rounded)};
}

/* PyTorch reports a failure by throwing an exception, which runs this cleanup as it passes through
 * the hook. */
static void list_if_unmet(const size_t *unmet_bytes)
{
    if (!*unmet_bytes)
        return;
    record_tensor_failure(cpu_space, *unmet_bytes, shaped(*unmet_bytes, false));
    probe_request(PROBE_FAILURE);
}

FRAMEWORK_HOOK(void *, alloc_cpu, C10_ALLOC_CPU, (size_t bytes), (bytes))
{
    watch_torch_operators();

    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the cleanup reads it */
    __attribute__((cleanup(list_if_unmet))) size_t unmet_bytes = bytes;
    void *block = real(bytes);
    if (block) {
        unmet_bytes = 0; /* NOLINT(clang-analyzer-deadcode.DeadStores) */
        record_tensor(cpu_space, (uintptr_t)block, bytes, shaped(bytes, false));
        note_cpu_block(bytes);
    }
    return block;
}

FRAMEWORK_HOOK(void, free_cpu, C10_FREE_CPU, (void *block), (block))
{
    if (block) {
        record_free(cpu_space, (uintptr_t)block);
        probe_note_free((uintptr_t)block);
    }
    real(block);
}

/* PyTorch makes its reports under a lock for each device, so relaxed accesses are enough. */
static struct {
    _Atomic uint64_t allocated, reserved;
} pools[INT8_MAX + 1];

static void notice_once(atomic_bool *said, void (*record)(const char *), const char *text)
{
    if (!atomic_load_explicit(said, memory_order_relaxed) && !atomic_exchange(said, true))
        record(text);
}

/* Reports about the CPU are ignored. They repeat what alloc_cpu has seen, or are about shared
 * mappings. */
static bool is_recorded(struct device device)
{
    static atomic_bool said;

    if ((device.type == DEVICE_CUDA || device.type == DEVICE_HIP) && device.index >= 0)
        return true;
    if (device.type != DEVICE_CPU)
        notice_once(
            &said, record_notice,
            "PyTorch has tensors on a device that is neither the CPU nor a CUDA or ROCm GPU, and "
            "memtrace does not record those. Use that device's own profiler for them.");
    return false;
}

static struct space_id cuda_space(struct device device)
{
    return (struct space_id){.kind = SPOOL_TORCH_CUDA, .index = (uint32_t)device.index};
}

static void note_reserved(struct device device, uint64_t reserved)
{
    _Atomic uint64_t *known = &pools[device.index].reserved;

    if (atomic_load_explicit(known, memory_order_relaxed) != reserved) {
        atomic_store_explicit(known, reserved, memory_order_relaxed);
        record_gauge(cuda_space(device), GAUGE_RESERVED, reserved);
    }
}

static void note_usage(void *block, int64_t change, uint64_t allocated, uint64_t reserved,
                       struct device device)
{
    static atomic_bool said;

    if (!change || !is_recorded(device))
        return;
    note_reserved(device, reserved);
    if (change > 0)
        record_tensor(cuda_space(device), (uintptr_t)block, (uint64_t)change,
                      shaped((uint64_t)change, true));
    else
        record_free(cuda_space(device), (uintptr_t)block);
    if (change < 0)
        probe_note_free((uintptr_t)block);

    _Atomic uint64_t *ours = &pools[device.index].allocated;
    uint64_t total = atomic_load_explicit(ours, memory_order_relaxed) + (uint64_t)change;
    atomic_store_explicit(ours, total, memory_order_relaxed);
    if (total != allocated)
        notice_once(&said, record_loss,
                    "PyTorch's own total of allocated bytes differs from the sum of the tensors "
                    "that it reported, so the figures for GPU tensors (torch:cuda:N) are not "
                    "exact." UNSUPPORTED_ADVICE);
}

static void note_failure(int64_t bytes, uint64_t reserved, struct device device)
{
    if (!is_recorded(device))
        return;
    note_reserved(device, reserved);
    record_tensor_failure(cuda_space(device), (uint64_t)bytes, shaped((uint64_t)bytes, true));
    probe_request(PROBE_FAILURE);
}

/* Signed and unsigned totals are passed in the same way, so one definition serves both symbols. */
#define USAGE_HOOK(name, mangled)                                                                  \
    FRAMEWORK_HOOK(                                                                                \
        void, name, mangled,                                                                       \
        (void *block, int64_t change, size_t allocated, size_t reserved, struct device device),    \
        (block, change, allocated, reserved, device))                                              \
    {                                                                                              \
        watch_torch_operators();                                                                   \
        note_usage(block, change, allocated, reserved, device);                                    \
        real(block, change, allocated, reserved, device);                                          \
    }

#define FAILURE_HOOK(name, mangled)                                                                \
    FRAMEWORK_HOOK(void, name, mangled,                                                            \
                   (int64_t bytes, size_t allocated, size_t reserved, struct device device),       \
                   (bytes, allocated, reserved, device))                                           \
    {                                                                                              \
        note_failure(bytes, reserved, device);                                                     \
        real(bytes, allocated, reserved, device);                                                  \
    }

USAGE_HOOK(report_usage, C10_REPORT_USAGE)
USAGE_HOOK(report_usage_signed, C10_REPORT_USAGE_SIGNED)
FAILURE_HOOK(report_failure, C10_REPORT_FAILURE)
FAILURE_HOOK(report_failure_signed, C10_REPORT_FAILURE_SIGNED)
