/* Arrays. The driver does not say how large one is, so its size is that of its texels, without the
 * padding that the layout adds. */
#include "account.h"
#include "base/memory.h"
#include "contexts.h"
#include "hook.h"
#include "vmm.h"

_Static_assert(cudaArrayLayered == CUDA_ARRAY3D_LAYERED &&
                   cudaArrayCubemap == CUDA_ARRAY3D_CUBEMAP &&
                   cudaArraySparse == CUDA_ARRAY3D_SPARSE &&
                   cudaArrayDeferredMapping == CUDA_ARRAY3D_DEFERRED_MAPPING,
               "one set of flags serves both layers");

struct texel {
    uint64_t bits;
    bool is_compressed; /* in tiles of four by four */
};

struct array_shape {
    struct texel texel;
    uint64_t width, height, depth; /* 0 for a dimension that it lacks */
    unsigned flags, levels;
};

/* Formats whose name fixes the number of channels. Those that are given as numbers are newer than
 * CUDA 12.0. */
static const struct {
    unsigned first, last;
    struct texel texel;
} whole_formats[] = {
    {CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB, {4, true}},
    {CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC3_UNORM_SRGB, {8, true}},
    {CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM, {4, true}},
    {CU_AD_FORMAT_BC5_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB, {8, true}},
    {CU_AD_FORMAT_NV12, CU_AD_FORMAT_NV12, {12, false}},
    {0x50, 0x50, {32, false}}, /* UNORM_INT_101010_2 */
    {0x9f, 0xa1, {24, false}}, /* P010, P016 */
    {0xa2, 0xa2, {16, false}}, /* NV16 */
    {0xa3, 0xa4, {32, false}}, /* P210, P216 */
    {0xa5, 0xa5, {16, false}}, /* YUY2 */
    {0xa6, 0xa9, {32, false}}, /* Y210, Y216, AYUV, Y410 */
    {0xb1, 0xb1, {64, false}}, /* Y416 */
    {0xb2, 0xb2, {24, false}}, /* Y444_PLANAR8 */
    {0xb3, 0xb3, {48, false}}, /* Y444_PLANAR10 */
    {0xb4, 0xb4, {24, false}}, /* YUV444_8bit_SemiPlanar */
    {0xb5, 0xb5, {48, false}}, /* YUV444_16bit_SemiPlanar */
};

/* A format from a later release is guessed to have a byte for each channel. */
static unsigned channel_bits(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 32;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 16;
    default:
        return 8;
    }
}

static struct texel driver_texel(CUarray_format format, unsigned channels)
{
    for (size_t i = 0; i < COUNT_OF(whole_formats); i++) {
        if (format >= whole_formats[i].first && format <= whole_formats[i].last)
            return whole_formats[i].texel;
    }
    return (struct texel){.bits = (uint64_t)channel_bits(format) * channels};
}

static struct texel runtime_texel(const struct cudaChannelFormatDesc *format)
{
    switch (format->f) {
    case cudaChannelFormatKindUnsignedBlockCompressed1 ... cudaChannelFormatKindUnsignedBlockCompressed7SRGB:
        /* The driver and the runtime list these formats in the same order. */
        return driver_texel(CU_AD_FORMAT_BC1_UNORM +
                                (format->f - cudaChannelFormatKindUnsignedBlockCompressed1),
                            0);
    case cudaChannelFormatKindNV12:
        return driver_texel(CU_AD_FORMAT_NV12, 0);
    default:
        return (struct texel){.bits = (unsigned)format->x + format->y + format->z + format->w};
    }
}

static struct array_shape flat_shape(const CUDA_ARRAY_DESCRIPTOR *array)
{
    if (!array)
        return (struct array_shape){0};
    return (struct array_shape){
        driver_texel(array->Format, array->NumChannels), array->Width, array->Height, 0, 0, 1};
}

static struct array_shape driver_shape(const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned levels)
{
    if (!array)
        return (struct array_shape){0};
    return (struct array_shape){driver_texel(array->Format, array->NumChannels),
                                array->Width,
                                array->Height,
                                array->Depth,
                                array->Flags,
                                levels};
}

static struct array_shape runtime_shape(const struct cudaChannelFormatDesc *format, size_t width,
                                        size_t height, size_t depth, unsigned flags,
                                        unsigned levels)
{
    if (!format)
        return (struct array_shape){0};
    return (struct array_shape){runtime_texel(format), width, height, depth, flags, levels};
}

