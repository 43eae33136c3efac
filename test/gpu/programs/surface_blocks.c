/* The `surface` program's blocks, but for those of graphs. */
#include <sys/mman.h>

#include "surface.h"

#define TOO_MUCH ((size_t)1 << 42)

static size_t draw_device_size(void)
{
    return draw(16) ? draw_size() : TOO_MUCH;
}

static void fill(struct block *block, int result, enum kind kind, int space, size_t size)
{
    if (!note_allocation(result, space, size))
        return;
    block->kind = kind;
    block->space = space;
    block->size = size;
    block->context = kind == POOLED || kind == VIRTUAL ? NULL : context;
}

void make_plain(struct block *block)
{
    size_t size = draw_device_size();
    fill(
        block,
        BY_LAYER(VIA(cuMemAlloc_v2)(&block->address, size), VIA(cudaMalloc)(&block->pointer, size)),
        PLAIN, device, size);
}

void make_pitched(struct block *block)
{
    size_t width = 1 + draw(3000), height = 1 + draw(200), depth = 1 + draw(4), pitch = 0;
    struct cudaPitchedPtr box = {0};
    int result;

    if (route_is_runtime(route) && draw(2)) {
        result = VIA(cudaMalloc3D)(&box, (struct cudaExtent){width, height, depth});
        block->pointer = box.ptr;
        pitch = box.pitch;
    } else {
        result =
            BY_LAYER(VIA(cuMemAllocPitch_v2)(&block->address, &pitch, width, height * depth, 8),
                     VIA(cudaMallocPitch)(&block->pointer, &pitch, width, height * depth));
    }
    fill(block, result, PLAIN, device, (result ? width : pitch) * height * depth);
}

void make_managed(struct block *block)
{
    size_t size = draw_size();
    fill(block,
         BY_LAYER(VIA(cuMemAllocManaged)(&block->address, size, CU_MEM_ATTACH_GLOBAL),
                  VIA(cudaMallocManaged)(&block->pointer, size, cudaMemAttachGlobal)),
         PLAIN, MANAGED, size);
}

void make_pinned(struct block *block)
{
    size_t size = draw_size();
    void **pointer = &block->pointer;
    int result;

    if (draw(2))
        result = BY_LAYER(VIA(cuMemHostAlloc)(pointer, size, CU_MEMHOSTALLOC_PORTABLE),
                          VIA(cudaHostAlloc)(pointer, size, cudaHostAllocPortable));
    else
        result =
            BY_LAYER(VIA(cuMemAllocHost_v2)(pointer, size), VIA(cudaMallocHost)(pointer, size));
    fill(block, result, HOST, PINNED, size);
    if (!result)
        memset(*pointer, 1, size);
}

void make_registered(struct block *block)
{
    size_t size = draw_size();
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    block->pointer = memory;
    fill(block,
         BY_LAYER((draw(2) ? ON_STANDIN(VIA_AT(cuMemHostRegister, 4000), cuMemHostRegister_v2)
                           : VIA(cuMemHostRegister_v2))(memory, size, 0),
                  VIA(cudaHostRegister)(memory, size, 0)),
         REGISTERED, PINNED, size);
}

void make_array(struct block *block)
{
    static const struct {
        CUarray_format name;
        unsigned channels, bytes;
        struct cudaChannelFormatDesc described;
    } formats[] = {
        {CU_AD_FORMAT_UNSIGNED_INT8, 4, 4, {8, 8, 8, 8, cudaChannelFormatKindUnsigned}},
        {CU_AD_FORMAT_HALF, 1, 2, {16, 0, 0, 0, cudaChannelFormatKindFloat}},
        {CU_AD_FORMAT_FLOAT, 2, 8, {32, 32, 0, 0, cudaChannelFormatKindFloat}},
    };
    __auto_type format = &formats[draw(3)];
    const struct cudaChannelFormatDesc *described = &format->described;
    unsigned form = draw(3), flags = form && draw(2) ? CUDA_ARRAY3D_LAYERED : 0;
    struct cudaExtent extent = {2 + 2 * draw(60), 2 + 2 * draw(60), form ? 2 + 2 * draw(4) : 0};
    CUDA_ARRAY_DESCRIPTOR flat = {extent.width, extent.height, format->name, format->channels};
    CUDA_ARRAY3D_DESCRIPTOR box = {extent.width, extent.height,    extent.depth,
                                   format->name, format->channels, flags};
    size_t size = extent.width * extent.height * (form ? extent.depth : 1) * format->bytes;
    void *handle = &block->pointer;

    if (form == 0)
        fill(block,
             BY_LAYER(VIA(cuArrayCreate_v2)(handle, &flat),
                      VIA(cudaMallocArray)(handle, described, extent.width, extent.height, 0)),
             ARRAY, device, size);
    else if (form == 1)
        fill(block,
             BY_LAYER(VIA(cuArray3DCreate_v2)(handle, &box),
                      VIA(cudaMalloc3DArray)(handle, described, extent, flags)),
             ARRAY, device, size);
    else
        fill(block,
             BY_LAYER(VIA(cuMipmappedArrayCreate)(handle, &box, 2),
                      VIA(cudaMallocMipmappedArray)(handle, described, extent, 2, flags)),
             MIPMAP, device, size + size / (flags ? 4 : 8));
}

