/* versions VERSION...: asks each resolver for each hooked call at those versions, with each stream
 * flag, and calls the answer with the ABI that the version promises. */
#include "check.h"

enum resolver {
    DRIVER_V1,
    DRIVER_V2,
    RUNTIME,
    RUNTIME_PTSZ,
    RESOLVERS
};

static void *ask(enum resolver resolver, const char *name, int version, cuuint64_t flags)
{
    void *answer = NULL;
    CUdriverProcAddressQueryResult status = 0;
    enum cudaDriverEntryPointQueryResult runtime_status = 0;
    int result;

    if (resolver == DRIVER_V1)
        result = cuGetProcAddress(name, &answer, version, flags);
    else if (resolver == DRIVER_V2)
        result = cuGetProcAddress_v2(name, &answer, version, flags, &status);
    else if (resolver == RUNTIME)
        result = cudaGetDriverEntryPointByVersion(name, &answer, version, flags, &runtime_status);
    else
        result =
            cudaGetDriverEntryPointByVersion_ptsz(name, &answer, version, flags, &runtime_status);
    printf("%s at %d: result %d, status %d %d, %s\n", name, version, result, status, runtime_status,
           answer ? "found" : "NULL");
    return answer;
}

static void use_32_bit_forms(__typeof__(cuMemAlloc) *allocate, __typeof__(cuMemFree) *release)
{
    CUdeviceptr_v1 addresses[2] = {0, 0};

    CHECK(allocate(&addresses[0], 77) == CUDA_SUCCESS);
    CHECK(addresses[0] == ~77U && addresses[1] == 0);
    CHECK(release(addresses[0]) == CUDA_SUCCESS);
}

static void use_memory_calls(void *allocate, void *release, int version)
{
    CUdeviceptr address = 0;

    if (version < 3020) {
        use_32_bit_forms(allocate, release);
        return;
    }
    if (version < STANDIN_FUTURE_ABI_VERSION)
        CHECK(((__typeof__(cuMemAlloc_v2) *)allocate)(&address, version) == CUDA_SUCCESS);
    else
        CHECK(((standin_future_alloc *)allocate)(STANDIN_FUTURE_TAG, version, &address) == 0);
    CHECK(((__typeof__(cuMemFree_v2) *)release)(address) == CUDA_SUCCESS);
}

static void use_resolver(void *resolver, int version)
{
    CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    void *allocate = NULL;

    /* The older form is given a fifth argument too, which it must not touch. */
    CHECK(((__typeof__(cuGetProcAddress_v2) *)resolver)("cuMemAlloc", &allocate, 3020, 0,
                                                        &status) == 0);
    CHECK((status == CU_GET_PROC_ADDRESS_SUCCESS) == (version >= 12000));
    use_memory_calls(allocate, cuMemFree_v2, 3020);
}

static void try_version(enum resolver resolver, int version, cuuint64_t flags)
{
    void *allocate = ask(resolver, "cuMemAlloc", version, flags);
    void *release = ask(resolver, "cuMemFree", version, flags);
    void *itself = ask(resolver, "cuGetProcAddress", version, flags);

    CHECK(!ask(resolver, "cuMemAlloc_v2", version, flags) && !ask(resolver, "", version, flags));
    if (allocate && release)
        use_memory_calls(allocate, release, version);
    if (itself)
        use_resolver(itself, version);
}

int main(int argc, char **argv)
{
    CHECK(standin_use_device(0) == CUDA_SUCCESS);
    use_32_bit_forms(cuMemAlloc, cuMemFree);
    use_32_bit_forms(LOOK_UP(RTLD_DEFAULT, cuMemAlloc), LOOK_UP(RTLD_DEFAULT, cuMemFree));
    CHECK(cuGetProcAddress_v2(NULL, NULL, 12000, 0, NULL) == CUDA_ERROR_INVALID_VALUE);
    for (int i = 1; i < argc; i++) {
        for (enum resolver resolver = 0; resolver < RESOLVERS; resolver++) {
            for (cuuint64_t flags = 0; flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
                 flags++)
                try_version(resolver, (int)strtol(argv[i], NULL, 10), flags);
        }
    }
    return 0;
}
