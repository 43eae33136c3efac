/* lagging STEPS PAUSE_US [leave]: steps whose stream runs behind the host. For example,
 *
 *   run_on_standin(folder, "lagging", 5, 2000, STANDIN_LAG_US=30000, MEMTRACE_GPU_TIME=1)
 *
 * It takes a plain block of 1 MiB on device 0, which it never frees. Each step is then:
 *
 *   step begin, push "forward", cuMemAllocAsync of 4 MiB, pause, pop, cuMemFreeAsync, step end,
 * pause
 *
 * So a step has six marks, and the stand-in reaches each STANDIN_LAG_US after its call. At the end
 * the program waits for its stream, so that the poll at exit finds all of them reached.
 *
 *   leave  it does not wait, so the marks of the last STANDIN_LAG_US stay unknown */
#include <unistd.h>

#include "check.h"
#include "memtrace.h"

#define MIB ((size_t)1 << 20)

static void step(CUstream stream, long pause_us)
{
    CUdeviceptr activations;

    memtrace_step_begin(NULL);
    memtrace_range_push("forward");
    CHECK(cuMemAllocAsync(&activations, 4 * MIB, stream) == CUDA_SUCCESS);
    usleep(pause_us);
    memtrace_range_pop();
    CHECK(cuMemFreeAsync(activations, stream) == CUDA_SUCCESS);
    memtrace_step_end();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 || argc == 4);

    long steps = strtol(argv[1], NULL, 10), pause_us = strtol(argv[2], NULL, 10);
    const char *mode = argc == 4 ? argv[3] : "";
    CUcontext context;
    CUstream stream;
    CUdeviceptr weights;

    CHECK(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    CHECK(cuCtxSetCurrent(context) == CUDA_SUCCESS);
    CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT) == CUDA_SUCCESS);
    CHECK(cuMemAlloc_v2(&weights, MIB) == CUDA_SUCCESS);
    for (long i = 0; i < steps; i++) {
        step(stream, pause_us);
        usleep(pause_us);
    }
    if (strcmp(mode, "leave"))
        CHECK(cuCtxSynchronize() == CUDA_SUCCESS);
    return 0;
}
