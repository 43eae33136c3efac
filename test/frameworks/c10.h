// The declarations of PyTorch's libc10 that memtrace hooks, so that the compiler spells the names.
#pragma once

#include <cstddef>
#include <cstdint>

namespace c10
{

#if defined(FAKE_OLD)
using Total = int64_t;
#elif defined(FAKE_UNKNOWN)
using Total = double;
#else
using Total = size_t;
#endif

struct Device {
    int8_t type, index;
};

void *alloc_cpu(size_t bytes);
void free_cpu(void *block);
void reportMemoryUsageToProfiler(void *block, int64_t change, Total allocated, Total reserved,
                                 Device device);
void reportOutOfMemoryToProfiler(int64_t bytes, Total allocated, Total reserved, Device device);

} // namespace c10