static CUmemoryPool open_pool(int ordinal, bool is_new)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
    struct cudaMemPoolProps runtime_properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
    CUmemoryPool pool;

    if (is_new)
        MUST(BY_LAYER(VIA(cuMemPoolCreate)(&pool, &properties),
                      VIA(cudaMemPoolCreate)(&pool, &runtime_properties)));
    else
        MUST(BY_LAYER(VIA(cuDeviceGetDefaultMemPool)(&pool, ordinal),
                      VIA(cudaDeviceGetDefaultMemPool)(&pool, ordinal)));
    return pool;
}

/* The pool may be another device's, and a new one is destroyed while its block lives. */
void make_pooled(struct block *block)
{
    size_t size = draw_device_size();
    CUstream stream = draw_stream();
    bool per_thread = draw(2), is_new = draw(2);
    int ordinal = (int)draw(device_count);

    if (draw(2)) {
        fill(block,
             BY_LAYER(VIA_FORM(cuMemAllocAsync, per_thread)(&block->address, size, stream),
                      VIA_FORM(cudaMallocAsync, per_thread)(&block->pointer, size, stream)),
             POOLED, device, size);
        finish_stream(stream, per_thread);
        return;
    }

    CUmemoryPool pool = open_pool(ordinal, is_new);
    fill(block,
         BY_LAYER(
             VIA_FORM(cuMemAllocFromPoolAsync, per_thread)(&block->address, size, pool, stream),
             VIA_FORM(cudaMallocFromPoolAsync, per_thread)(&block->pointer, size, pool, stream)),
         POOLED, ordinal, size);
    finish_stream(stream, per_thread);
    if (is_new)
        MUST(BY_LAYER(VIA(cuMemPoolDestroy)(pool), VIA(cudaMemPoolDestroy)(pool)));
    else
        MUST(BY_LAYER(VIA(cuMemPoolTrimTo)(pool, 0), VIA(cudaMemPoolTrimTo)(pool, 0)));
}

void make_virtual(struct block *block)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)draw(device_count)}};
    size_t size;

    MUST(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size = draw(16) ? size : TOO_MUCH;
    fill(block, VIA(cuMemCreate)(&block->handle, size, &properties, 0), VIRTUAL,
         properties.location.id, size);
    if (block->kind == VIRTUAL) {
        block->references = 1;
        MUST(cuMemAddressReserve(&block->address, 2 * size, 0, 0, 0));
    }
}

static void change_virtual(struct block *block)
{
    unsigned half = draw(2), choice = draw(4);
    CUdeviceptr address = block->address + half * block->size;

    if (block->is_mapped[0] && block->is_mapped[1] && choice == 0) {
        MUST(VIA(cuMemUnmap)(block->address, 2 * block->size));
        block->is_mapped[0] = block->is_mapped[1] = false;
    } else if (block->is_mapped[half] && choice == 1) {
        MUST(VIA(cuMemRetainAllocationHandle)(&block->handle,
                                              (void *)(address + draw(block->size))));
        block->references++;
    } else if (block->is_mapped[half] && (choice == 2 || !block->references)) {
        MUST(VIA(cuMemUnmap)(address, block->size));
        block->is_mapped[half] = false;
    } else if (block->references && (block->is_mapped[half] || choice == 3)) {
        MUST(VIA(cuMemRelease)(block->handle));
        block->references--;
    } else if (block->references) {
        MUST(VIA(cuMemMap)(address, block->size, 0, block->handle, 0));
        block->is_mapped[half] = true;
    }
}

static bool holds_memory(const struct block *block)
{
    return block->references || block->is_mapped[0] || block->is_mapped[1];
}

static void free_in_any_way(const struct block *block)
{
    bool per_thread = draw(2);

    if (block->kind == FROM_GRAPH && draw(3) == 0) {
        free_by_graph(block->address);
    } else if (block->kind == PLAIN || draw(2)) {
        MUST(BY_LAYER(VIA(cuMemFree_v2)(block->address), VIA(cudaFree)(block->pointer)));
    } else {
        CUstream stream = draw_stream();
        MUST(BY_LAYER(VIA_FORM(cuMemFreeAsync, per_thread)(block->address, stream),
                      VIA_FORM(cudaFreeAsync, per_thread)(block->pointer, stream)));
        finish_stream(stream, per_thread);
    }
}

void use_block(struct block *block)
{
    void *pointer = block->pointer;

    switch (block->kind) {
    case HOST:
        MUST(BY_LAYER(VIA(cuMemFreeHost)(pointer), VIA(cudaFreeHost)(pointer)));
        break;
    case REGISTERED:
        MUST(BY_LAYER(VIA(cuMemHostUnregister)(pointer), VIA(cudaHostUnregister)(pointer)));
        break;
    case ARRAY:
        MUST(BY_LAYER(VIA(cuArrayDestroy)(pointer), VIA(cudaFreeArray)(pointer)));
        break;
    case MIPMAP:
        MUST(BY_LAYER(VIA(cuMipmappedArrayDestroy)(pointer), VIA(cudaFreeMipmappedArray)(pointer)));
        break;
    case VIRTUAL:
        for (int step = 0; step < 4 && holds_memory(block); step++)
            change_virtual(block);
        if (holds_memory(block))
            return;
        MUST(cuMemAddressFree(block->address, 2 * block->size));
        break;
    default:
        free_in_any_way(block);
    }
    forget_block(block);
}

void forget_block(struct block *block)
{
    note_free(block->space, block->size);
    if (block->kind == REGISTERED)
        munmap(block->pointer, block->size);
    *block = (struct block){0};
}
