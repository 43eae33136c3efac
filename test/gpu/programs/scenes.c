/* scenes SCENARIO: cases that random calls do not reach, on the stand-in's driver. */
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "memtrace.h"

#define OK(call) CHECK((int)(call) == 0)
#define UNIT STANDIN_GRANULARITY
#define TOO_MUCH ((size_t)1 << 40)

static CUmemAllocationProp memory_at(int type, int id)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = type, .id = id}};
}

static CUmemGenericAllocationHandle create(int device, size_t units)
{
    CUmemAllocationProp where = memory_at(CU_MEM_LOCATION_TYPE_DEVICE, device);
    CUmemGenericAllocationHandle handle;

    OK(cuMemCreate(&handle, units * UNIT, &where, 0));
    return handle;
}

/* A block of its own, which shows in the ledger how far the program had come. */
static void milestone(void)
{
    static size_t count;
    CUdeviceptr address;

    OK(cuMemAlloc_v2(&address, ++count));
}

static CUstream new_stream(unsigned flags)
{
    CUstream stream;

    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static void vmm_without_context(void)
{
    CUmemAllocationProp host = memory_at(CU_MEM_LOCATION_TYPE_DEVICE + 2, 0); /* HOST_NUMA */
    CUmemAllocationProp second = memory_at(CU_MEM_LOCATION_TYPE_DEVICE, 1);
    CUmemGenericAllocationHandle handle;

    OK(cuInit(0));
    create(1, 1);
    OK(cuMemCreate(&handle, 2 * UNIT, &host, 0));
    CHECK(cuMemCreate(&handle, TOO_MUCH, &second, 0) == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(cuMemCreate(&handle, UNIT, NULL, 0) == CUDA_ERROR_INVALID_VALUE);
}

/* Two mappings and two references end in each of the 24 orders. */
static void vmm_orders(void)
{
    CUdeviceptr base;

    OK(standin_use_device(0));
    OK(cuMemAddressReserve(&base, 2 * UNIT, 0, 0, 0));
    for (unsigned order = 0; order < 256; order++) {
        unsigned steps[] = {order & 3, order >> 2 & 3, order >> 4 & 3, order >> 6};
        if ((1U << steps[0] | 1U << steps[1] | 1U << steps[2] | 1U << steps[3]) != 15)
            continue;

        CUmemGenericAllocationHandle handles[2] = {create(0, 1)};
        OK(cuMemMap(base, UNIT, 0, handles[0], 0) || cuMemMap(base + UNIT, UNIT, 0, handles[0], 0));
        OK(cuMemRetainAllocationHandle(&handles[1], (void *)(base + UNIT + 5)));
        CHECK(cuMemUnmap(base, UNIT / 2) == CUDA_ERROR_INVALID_VALUE);
        for (int i = 0; i < 4; i++) {
            OK(steps[i] < 2 ? cuMemUnmap(base + steps[i] * UNIT, UNIT)
                            : cuMemRelease(handles[steps[i] - 2]));
            milestone();
        }
        CHECK(cuMemRelease(handles[0]) == CUDA_ERROR_INVALID_VALUE);
    }
}

static void vmm_placements(void)
{
    CUdeviceptr base;

    OK(cuInit(0) || cuMemAddressReserve(&base, 4 * UNIT, 0, 0, 0));
    CUmemGenericAllocationHandle handle = create(0, 1);
    OK(cuMemMap(base + UNIT, UNIT, 0, handle, 0) || cuMemMap(base + 3 * UNIT, UNIT, 0, handle, 0));
    OK(cuMemUnmap(base + UNIT, UNIT) || cuMemUnmap(base + 3 * UNIT, UNIT));
    OK(cuMemMap(base, UNIT, 0, handle, 0));
    printf("%llu\n", base);
}

/* As many as PyTorch maps on a large card, and unmapped by one call. */
static void vmm_many(void)
{
    const size_t count = 3000;
    CUdeviceptr base;

    OK(standin_use_device(0) || cuMemAddressReserve(&base, count * UNIT, 0, 0, 0));
    for (size_t i = 0; i < count; i++) {
        CUmemGenericAllocationHandle handle = create(0, 1);
        OK(cuMemMap(base + i * 7 % count * UNIT, UNIT, 0, handle, 0) || cuMemRelease(handle));
    }
    OK(cuMemUnmap(base + 100 * UNIT, (count - 300) * UNIT));
}

static void map_tile(CUarray array, unsigned x, CUmemGenericAllocationHandle handle)
{
    CUarrayMapInfo request = {.resourceType = CU_RESOURCE_TYPE_ARRAY,
                              .resource.array = array,
                              .subresource.sparseLevel.offsetX = x,
                              .memOperationType =
                                  handle ? CU_MEM_OPERATION_TYPE_MAP : CU_MEM_OPERATION_TYPE_UNMAP,
                              .memHandle.memHandle = handle};

    OK((x ? cuMemMapArrayAsync : cuMemMapArrayAsync_ptsz)(&request, 1, NULL));
    if (handle)
        OK(cuMemRelease(handle));
    milestone();
}

static void sparse_arrays(void)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {4096, 4096, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE};
    CUarray sparse, deferred;

    OK(standin_use_device(0) || cuArray3DCreate_v2(&sparse, &shape));
    map_tile(sparse, 0, create(0, 1));
    map_tile(sparse, 128, create(0, 2));
    map_tile(sparse, 0, create(0, 3));
    map_tile(sparse, 128, 0);
    OK(cuArrayDestroy(sparse));
    milestone();

    shape.Flags = CUDA_ARRAY3D_DEFERRED_MAPPING;
    OK(cuArray3DCreate_v2(&deferred, &shape));
    map_tile(deferred, 0, create(0, 4));
    OK(cuDevicePrimaryCtxReset_v2(0));
}

static void array_shapes(void)
{
    const struct cudaChannelFormatDesc bytes = {8, 0, 0, 0, cudaChannelFormatKindUnsigned};
    const struct cudaChannelFormatDesc bc1 = {8, 8, 8, 8,
                                              cudaChannelFormatKindUnsignedBlockCompressed1};
    const struct cudaChannelFormatDesc bc7 = {8, 8, 8, 8,
                                              cudaChannelFormatKindUnsignedBlockCompressed7};
    cudaArray_t array;
    cudaMipmappedArray_t levels;

    OK(cudaMallocArray(&array, &bytes, 1000, 0, 0));
    OK(cudaMallocArray(&array, &bc1, 10, 10, 0));
    OK(cudaMallocMipmappedArray(&levels, &bc7, (struct cudaExtent){16, 16, 0}, 5, 0));
    OK(cudaMallocMipmappedArray(&levels, &bytes, (struct cudaExtent){8, 2, 0}, 99, 0));
    OK(cudaMallocMipmappedArray(&levels, &bytes, (struct cudaExtent){4, 4, 6}, 99,
                                cudaArrayCubemap));
    OK(cudaMallocMipmappedArray(&levels, &bytes, (struct cudaExtent){2, 2, 8}, 0, 0));
}

static void imports(void)
{
    CUdeviceptr opened, pooled, external, base;
    CUmemGenericAllocationHandle foreign, again;
    char shared[64];

    OK(standin_use_device(0) || cuMemAddressReserve(&base, UNIT, 0, 0, 0));
    OK(cuIpcOpenMemHandle_v2(&opened, (CUipcMemHandle){{0}}, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuMemPoolImportPointer(&pooled, NULL, NULL));
    OK(cuExternalMemoryGetMappedBuffer(&external, NULL, NULL));
    OK(cuMemImportFromShareableHandle(&foreign, NULL, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    OK(cuMemMap(base, UNIT, 0, foreign, 0) || cuMemRetainAllocationHandle(&again, (void *)base));
    milestone();
    OK(cuIpcCloseMemHandle(opened) || cuMemFreeAsync(pooled, NULL) || cuMemFree_v2(external));
    OK(cuMemRelease(foreign) || cuMemUnmap(base, UNIT) || cuMemRelease(again));

    CUmemGenericAllocationHandle own = create(0, 1);
    OK(cuMemExportToShareableHandle(shared, own, CU_MEM_HANDLE_TYPE_WIN32, 0));
    OK(cuMemImportFromShareableHandle(&again, shared, CU_MEM_HANDLE_TYPE_WIN32));
    OK(cuMemRelease(own));
    milestone();
    OK(cuMemRelease(again));
}

static void pools_off_the_device(void)
{
    CUmemPoolProps host = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                           .location.type = CU_MEM_LOCATION_TYPE_DEVICE + 1};
    CUmemPoolProps managed = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED + 1,
                              .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemoryPool pools[2];
    CUdeviceptr address;

    OK(standin_use_device(1));
    OK(cuMemPoolCreate(&pools[0], &host) || cuMemPoolCreate(&pools[1], &managed));
    for (int i = 0; i < 2; i++) {
        OK(cuMemAllocFromPoolAsync(&address, 100 + i, pools[i], NULL));
        CHECK(cuMemAllocFromPoolAsync(&address, TOO_MUCH + i, pools[i], NULL) ==
              CUDA_ERROR_OUT_OF_MEMORY);
    }
    OK(cuMemAllocAsync(&address, 0, NULL) || cuMemFreeAsync(0, NULL));
    CHECK(cuMemFreeAsync(12345, NULL) == CUDA_ERROR_INVALID_VALUE);
}

static void gauges(void)
{
    CUmemPoolProps second = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                             .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1}};
    CUmemoryPool usual, own;
    CUdeviceptr plain, first, other;

    OK(standin_use_device(1) || cuMemAlloc_v2(&plain, 1000));
    OK(cuMemAllocAsync(&first, UNIT + 1, NULL));
    OK(cuMemPoolCreate(&own, &second) || cuMemAllocFromPoolAsync(&other, 10, own, NULL));
    OK(cuMemFreeAsync(first, NULL));
    CHECK(cuMemAlloc_v2(&plain, TOO_MUCH) == CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuDeviceGetDefaultMemPool(&usual, 1) || cuMemPoolTrimTo(usual, 0));
    OK(cuMemFreeAsync(other, NULL) || cuMemPoolDestroy(own));
    OK(cuMemAlloc_v2(&plain, 1000));
}

static CUdeviceptr add_allocation(CUgraphNode *node, CUgraph graph, int device, size_t size)
{
    CUDA_MEM_ALLOC_NODE_PARAMS parameters = {.bytesize = size};

    parameters.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    parameters.poolProps.location =
        (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    OK(cuGraphAddMemAllocNode(node, graph, NULL, 0, &parameters));
    return parameters.dptr;
}

/* The nodes are added in one order, and edges that come later make them run in another. */
static CUgraph tangled_graph(size_t size)
{
    CUgraph graph, child;
    CUgraphNode late, early, freeing, nested, inner;

    OK(cuGraphCreate(&graph, 0) || cuGraphCreate(&child, 0));
    add_allocation(&late, graph, 0, size);
    CUdeviceptr workspace = add_allocation(&early, graph, 0, 2 * size);
    OK(cuGraphAddMemFreeNode(&freeing, graph, &early, 1, workspace));
    OK(cuGraphAddMemFreeNode(&nested, child, &inner, 1,
                             add_allocation(&inner, child, 1, 3 * size)));
    OK(cuGraphAddChildGraphNode(&nested, graph, &freeing, 1, child));
    OK(cuGraphAddDependencies(graph, &nested, &late, 1));
    return graph;
}

static void graph_order_and_updates(void)
{
    CUgraphExec executable;
    CUgraphNode culprit;
    CUgraphExecUpdateResult outcome;

    OK(standin_use_device(0));
    OK(cuGraphInstantiateWithFlags(&executable, tangled_graph(100),
                                   CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    OK(cuGraphLaunch(executable, NULL));
    OK(cuGraphExecUpdate(executable, tangled_graph(1000), &culprit, &outcome));
    OK(cuGraphLaunch(executable, NULL) || cuGraphLaunch(executable, NULL));
    OK(cudaGraphExecUpdate(executable, tangled_graph(10000), &(cudaGraphExecUpdateResultInfo){0}));
    OK(cuGraphLaunch(executable, NULL));

    OK(cuGraphInstantiateWithFlags(&executable, tangled_graph(7), 0));
    OK(cuGraphLaunch(executable, NULL));
    CHECK(cuGraphLaunch(executable, NULL) == CUDA_ERROR_INVALID_VALUE);
}

static void graph_on_host_first(void)
{
    CUDA_MEM_ALLOC_NODE_PARAMS host = {.bytesize = 100,
                                       .poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE + 1};
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;

    OK(standin_use_device(0) || cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &host));
    add_allocation(&node, graph, 0, 200);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphLaunch(executable, NULL));
    OK(cuMemFreeAsync(host.dptr, NULL));
}

static void use_stream(CUstream stream)
{
    CUdeviceptr address;

    memtrace_range_push("work");
    OK(cuMemAllocAsync(&address, 4096, stream) || cuMemFreeAsync(address, stream));
    errno = EDOM;
    memtrace_range_pop();
    CHECK(errno == EDOM);
}

/* It is in the default mode, so an unsafe call would spoil the other thread's capture. */
static void *work_beside_capture(void *stream)
{
    CUdeviceptr address;

    OK(standin_use_device(0));
    memtrace_range_push("before it has a stream");
    use_stream(stream);
    CHECK(cuMemAllocAsync(&address, TOO_MUCH, stream) == CUDA_ERROR_OUT_OF_MEMORY);
    memtrace_range_pop();
    return NULL;
}

/* By the runtime, so that with STANDIN_UNSEEN_DRIVER no hook sees the capture begin. */
static void captures(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUgraph graph;
    pthread_t thread;
    CUdeviceptr plain;

    OK(standin_use_device(0));
    CUstream captured = new_stream(CU_STREAM_DEFAULT), other = new_stream(CU_STREAM_NON_BLOCKING);
    use_stream(captured);

    OK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    memtrace_step_begin("captured");
    use_stream(captured);
    CHECK(pthread_create(&thread, NULL, work_beside_capture, other) == 0);
    pthread_join(thread, NULL);
    /* As PyTorch's allocator does. */
    OK(cuThreadExchangeStreamCaptureMode(&mode) || cuMemAlloc_v2(&plain, 100));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    CHECK(mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    OK(cudaStreamEndCapture(captured, &graph));

    /* The program spoils this one itself, and a refused one never begins. */
    OK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    CHECK(cuStreamSynchronize(captured) != CUDA_SUCCESS);
    CHECK(cudaStreamEndCapture(captured, &graph) == cudaErrorStreamCaptureInvalidated);
    CHECK(cudaStreamBeginCapture(NULL, cudaStreamCaptureModeGlobal) != cudaSuccess);

    memtrace_step_begin("after");
    OK(cuCtxSynchronize());
}

static void capture_forms(void)
{
    CUgraph graph;
    CUgraphNode by_hand;
    CUgraphExec executable;

    OK(standin_use_device(0));
    for (int form = 0; form < 4; form++) {
        CUstream stream = form % 2 ? NULL : new_stream(CU_STREAM_DEFAULT);

        if (form < 2) {
            OK((stream ? cuStreamBeginCapture : cuStreamBeginCapture_ptsz)(stream));
        } else {
            OK(cuGraphCreate(&graph, 0));
            add_allocation(&by_hand, graph, 1, form);
            OK((stream ? cuStreamBeginCaptureToGraph : cuStreamBeginCaptureToGraph_ptsz)(
                stream, graph, &by_hand, NULL, 1, CU_STREAM_CAPTURE_MODE_GLOBAL));
        }
        use_stream(stream ? stream : CU_STREAM_PER_THREAD);
        OK(cuStreamEndCapture_ptsz(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphLaunch(executable, stream));
        if (stream)
            OK(cuStreamDestroy(stream));
        memtrace_step_begin("after");
    }
    OK(cuCtxSynchronize());
}

/* A stream and then a context end while marks are waiting on them. */
static void ends_under_marks(void)
{
    CUcontext context;

    memtrace_range_push("before CUDA");
    OK(standin_use_device(0));
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    use_stream(stream);
    OK(cuStreamDestroy_v2(stream));
    memtrace_step_begin("no stream");
    OK(cuDevicePrimaryCtxReset_v2(0));
    memtrace_step_begin("no context");

    OK(cuCtxCreate_v2(&context, 0, 1));
    use_stream(NULL);
    OK(cuCtxDestroy_v2(context) || cuCtxCreate_v2(&context, 0, 0));
    use_stream(NULL);
    OK(cuGreenCtxDestroy((CUgreenCtx)context) || cuCtxCreate_v2(&context, 0, 0));
    use_stream(NULL);
    memtrace_step_begin("after");
    OK(cuCtxSynchronize());
}

static void reset_under_created_context(void)
{
    CUcontext context;

    OK(cudaSetDevice(0));
    milestone();
    OK(cuCtxCreate_v2(&context, 0, 0));
    milestone();
    OK(cudaDeviceReset());
    milestone();
}

/* Like a driver's thread in a host function, it has a context and makes no hooked call. */
static void *open_a_range(void *context)
{
    OK(cuCtxSetCurrent(context));
    memtrace_range_push("host function");
    memtrace_range_pop();
    return NULL;
}

static void host_function(void)
{
    pthread_t thread;
    CUcontext context;

    OK(standin_use_device(0) || cuCtxGetCurrent(&context));
    use_stream(NULL);
    CHECK(pthread_create(&thread, NULL, open_a_range, context) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    _exit(0);
}

static void *hold_locks(void *unused)
{
    OK(standin_use_device(0));
    for (;;) {
        use_stream(NULL);
        OK(cuMemRelease(create(0, 1)));
    }
    return unused;
}

/* Each child makes calls that use every table, while a thread of its parent's may have held one. */
static void forks(void)
{
    pthread_t thread;
    CUcontext context;
    int status;

    OK(standin_use_device(1) || cuCtxGetCurrent(&context));
    CUmemGenericAllocationHandle handle = create(1, 1);
    use_stream(NULL);
    CHECK(pthread_create(&thread, NULL, hold_locks, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            memtrace_step_begin("child");
            CHECK(cuMemRelease(handle) && cuCtxDestroy_v2(context) && cuGraphExecDestroy(NULL));
            CHECK(cuMemPoolDestroy(NULL) && cuStreamDestroy_v2(NULL));
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"vmm-without-context", vmm_without_context},
        {"vmm-orders", vmm_orders},
        {"vmm-placements", vmm_placements},
        {"vmm-many", vmm_many},
        {"sparse-arrays", sparse_arrays},
        {"array-shapes", array_shapes},
        {"imports", imports},
        {"pools-off-the-device", pools_off_the_device},
        {"gauges", gauges},
        {"graph-order-and-updates", graph_order_and_updates},
        {"graph-on-host-first", graph_on_host_first},
        {"captures", captures},
        {"capture-forms", capture_forms},
        {"ends-under-marks", ends_under_marks},
        {"reset-under-created-context", reset_under_created_context},
        {"host-function", host_function},
        {"forks", forks},
        {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
