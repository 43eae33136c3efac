// A fake libc10. It counts its blocks and prints its reports, which shows that calls arrive.
#include "c10.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

static int64_t live_blocks;

namespace c10
{

void *alloc_cpu(size_t bytes)
{
    if (!bytes)
        return nullptr;
    void *block = malloc(bytes);
    if (!block)
        throw std::runtime_error("not enough memory");
    __atomic_add_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
    return block;
}

void free_cpu(void *block)
{
    __atomic_sub_fetch(&live_blocks, block != nullptr, __ATOMIC_RELAXED);
    free(block);
}

void reportMemoryUsageToProfiler(void *block, int64_t change, Total allocated, Total reserved,
                                 Device device)
{
    printf("usage %p %" PRId64 " %.0f %.0f %d:%d\n", block, change, double(allocated),
           double(reserved), device.type, device.index);
}

void reportOutOfMemoryToProfiler(int64_t bytes, Total allocated, Total reserved, Device device)
{
    printf("failure %" PRId64 " %.0f %.0f %d:%d\n", bytes, double(allocated), double(reserved),
           device.type, device.index);
}

} // namespace c10

extern "C" {

void *make_tensor(size_t bytes)
{
    try {
        return c10::alloc_cpu(bytes);
    } catch (const std::runtime_error &error) {
        printf("caught %s\n", error.what());
        return nullptr;
    }
}

// A tail call, as in PyTorch: the hook's caller seems to be whoever called this.
void drop_tensor(void *block)
{
    c10::free_cpu(block);
}

void churn(size_t bytes, size_t count)
{
    while (count--)
        c10::free_cpu(c10::alloc_cpu(bytes));
}

int64_t live_tensors()
{
    return live_blocks;
}
}
