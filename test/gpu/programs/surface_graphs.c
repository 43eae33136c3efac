/* The `surface` program's graphs. Each allocates a workspace, allocates a result, and frees the
 * workspace either before or after that. */
#include "surface.h"

struct recipe {
    int space;
    size_t workspace, result;
    bool frees_first;
    CUdeviceptr result_address;
};

static CUdeviceptr add_allocation(CUgraph graph, CUgraphNode *last, int space, size_t size)
{
    CUgraphNode before = *last;
    CUDA_MEM_ALLOC_NODE_PARAMS parameters = {.bytesize = size};

    parameters.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    parameters.poolProps.location =
        (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = space};
    MUST(cuGraphAddMemAllocNode(last, graph, before ? &before : NULL, before != NULL, &parameters));
    return parameters.dptr;
}

static void add_free(CUgraph graph, CUgraphNode *last, CUdeviceptr address)
{
    CUgraphNode before = *last;
    MUST(cuGraphAddMemFreeNode(last, graph, before ? &before : NULL, before != NULL, address));
}

static CUgraph build_by_hand(struct recipe *recipe)
{
    CUgraph graph;
    CUgraphNode last = NULL;

    MUST(cuGraphCreate(&graph, 0));
    CUdeviceptr workspace = add_allocation(graph, &last, recipe->space, recipe->workspace);
    if (recipe->frees_first)
        add_free(graph, &last, workspace);
    recipe->result_address = add_allocation(graph, &last, recipe->space, recipe->result);
    if (!recipe->frees_first)
        add_free(graph, &last, workspace);
    return graph;
}

static CUdeviceptr capture_allocation(CUstream stream, size_t size)
{
    CUdeviceptr address;

    MUST(BY_LAYER(VIA_FORM(cuMemAllocAsync, !stream)(&address, size, stream),
                  VIA_FORM(cudaMallocAsync, !stream)((void **)&address, size, stream)));
    return address;
}

static void capture_free(CUstream stream, CUdeviceptr address)
{
    MUST(BY_LAYER(VIA_FORM(cuMemFreeAsync, !stream)(address, stream),
                  VIA_FORM(cudaFreeAsync, !stream)((void *)address, stream)));
}

/* Other threads use the legacy stream and make unsafe calls, so only a lone one can capture on a
 * blocking stream or in the global mode. */
static CUgraph build_by_capture(struct recipe *recipe)
{
    CUstream stream = NULL;
    CUgraph graph;

    if (!is_alone || draw(2))
        MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MUST(VIA_FORM(cuStreamBeginCapture_v2, !stream)(
        stream, is_alone ? CU_STREAM_CAPTURE_MODE_GLOBAL : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));

    CUdeviceptr workspace = capture_allocation(stream, recipe->workspace);
    if (recipe->frees_first)
        capture_free(stream, workspace);
    recipe->result_address = capture_allocation(stream, recipe->result);
    if (!recipe->frees_first)
        capture_free(stream, workspace);
    MUST(VIA_FORM(cuStreamEndCapture, !stream)(stream, &graph));
    finish_stream(stream, true);
    return graph;
}

static CUgraphExec instantiate(CUgraph graph, bool frees_on_launch)
{
    unsigned long long flags =
        frees_on_launch ? CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH : 0;
    unsigned form = draw(3);
    bool per_thread = draw(2);
    CUgraphExec made;

    if (form == 0)
        MUST(BY_LAYER(VIA_FORM(cuGraphInstantiateWithParams, per_thread)(
                          &made, graph, &(CUDA_GRAPH_INSTANTIATE_PARAMS){.flags = flags}),
                      VIA_FORM(cudaGraphInstantiateWithParams, per_thread)(
                          &made, graph, &(cudaGraphInstantiateParams){.flags = flags})));
    else if (form == 1 && route_is_runtime(route))
        MUST(VIA(cudaGraphInstantiate)(&made, graph, flags));
    else if (form == 1 && !flags)
        MUST((per_thread ? ON_STANDIN(VIA_AT(cuGraphInstantiate, 10000), cuGraphInstantiate_v2)
                         : VIA_AT(cuGraphInstantiate_v2, 11000))(&made, graph, NULL, NULL, 0));
    else
        MUST(BY_LAYER(VIA(cuGraphInstantiateWithFlags)(&made, graph, flags),
                      VIA(cudaGraphInstantiateWithFlags)(&made, graph, flags)));
    return made;
}

static int launch(CUgraphExec executable)
{
    CUstream stream = draw_stream();
    bool per_thread = draw(2);
    int result = BY_LAYER(VIA_FORM(cuGraphLaunch, per_thread)(executable, stream),
                          VIA_FORM(cudaGraphLaunch, per_thread)(executable, stream));

    finish_stream(stream, per_thread);
    return result;
}

static void destroy(CUgraphExec executable, CUgraph graph)
{
    MUST(BY_LAYER(VIA(cuGraphExecDestroy)(executable), VIA(cudaGraphExecDestroy)(executable)));
    MUST(cuGraphDestroy(graph));
}

static void note_launch(const struct recipe *recipe, struct block *block)
{
    if (block->kind != EMPTY)
        forget_block(block);
    note_allocation(0, recipe->space, recipe->workspace);
    if (recipe->frees_first)
        note_free(recipe->space, recipe->workspace);
    note_allocation(0, recipe->space, recipe->result);
    if (!recipe->frees_first)
        note_free(recipe->space, recipe->workspace);
    *block = (struct block){.kind = FROM_GRAPH,
                            .space = recipe->space,
                            .size = recipe->result,
                            .address = recipe->result_address};
}

/* The last launch's result outlives its graph. */
void make_by_graph(struct block *block)
{
    struct recipe recipe = {
        .space = device, .workspace = draw_size(), .result = draw_size(), .frees_first = draw(2)};
    bool frees_on_launch = draw(2);
    CUgraph graph = draw(2) ? build_by_hand(&recipe) : build_by_capture(&recipe);
    CUgraphExec executable = instantiate(graph, frees_on_launch);

    for (unsigned launches = draw(4); launches; launches--) {
        if (block->kind != EMPTY && (!frees_on_launch || draw(4) == 0))
            use_block(block);

        int result = launch(executable);
        if (result)
            note_allocation(result, recipe.space, recipe.workspace + recipe.result);
        else
            note_launch(&recipe, block);
    }
    destroy(executable, graph);
    if (draw(4) == 0)
        MUST(BY_LAYER(VIA(cuDeviceGraphMemTrim)(device), VIA(cudaDeviceGraphMemTrim)(device)));
}

void free_by_graph(CUdeviceptr address)
{
    CUgraph graph;
    CUgraphNode last = NULL;

    MUST(cuGraphCreate(&graph, 0));
    add_free(graph, &last, address);

    CUgraphExec executable = instantiate(graph, false);
    MUST(launch(executable));
    destroy(executable, graph);
}
