/* few_queries SCENARIO: uses none of the calls that terse-driver.map and bare-driver.map hide. */
#include "check.h"

#define OK(call) CHECK((int)(call) == 0)

static void allocate(size_t size)
{
    CUdeviceptr address;

    OK(cuMemAlloc_v2(&address, size));
}

static void run_out(void)
{
    CUdeviceptr address;

    OK(standin_use_device(0));
    allocate(1000);
    CHECK(cuMemAlloc_v2(&address, (size_t)1 << 40) == CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAllocAsync(&address, 1000, NULL));
}

static void reset(void)
{
    OK(standin_use_device(0));
    allocate(1000);
    OK(cuDevicePrimaryCtxReset_v2(0));
}

static void release(void)
{
    OK(standin_use_device(0));
    allocate(1000);
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

static void destroy(void)
{
    CUcontext context;

    OK(standin_use_device(0));
    allocate(1000);
    OK(cuCtxCreate_v2(&context, 0, 0));
    allocate(200);
    OK(cuCtxDestroy_v2(context));
}

static void runtime(void)
{
    CUstream stream;
    cudaGraph_t graph;
    void *block;

    OK(cudaSetDevice(0) || cudaMalloc(&block, 1000) || cudaDeviceReset());
    OK(cudaSetDevice(1) || cudaMalloc(&block, 200) || cudaMallocAsync(&block, 30, NULL));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&block, 4, stream));
    OK(cudaStreamEndCapture(stream, &graph));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"run-out", run_out}, {"reset", reset},     {"release", release},
        {"destroy", destroy}, {"runtime", runtime}, {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