static uint64_t extent_at(uint64_t extent, unsigned level, bool in_tiles)
{
    extent = extent >> level ? extent >> level : 1;
    return in_tiles ? saturating_product((extent - 1) / 4 + 1, 4) : extent;
}

static uint64_t estimate(struct array_shape shape)
{
    bool has_layers = shape.flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t longest = shape.width | shape.height | (has_layers ? 0 : shape.depth), total = 0;

    /* The driver clamps the number of levels too. */
    for (unsigned level = 0; level < 64 && longest >> level && (!level || level < shape.levels);
         level++) {
        uint64_t plane =
            saturating_product(extent_at(shape.width, level, shape.texel.is_compressed),
                               extent_at(shape.height, level, shape.texel.is_compressed));
        uint64_t texels =
            saturating_product(plane, extent_at(shape.depth, has_layers ? 0 : level, false));
        if (__builtin_add_overflow(total, saturating_product(texels, shape.texel.bits) / 8, &total))
            return UINT64_MAX;
    }
    return shape.width ? total : 0;
}

static void account_array(const struct cuda_call *call, uint64_t handle, struct array_shape shape)
{
    if (!(shape.flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))) {
        account_allocation(call, SPOOL_CUDA, ARRAY_KEY(handle), estimate(shape),
                           BLOCK_ESTIMATED | BLOCK_HAS_HANDLE);
    } else if (handle) {
        /* The array is not a block itself, because its memory will come from cuMemCreate. */
        vmm_add_array(ARRAY_KEY(handle), shape.flags & CUDA_ARRAY3D_SPARSE);
        context_adopt(current_owner(call->real, current_device(call)), ARRAY_KEY(handle));
    }
}

static void account_destruction(const struct cuda_call *call, const void *array)
{
    if (!array)
        return;
    account_free(call, ARRAY_KEY(array));
    vmm_remove_array(ARRAY_KEY(array), call->intent);
}

#define CREATE(real_call, shape)                                                                   \
    OBSERVE(ALLOCATES, real_call, account_array(call, STORED(array), shape))
#define DESTROY(array) ON_SUCCESS(FREES, real(array), account_destruction(call, array))

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuArrayCreate_v2, "cuArrayCreate", 3020,                                                \
           (CUarray * array, const CUDA_ARRAY_DESCRIPTOR *form),                                   \
           CREATE(real(array, form), flat_shape(form)))                                            \
    RUNTIME(cudaMallocArray,                                                                       \
            (cudaArray_t * array, const struct cudaChannelFormatDesc *format, size_t width,        \
             size_t height, unsigned flags),                                                       \
            CREATE(real(array, format, width, height, flags),                                      \
                   runtime_shape(format, width, height, 0, flags, 1)))                             \
    DRIVER(cuArray3DCreate_v2, "cuArray3DCreate", 3020,                                            \
           (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR *form),                                 \
           CREATE(real(array, form), driver_shape(form, 1)))                                       \
    RUNTIME(cudaMalloc3DArray,                                                                     \
            (cudaArray_t * array, const struct cudaChannelFormatDesc *format,                      \
             struct cudaExtent extent, unsigned flags),                                            \
            CREATE(real(array, format, extent, flags),                                             \
                   runtime_shape(format, extent.width, extent.height, extent.depth, flags, 1)))    \
    DRIVER(cuArrayDestroy, "cuArrayDestroy", 2000, (CUarray array), DESTROY(array))                \
    RUNTIME(cudaFreeArray, (cudaArray_t array), DESTROY(array))                                    \
    DRIVER(cuMipmappedArrayCreate, "cuMipmappedArrayCreate", 5000,                                 \
           (CUmipmappedArray * array, const CUDA_ARRAY3D_DESCRIPTOR *form, unsigned levels),       \
           CREATE(real(array, form, levels), driver_shape(form, levels)))                          \
    RUNTIME(                                                                                       \
        cudaMallocMipmappedArray,                                                                  \
        (cudaMipmappedArray_t * array, const struct cudaChannelFormatDesc *format,                 \
         struct cudaExtent extent, unsigned levels, unsigned flags),                               \
        CREATE(real(array, format, extent, levels, flags),                                         \
               runtime_shape(format, extent.width, extent.height, extent.depth, flags, levels)))   \
    DRIVER(cuMipmappedArrayDestroy, "cuMipmappedArrayDestroy", 5000, (CUmipmappedArray array),     \
           DESTROY(array))                                                                         \
    RUNTIME(cudaFreeMipmappedArray, (cudaMipmappedArray_t array), DESTROY(array))

HOOK_TABLE(array_hooks, ROWS);
