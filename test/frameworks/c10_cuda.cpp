// A fake libc10_cuda, whose caching allocator reports what it is told to.
#include "c10.h"

extern "C" {

void report_usage(void *block, int64_t change, int64_t allocated, int64_t reserved, int64_t type,
                  int64_t index)
{
    c10::reportMemoryUsageToProfiler(block, change, allocated, reserved,
                                     {int8_t(type), int8_t(index)});
}

void report_failure(int64_t bytes, int64_t allocated, int64_t reserved, int64_t index)
{
    c10::reportOutOfMemoryToProfiler(bytes, allocated, reserved, {1, int8_t(index)});
}
}
