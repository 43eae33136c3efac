#include "versions.h"

#include <stdatomic.h>

#include "../loader/symbols.h"
#include "base/memory.h"
#include "record/record.h"
#include "symbols.h"

struct need {
    const char *library;
    const char *symbols[2]; /* either will do */
    const char *notice;
};

static const struct need needs[] = {
    {"libc10.so",
     {C10_ALLOC_CPU},
     "This version of PyTorch does not let its CPU allocator be hooked, so there is no torch:cpu. "
     "Its tensors are counted in host."},
    {"libc10.so",
     {C10_FREE_CPU},
     "This version of PyTorch does not let the frees of its CPU tensors be seen."},
    {"libc10_cuda.so",
     {C10_REPORT_USAGE, C10_REPORT_USAGE_SIGNED},
     "This version of PyTorch does not report its CUDA tensors in a known way, so there is no "
     "torch:cuda:N. cuda:N shows its pool as a whole."},
    {"libc10_cuda.so",
     {C10_REPORT_FAILURE, C10_REPORT_FAILURE_SIGNED},
     "This version of PyTorch does not report running out of CUDA memory in a known way, so only "
     "cuda:N lists its failures."},
    {"libtensorflow_framework.so",
     {BFC_ALLOCATE},
     "This version of TensorFlow does not let its BFC allocators be hooked, so their pools have no "
     "tf: space. cuda:N shows a GPU's pool as a whole."},
    {"libtensorflow_framework.so",
     {TSL_MALLOC, TSL_MALLOC_INT},
     "This version of TensorFlow does not let its CPU allocator be hooked, so there is no tf:cpu. "
     "Its tensors are counted in host."},
};

static bool is_met(const struct need *need, const struct object *library)
{
    return object_binds(library, need->symbols[0]) ||
           (need->symbols[1] && object_binds(library, need->symbols[1]));
}

void check_framework_versions(void)
{
    static atomic_bool checked[COUNT_OF(needs)];
    struct object library;

    for (size_t index = 0; index < COUNT_OF(needs); index++) {
        if (checked[index] || !object_named(needs[index].library, &library))
            continue;
        checked[index] = true;
        if (!is_met(&needs[index], &library))
            record_notice(needs[index].notice);
    }
}

__attribute__((destructor)) static void check_at_exit(void)
{
    if (record_is_on())
        check_framework_versions();
}
