/* The calls that return pointers to the driver's functions: cuGetProcAddress, through which cudart
 * and the math libraries get all of theirs, and the runtime's versions of it. */
#include "../own_work.h"
#include "hook.h"

/* The newest CUDA whose ABIs the rows of the table were checked against. */
#define NEWEST_KNOWN_VERSION 13000

struct resolver_request {
    const char *base_name;
    int version;
    cuuint64_t flags;
    void *resolver; /* the function that answered */
    bool is_v2;     /* it was cuGetProcAddress_v2 */
};

/* What the driver gives for the same request at the newest version that we know, or NULL. */
static void *known_answer(const struct resolver_request *request)
{
    __typeof__(cuGetProcAddress_v2) *ask = request->resolver;
    if (!request->is_v2)
        ask = DEFINITION_BESIDE(cuGetProcAddress_v2, request->resolver);

    struct own_work work = own_work_begin();
    void *answer = NULL;

    if (ask && ask(request->base_name, &answer, NEWEST_KNOWN_VERSION, request->flags, NULL))
        answer = NULL;
    own_work_end(work);
    return answer;
}

static void wrap_answer(const struct resolver_request *request, void **answer)
{
    if (!request->base_name || !answer || !*answer || !record_is_on())
        return;

    bool per_thread = request->flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    struct wrapped *hook = hook_by_request(request->base_name, request->version, per_thread);
    if (!hook || real_behind(hook, *answer))
        return;
    if (request->version > NEWEST_KNOWN_VERSION && known_answer(request) != *answer)
        warn_of_unseen_calls(
            &hook->has_warned, request->base_name,
            "this version of CUDA has a form of it that memtrace does not know. Upgrade memtrace");
    else
        *answer = wrapper_for(hook, *answer);
}

static CUresult resolve_v1(__typeof__(cuGetProcAddress) *real, const char *name, void **answer,
                           int version, cuuint64_t flags)
{
    CUresult result = real(name, answer, version, flags);

    if (result == CUDA_SUCCESS)
        wrap_answer(&(struct resolver_request){name, version, flags, real, false}, answer);
    return result;
}

static CUresult resolve_v2(__typeof__(cuGetProcAddress_v2) *real, const char *name, void **answer,
                           int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    CUresult result = real(name, answer, version, flags, status);

    if (result == CUDA_SUCCESS)
        wrap_answer(&(struct resolver_request){name, version, flags, real, true}, answer);
    return result;
}

_Static_assert((int)cudaEnableLegacyStream == CU_GET_PROC_ADDRESS_LEGACY_STREAM &&
                   (int)cudaEnablePerThreadDefaultStream ==
                       CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
               "the runtime's flags are passed to the driver as they are");

/* If the runtime asked a resolver that is already wrapped, its answer is a wrapper, and is left
 * alone. `default_stream` is what cudaEnableDefault means to this form of the call. */
static cudaError_t entry_point_by_version(__typeof__(cudaGetDriverEntryPointByVersion) *real,
                                          const char *name, void **answer, unsigned version,
                                          unsigned long long flags,
                                          enum cudaDriverEntryPointQueryResult *status,
                                          cuuint64_t default_stream)
{
    cudaError_t result = real(name, answer, version, flags, status);
    struct resolver_request request = {name, (int)version, flags ? flags : default_stream, real,
                                       false};

    if (result == cudaSuccess)
        wrap_answer(&request, answer);
    return result;
}

/* Returns 0 if the runtime does not give its version. Nothing is wrapped then. */
static int version_of_runtime(const void *function)
{
    __typeof__(cudaRuntimeGetVersion) *ask = DEFINITION_BESIDE(cudaRuntimeGetVersion, function);
    struct own_work work = own_work_begin();
    int version = 0;

    if (ask && ask(&version))
        version = 0;
    own_work_end(work);
    return version;
}

/* Before CUDA 12 this call had no `status`: it is passed on and never read. */
static cudaError_t entry_point(__typeof__(cudaGetDriverEntryPoint) *real, const char *name,
                               void **answer, unsigned long long flags,
                               enum cudaDriverEntryPointQueryResult *status,
                               cuuint64_t default_stream)
{
    cudaError_t result = real(name, answer, flags, status);

    if (result == cudaSuccess && record_is_on()) {
        int version = version_of_runtime(real);
        struct resolver_request request = {name, version, flags ? flags : default_stream, real,
                                           false};
        wrap_answer(&request, answer);
    }
    return result;
}

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuGetProcAddress, "cuGetProcAddress", 11030,                                            \
           (const char *name, void **answer, int version, cuuint64_t flags),                       \
           resolve_v1(real, name, answer, version, flags))                                         \
    DRIVER(cuGetProcAddress_v2, "cuGetProcAddress", 12000,                                         \
           (const char *name, void **answer, int version, cuuint64_t flags,                        \
            CUdriverProcAddressQueryResult *status),                                               \
           resolve_v2(real, name, answer, version, flags, status))                                 \
    RUNTIME(cudaGetDriverEntryPoint,                                                               \
            (const char *name, void **answer, unsigned long long flags,                            \
             enum cudaDriverEntryPointQueryResult *status),                                        \
            entry_point(real, name, answer, flags, status, cudaEnableLegacyStream))                \
    RUNTIME(cudaGetDriverEntryPoint_ptsz,                                                          \
            (const char *name, void **answer, unsigned long long flags,                            \
             enum cudaDriverEntryPointQueryResult *status),                                        \
            entry_point(real, name, answer, flags, status, cudaEnablePerThreadDefaultStream))      \
    RUNTIME(cudaGetDriverEntryPointByVersion,                                                      \
            (const char *name, void **answer, unsigned version, unsigned long long flags,          \
             enum cudaDriverEntryPointQueryResult *status),                                        \
            entry_point_by_version(real, name, answer, version, flags, status,                     \
                                   cudaEnableLegacyStream))                                        \
    RUNTIME(cudaGetDriverEntryPointByVersion_ptsz,                                                 \
            (const char *name, void **answer, unsigned version, unsigned long long flags,          \
             enum cudaDriverEntryPointQueryResult *status),                                        \
            entry_point_by_version(real, name, answer, version, flags, status,                     \
                                   cudaEnablePerThreadDefaultStream))

HOOK_TABLE(resolver_hooks, ROWS);
