/* edges SCENARIO: unusual calls by the route in $ROUTE. It prints all that a caller could observe,
 * for comparison with an untraced run. */
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "routes.h"

#define SENTINEL_ERRNO EDOM
#define TOO_MUCH ((size_t)1 << 40)

static struct route route;

static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address = 0;

    errno = SENTINEL_ERRNO;
    int result = route_alloc(&route, &address, size);
    printf("alloc %zu: result %d, errno %d, %s\n", size, result, errno, address ? "block" : "NULL");
    return address;
}

static void release(CUdeviceptr address)
{
    errno = SENTINEL_ERRNO;
    int result = route_free(&route, address);
    printf("free: result %d, errno %d\n", result, errno);
}

static void use_device(int ordinal)
{
    CHECK(standin_use_device(ordinal) == CUDA_SUCCESS);
}

static void nothing_asked(void)
{
    use_device(0);
    allocate(100);
    allocate(0);
    release(0);
}

static void failing_frees(void)
{
    use_device(1);
    CUdeviceptr kept = allocate(1000), freed_twice = allocate(200), freed_late = allocate(30);

    release(kept + 8);
    release(freed_twice);
    release(freed_twice);
    standin_fail_with(CUDA_ERROR_ILLEGAL_ADDRESS);
    release(kept);
    release(freed_late);
    standin_fail_with(CUDA_SUCCESS);
    allocate(4);
    release(freed_late);
}

static void deinitialized(void)
{
    use_device(0);
    CUdeviceptr address = allocate(100);

    standin_fail_with(CUDA_ERROR_DEINITIALIZED);
    allocate(200);
    release(address);
}

static void last_error(void)
{
    use_device(1);
    allocate(TOO_MUCH);
    release(allocate(100));
    printf("last error %d\n", cudaGetLastError());
    release(allocate(200));
    printf("last error %d\n", cudaGetLastError());
}

static void no_context(void)
{
    CUcontext context;

    CHECK(cuInit(0) == CUDA_SUCCESS);
    allocate(100);
    CHECK(cuCtxGetCurrent(&context) == CUDA_SUCCESS);
    printf("%s\n", context ? "a context" : "no context");
}

static void no_room_for_a_context(void)
{
    CHECK(cudaSetDevice(1) == cudaSuccess && cuCtxSetCurrent(NULL) == CUDA_SUCCESS);
    standin_fail_with(CUDA_ERROR_OUT_OF_MEMORY);
    allocate(100);
    printf("last error %d\n", cudaGetLastError());
}

/* The first call's lookups discard the error. */
static void pending_dlerror(void)
{
    char long_name[5000] = {0};
    CUdeviceptr address = 0;

    use_device(0);
    memset(long_name, 'x', sizeof(long_name) - 1);
    CHECK(!dlsym(RTLD_DEFAULT, long_name));
    CHECK(route_alloc(&route, &address, 100) == 0 && route_free(&route, address) == 0);
    CHECK(dlsym(RTLD_DEFAULT, "strtol"));
}

static void null_result(void)
{
    use_device(1);
    printf("result %d\n", route.driver_alloc ? (int)route.driver_alloc(NULL, 100)
                                             : (int)route.runtime_alloc(NULL, 100));
}

static void forked(void)
{
    use_device(1);
    CUdeviceptr address = allocate(100);
    int status;

    fflush(stdout);
    if (fork() == 0) {
        allocate(200);
        release(address);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"nothing-asked", nothing_asked},
        {"failing-frees", failing_frees},
        {"deinitialized", deinitialized},
        {"last-error", last_error},
        {"no-context", no_context},
        {"no-room-for-a-context", no_room_for_a_context},
        {"pending-dlerror", pending_dlerror},
        {"null-result", null_result},
        {"forked", forked},
        {NULL, NULL},
    };
    const char *name = getenv("ROUTE");

    CHECK(name);
    route = route_open(name);
    return run_scenario(scenarios, argc, argv);
}
