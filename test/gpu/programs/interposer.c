/* Another CUDA interposer, of the kind that enforces quotas. It hooks dlsym as well, takes the
 * real call from the driver's resolver, and prints each request that passes through it. */
#include "check.h"

static void *libc_dlsym(void *handle, const char *name)
{
    __typeof__(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");

    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    return real(handle, name);
}

static CUresult pass_on(CUdeviceptr *address, size_t size)
{
    /* Through the program's first dlsym, which may hand out a wrapper. */
    __typeof__(dlsym) *look_up = libc_dlsym(RTLD_DEFAULT, "dlsym");
    __typeof__(cuGetProcAddress_v2) *resolve =
        look_up(must_open("libcuda.so.1", RTLD_LOCAL), "cuGetProcAddress_v2");
    __typeof__(cuMemAlloc_v2) *real;

    CHECK(resolve("cuMemAlloc", (void **)&real, 3020, 0, NULL) == CUDA_SUCCESS);
    printf("interposer: %zu\n", size);
    return real(address, size);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    return pass_on(address, size);
}

void *dlsym(void *handle, const char *name)
{
    return strcmp(name, "cuMemAlloc_v2") ? libc_dlsym(handle, name) : (void *)pass_on;
}
