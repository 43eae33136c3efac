/* Requests for memory on the stand-in's device 1, whose outcome the arguments choose.
 *
 *   requests driver|runtime ERROR      asks by each family of calls, and each gives that error
 *   requests create|pool|graph TYPE ID takes one unit of memory at that location */
#include "check.h"

#define OK(call) CHECK((int)(call) == 0)
#define FAILS(call) CHECK((int)(call) == error)
#define UNIT STANDIN_GRANULARITY

static void ask_driver(int error, CUmemoryPool pool)
{
    CUmemAllocationProp device = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1}};
    CUmemAllocationProp host = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE + 2}};
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = 8, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 1};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CUarray array;
    size_t pitch;
    void *block;

    FAILS(cuMemAlloc_v2(&address, 100));
    FAILS(cuMemAllocPitch_v2(&address, &pitch, 100, 2, 4));
    FAILS(cuMemAllocManaged(&address, 100, CU_MEM_ATTACH_GLOBAL));
    FAILS(cuMemHostAlloc(&block, 100, 0));
    FAILS(cuMemHostRegister_v2(&shape, sizeof(shape), 0));
    FAILS(cuArray3DCreate_v2(&array, &shape));
    FAILS(cuMemAllocAsync(&address, 100, NULL));
    FAILS(cuMemAllocFromPoolAsync(&address, 100, pool, NULL));
    FAILS(cuMemCreate(&handle, UNIT, &device, 0));
    FAILS(cuMemCreate(&handle, UNIT, &host, 0));
}

static void ask_runtime(int error, CUmemoryPool pool)
{
    struct cudaChannelFormatDesc format = {.x = 32, .f = cudaChannelFormatKindFloat};
    struct cudaPitchedPtr box;
    cudaArray_t array;
    size_t pitch;
    void *block;

    FAILS(cudaMalloc(&block, 100));
    FAILS(cudaMallocPitch(&block, &pitch, 100, 2));
    FAILS(cudaMalloc3D(&box, (struct cudaExtent){100, 2, 2}));
    FAILS(cudaMallocManaged(&block, 100, cudaMemAttachGlobal));
    FAILS(cudaMallocHost(&block, 100));
    FAILS(cudaHostAlloc(&block, 100, 0));
    FAILS(cudaHostRegister(&format, sizeof(format), 0));
    FAILS(cudaMallocArray(&array, &format, 8, 0, 0));
    FAILS(cudaMallocAsync(&block, 100, NULL));
    FAILS(cudaMallocFromPoolAsync(&block, 100, pool, NULL));
}

static void take_at(const char *way, CUmemLocation location)
{
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemPoolProps kind = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUDA_MEM_ALLOC_NODE_PARAMS parameters = {.poolProps = kind, .bytesize = UNIT};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CUmemoryPool pool;
    CUgraphExec executable;
    CUgraphNode node;
    CUgraph graph;

    if (!strcmp(way, "create")) {
        OK(cuMemCreate(&handle, UNIT, &memory, 0) || cuMemRelease(handle));
    } else if (!strcmp(way, "pool")) {
        OK(cuMemPoolCreate(&pool, &kind) || cuMemAllocFromPoolAsync(&address, UNIT, pool, NULL));
    } else {
        OK(cuGraphCreate(&graph, 0) || cuGraphAddMemAllocNode(&node, graph, NULL, 0, &parameters));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphLaunch(executable, NULL));
    }
}

int main(int argc, char **argv)
{
    CUmemoryPool pool;

    CHECK(argc == 3 || argc == 4);
    OK(cudaSetDevice(1) || standin_use_device(1));

    int number = (int)strtol(argv[2], NULL, 0);
    if (argc == 4) {
        take_at(argv[1], (CUmemLocation){.type = number, .id = (int)strtol(argv[3], NULL, 0)});
        return 0;
    }
    OK(cuDeviceGetDefaultMemPool(&pool, 1));
    standin_fail_with(number);
    (strcmp(argv[1], "driver") ? ask_runtime : ask_driver)(number, pool);
    return 0;
}
