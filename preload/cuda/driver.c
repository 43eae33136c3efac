/* The driver's calls that make and free memory. cuMemAlloc and cuMemFree without a suffix are the
 * forms with 32-bit addresses, and are not hooked. */
#include "account.h"
#include "hook.h"

static CUresult allocate(__typeof__(cuMemAlloc_v2) *real, CUdeviceptr *address, size_t size)
{
    struct call call = account_begin(LAYER_DRIVER, real);
    CUresult result = real(address, size);

    account_allocation(&call, result, result == CUDA_SUCCESS && address ? *address : 0, size);
    return result;
}

static CUresult release(__typeof__(cuMemFree_v2) *real, CUdeviceptr address)
{
    struct call call = account_begin(LAYER_DRIVER, real);
    CUresult result = real(address);

    account_free(&call, result, address);
    return result;
}

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuMemAlloc_v2, "cuMemAlloc", 3020, (CUdeviceptr * address, size_t size),                \
           allocate(real, address, size))                                                          \
    DRIVER(cuMemFree_v2, "cuMemFree", 3020, (CUdeviceptr address), release(real, address))

HOOK_TABLE(driver_hooks, ROWS);
