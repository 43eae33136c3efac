/* Nearly every tensor's storage is allocated beneath one of a few functions that get its sizes as
 * arguments. Their hooks leave a request for the allocator's hook to find, so a tensor has its
 * shape even if its allocation fails. The rest get theirs afterwards. */
#include "torch_shapes.h"

#include <string.h>

#include "base/memory.h"
#include "forward.h"
#include "record/stacks/table.h"
#include "record/wiping.h"

/* c10::IntArrayRef, which is passed by value. */
struct int_array {
    const int64_t *items;
    size_t count;
};

/* By c10::ScalarType, whose numbers PyTorch keeps from release to release. The types that are left
 * out have a size of 0, and so get no shape. */
static const struct {
    char name[19];
    uint8_t size;
} dtypes[] = {
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
    {"bool", 1},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2},
    [23] = {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e4m3fnuz", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    [44] = {"float8_e8m0fnu", 1},
    {"float4_e2m1fn_x2", 1},
};

#define DTYPE_UINT8 0

struct tensor_request {
    struct int_array sizes;
    const int64_t *strides; /* NULL if it is contiguous */
    uint8_t dtype;
    const void *operands[3]; /* in place of the above, the tensors that a convolution works on */
    struct tensor_request **place, *outer;
};

/* Where this thread's innermost request is kept, or NULL while nothing is recorded. The library has
 * no thread-local storage to spare, so there is a cache line for each thread buffer instead. */
static struct tensor_request **place_of_request(void)
{
    static void *_Atomic memory;
    struct {
        _Alignas(CACHE_LINE) struct tensor_request *request;
    } * places;
    uint32_t epoch = stack_epoch();

    if (!epoch)
        return NULL;
    if (unlikely(this_thread.epoch != epoch) && enter_hook()) {
        reserve(1); /* takes a thread buffer */
        leave_hook();
    }
    places = wiped_on_fork(&memory, SPOOL_MAX_THREAD_BUFFERS * sizeof(*places));
    if (!places || this_thread.epoch != epoch)
        return NULL;
    return &places[this_thread.thread_buffer - recorder->writer.thread_buffers].request;
}

static void begin_request(struct tensor_request *request)
{
    request->place = place_of_request();
    if (request->place) {
        request->outer = *request->place;
        *request->place = request;
    }
}

static void end_request(struct tensor_request *request)
{
    if (request->place)
        *request->place = request->outer;
}

/* The request lasts to the end of the block, also when an exception leaves it. */
#define REQUEST_TENSOR(...)                                                                        \
    __attribute__((cleanup(end_request))) struct tensor_request request = {__VA_ARGS__};           \
    begin_request(&request)

/* The bytes of storage that the request needs, or 0 if its shape would not account for them.
 * Strides may leave small gaps, as those do that Inductor pads for alignment. */
static uint64_t bytes_of(const struct tensor_request *request)
{
    uint64_t count = 1, extent = 1, step, bytes;
    bool overflows = false;

    if (request->dtype >= COUNT_OF(dtypes))
        return 0;
    for (size_t i = 0; i < request->sizes.count; i++) {
        if (request->sizes.items[i] <= 0)
            return 0;

        uint64_t size = (uint64_t)request->sizes.items[i];
        overflows |= __builtin_mul_overflow(count, size, &count);
        if (request->strides)
            overflows |= __builtin_mul_overflow(size - 1, request->strides[i], &step) ||
                         __builtin_add_overflow(extent, step, &extent);
    }
    if (!request->strides)
        extent = count;
    overflows |= __builtin_mul_overflow(extent, dtypes[request->dtype].size, &bytes);
    return overflows || extent < count || extent - count > count / 8 ? 0 : bytes;
}

static struct tensor_shape shape_of(const struct tensor_request *request)
{
    return (struct tensor_shape){dtypes[request->dtype].name, request->sizes.items,
                                 request->sizes.count};
}

/* PyTorch inlines its usual accessors, but every release exports these. Each thread that finds
 * `has_looked` unset stores the same pointers before it sets it. */
static struct {
    uint8_t (*_Atomic result_type)(const void *tensor, const void *other);
    struct int_array (*_Atomic sizes)(const void *implementation);
    atomic_bool has_looked;
} torch;

static bool can_ask_tensors(void)
{
    struct object library;

    if (!stack_epoch())
        return false;
    if (!torch.has_looked) {
        if (object_named("libtorch_cpu.so", &library)) {
            torch.result_type = framework_symbol(AT_RESULT_TYPE, library.dynamic);
            torch.sizes = framework_symbol(C10_TENSOR_SIZES, library.dynamic);
        }
        torch.has_looked = true;
    }
    return torch.result_type && torch.sizes;
}

/* The type that results from combining a tensor with itself is its own. */
static uint8_t dtype_of(const void *tensor)
{
    return can_ask_tensors() ? torch.result_type(tensor, tensor) : UINT8_MAX;
}

/* Call can_ask_tensors() first. An at::Tensor is a pointer to its implementation. */
static struct tensor_request request_like(const void *tensor)
{
    return (struct tensor_request){torch.sizes(*(const void *const *)tensor),
                                   .dtype = dtype_of(tensor)};
}

static bool is_same_shape(struct tensor_shape a, struct tensor_shape b)
{
    return a.dtype == b.dtype && a.dimensions == b.dimensions &&
           !memcmp(a.sizes, b.sizes, a.dimensions * sizeof(*a.sizes));
}

/* oneDNN copies a convolution's operands into layouts of its own, and tells nobody their shapes. A
 * block of exactly an operand's size is taken to be its copy or its gradient, unless an operand of
 * another shape has that size too. */
static struct tensor_shape shape_of_operand(const struct tensor_request *request, uint64_t bytes)
{
    struct tensor_shape found = {0};

    for (size_t i = 0; i < COUNT_OF(request->operands) && request->operands[i]; i++) {
        struct tensor_request operand = request_like(request->operands[i]);

        if (bytes_of(&operand) != bytes)
            continue;
        if (found.dtype && !is_same_shape(found, shape_of(&operand)))
            return (struct tensor_shape){0};
        found = shape_of(&operand);
    }
    return found;
}

struct tensor_shape take_torch_shape(uint64_t bytes, bool is_rounded)
{
    struct tensor_request **place = place_of_request(), *request = place ? *place : NULL;

    if (request && request->operands[0])
        return !is_rounded && can_ask_tensors() ? shape_of_operand(request, bytes)
                                                : (struct tensor_shape){0};

    uint64_t needed = request ? bytes_of(request) : 0;
    if (!needed || (is_rounded ? bytes < needed : bytes != needed))
        return (struct tensor_shape){0};
    *place = NULL;
    return shape_of(request);
}

/* ---- New tensors */

/* A tensor is returned through a hidden pointer, which C cannot spell for an object of that size.
 * On x86-64 it is simply a first argument. AArch64 passes it in x8, so a stub moves it to the last
 * argument register, which these functions do not use, and another moves it back. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#if defined(__aarch64__)
struct tensor_call {
    void *result, *function;
};

__asm__(".pushsection .text\n.p2align 2\n"
        "call_for_tensor: hint 34\nldp x8, x16, [x7]\nbr x16\n.popsection");
HIDDEN void call_for_tensor(void);

#define TENSOR_WRAPPER(name, slot, parameters, arguments)                                          \
    HIDDEN void name##_stub##slot(void);                                                           \
    __asm__(".pushsection .text\n.p2align 2\n" #name "_stub" #slot                                 \
            ": hint 34\nmov x7, x8\nb " #name "_wrapper" #slot "\n.popsection");                   \
    __attribute__((used)) static void name##_wrapper##slot(UNPACK_ parameters, void *result)       \
    {                                                                                              \
        name(name##_wrapped.reals[slot], result, UNPACK_ arguments);                               \
    }
#define TENSOR_ENTRY(name, slot) name##_stub##slot
#define CALL_FOR_TENSOR(parameters, ...)                                                           \
    ((void (*)(UNPACK_ parameters, struct tensor_call *))address_of_stub())(                       \
        __VA_ARGS__, &(struct tensor_call){result, real})

static void *address_of_stub(void)
{
    void *address = call_for_tensor;

    __asm__("" : "+r"(address)); /* hides the declared type from the compiler */
    return address;
}
#else
#define TENSOR_WRAPPER(name, slot, parameters, arguments)                                          \
    static void *name##_wrapper##slot(void *result, UNPACK_ parameters)                            \
    {                                                                                              \
        name(name##_wrapped.reals[slot], result, UNPACK_ arguments);                               \
        return result;                                                                             \
    }
#define TENSOR_ENTRY(name, slot) name##_wrapper##slot
#define CALL_FOR_TENSOR(parameters, ...)                                                           \
    ((void (*)(void *, UNPACK_ parameters))real)(result, __VA_ARGS__)
#endif

#define EACH_SLOT(macro, name, ...)                                                                \
    macro(name, 0, __VA_ARGS__) macro(name, 1, __VA_ARGS__) macro(name, 2, __VA_ARGS__)            \
        macro(name, 3, __VA_ARGS__) macro(name, 4, __VA_ARGS__) macro(name, 5, __VA_ARGS__)        \
            macro(name, 6, __VA_ARGS__) macro(name, 7, __VA_ARGS__)
#define LISTED_ENTRY(name, slot, unused) TENSOR_ENTRY(name, slot),

/* Declares the hook of a function that returns a tensor. Its parameters must fill exactly seven of
 * AArch64's argument registers. The body follows, and calls the real function by CALL_FOR_TENSOR.
 */
#define TENSOR_HOOK(name, mangled, parameters, arguments)                                          \
    ALWAYS_INLINE void name(void *real, void *result, UNPACK_ parameters);                         \
    static struct wrapped name##_wrapped;                                                          \
    EACH_SLOT(TENSOR_WRAPPER, name, parameters, arguments)                                         \
    static struct wrapped name##_wrapped = {mangled, is_framework,                                 \
                                            .wrappers = {EACH_SLOT(LISTED_ENTRY, name, 0)}};       \
    static struct wrapped *const name##_listed __attribute__((used, section("wrapped_symbols"))) = \
        &name##_wrapped;                                                                           \
    ALWAYS_INLINE void name(void *real, void *result, UNPACK_ parameters)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Small arguments are passed on as whole words, and only their lowest byte is read. A spare one is
 * no argument of the real function: it is an unused register, or a word of the caller's stack. */
#define EMPTY_PARAMETERS                                                                           \
    (struct int_array sizes, void *allocator, uint64_t keys, uint64_t dtype, uint64_t format,      \
     uint64_t spare)
#define EMPTY_HOOK(name, mangled)                                                                  \
    TENSOR_HOOK(name, mangled, EMPTY_PARAMETERS, (sizes, allocator, keys, dtype, format, spare))   \
    {                                                                                              \
        REQUEST_TENSOR(.sizes = sizes, .dtype = (uint8_t)dtype);                                   \
        CALL_FOR_TENSOR(EMPTY_PARAMETERS, sizes, allocator, keys, dtype, format, spare);           \
    }

EMPTY_HOOK(empty, AT_EMPTY)
EMPTY_HOOK(empty_old, AT_EMPTY_OLD)

#define STRIDED_PARAMETERS                                                                         \
    (struct int_array sizes, struct int_array strides, void *allocator, uint64_t keys,             \
     uint64_t dtype)

/* PyTorch checks that there are as many strides as sizes before it allocates. */
TENSOR_HOOK(empty_strided, AT_EMPTY_STRIDED, STRIDED_PARAMETERS,
            (sizes, strides, allocator, keys, dtype))
{
    REQUEST_TENSOR(.sizes = sizes, .strides = strides.items, .dtype = (uint8_t)dtype);
    CALL_FOR_TENSOR(STRIDED_PARAMETERS, sizes, strides, allocator, keys, dtype);
}

struct spare_pair {
    uint64_t words[2];
};

#define WORKSPACE_PARAMETERS                                                                       \
    (int64_t bytes, struct spare_pair first, struct spare_pair second, struct spare_pair third)

/* cuBLAS's workspace is no tensor, but an array of bytes that can be much of a small model's peak.
 */
TENSOR_HOOK(blas_workspace, AT_BLAS_WORKSPACE, WORKSPACE_PARAMETERS, (bytes, first, second, third))
{
    REQUEST_TENSOR(.sizes = {&bytes, 1}, .dtype = DTYPE_UINT8);
    CALL_FOR_TENSOR(WORKSPACE_PARAMETERS, bytes, first, second, third);
}

/* ---- Resized tensors. Many operators make an empty output first, and resize it. */

#define RESIZE_HOOK(name, mangled)                                                                 \
    FRAMEWORK_HOOK(const void *, name, mangled,                                                    \
                   (const void *tensor, struct int_array sizes, uint64_t format),                  \
                   (tensor, sizes, format))                                                        \
    {                                                                                              \
        REQUEST_TENSOR(.sizes = sizes, .dtype = dtype_of(tensor));                                 \
        return real(tensor, sizes, format);                                                        \
    }

RESIZE_HOOK(resize_cpu, AT_RESIZE_CPU)
RESIZE_HOOK(resize_cpu_old, AT_RESIZE_CPU_OLD)
RESIZE_HOOK(resize_cuda, AT_RESIZE_CUDA)
RESIZE_HOOK(resize_cuda_old, AT_RESIZE_CUDA_OLD)

/* ---- Storage that is allocated before it is a tensor's
 *
 * The address of its data is among the first words of the object that owns it, at a place that
 * varies between releases. So each of those words that could be an address is offered, and the
 * collector takes one only if a block of the right size starts there. */

#define STORAGE_WORDS 4 /* of a c10::StorageImpl */
#define ONEDNN_WORDS 10 /* of an ideep::tensor */
#define TENSOR_ALIGNMENT 64

static void offer_shape(const uintptr_t *words, size_t count, struct late_shape late)
{
    for (size_t i = 0; i < count; i++) {
        late.address = words[i];
        if (words[i] && words[i] % TENSOR_ALIGNMENT == 0 && (!i || words[i] != words[i - 1]))
            record_late_shape(late);
    }
}

/* The caching allocator rounds up to 512 bytes, and gives a large tensor up to 1 MiB more where the
 * remainder is not worth keeping. */
static struct late_shape late_shape_for(uint64_t bytes, bool is_rounded)
{
    uint64_t slack = bytes > 1 << 20 ? (1 << 20) + 511 : 511;

    return (struct late_shape){.least = bytes, .most = is_rounded && bytes ? bytes + slack : bytes};
}

static void offer_tensor(const uintptr_t *words, size_t count, struct tensor_request tensor,
                         bool is_rounded)
{
    struct late_shape late = late_shape_for(bytes_of(&tensor), is_rounded);

    /* To copy or save a storage, PyTorch views it as plain bytes, whatever it holds. */
    if (late.least && !(tensor.dtype == DTYPE_UINT8 && tensor.sizes.count == 1)) {
        late.shape = shape_of(&tensor);
        offer_shape(words, count, late);
    }
}

/* torch.load(), unpickling and deepcopy fill a storage, and then set a tensor to it. The sizes may
 * be the tensor's own, so they are read before the call changes those. */
#define SET_STORAGE_HOOK(name, mangled, is_rounded)                                                \
    FRAMEWORK_HOOK(void *, name, mangled,                                                          \
                   (void *tensor, const uintptr_t **storage, int64_t offset,                       \
                    struct int_array sizes, struct int_array strides),                             \
                   (tensor, storage, offset, sizes, strides))                                      \
    {                                                                                              \
        if (*storage && !offset && (!strides.items || strides.count == sizes.count))               \
            offer_tensor(*storage, STORAGE_WORDS,                                                  \
                         (struct tensor_request){sizes, strides.items, .dtype = dtype_of(tensor)}, \
                         is_rounded);                                                              \
        return real(tensor, storage, offset, sizes, strides);                                      \
    }

SET_STORAGE_HOOK(set_storage_cpu, AT_SET_STORAGE_CPU, false)
SET_STORAGE_HOOK(set_storage_cuda, AT_SET_STORAGE_CUDA, true)

/* FSDP frees a gathered parameter by resizing its storage to 0, and later resizes it back. Within
 * the resizing of a tensor, the shape is known already. */
#define RESIZE_STORAGE_HOOK(name, mangled, is_rounded)                                             \
    FRAMEWORK_HOOK(void, name, mangled, (uintptr_t * storage, size_t bytes), (storage, bytes))     \
    {                                                                                              \
        struct tensor_request **place = place_of_request();                                        \
        bool is_bare = place && !*place;                                                           \
        struct late_shape late = late_shape_for(bytes, is_rounded);                                \
                                                                                                   \
        late.storage = (uintptr_t)storage;                                                         \
        if (is_bare && !bytes)                                                                     \
            offer_shape(storage, STORAGE_WORDS, late);                                             \
        real(storage, bytes);                                                                      \
        if (is_bare && bytes)                                                                      \
            offer_shape(storage, STORAGE_WORDS, late);                                             \
    }

RESIZE_STORAGE_HOOK(resize_storage_cpu, AT_RESIZE_STORAGE_CPU, false)
RESIZE_STORAGE_HOOK(resize_storage_cuda, AT_RESIZE_STORAGE_CUDA, true)

/* oneDNN allocates the outputs of convolutions itself, and this call then moves them into a tensor.
 */
#define ONEDNN_PARAMETERS                                                                          \
    (const void *output, uint64_t dtype, uint64_t device, struct spare_pair spare,                 \
     struct spare_pair more)
#define ONEDNN_HOOK(name, mangled)                                                                 \
    TENSOR_HOOK(name, mangled, ONEDNN_PARAMETERS, (output, dtype, device, spare, more))            \
    {                                                                                              \
        uintptr_t words[ONEDNN_WORDS];                                                             \
                                                                                                   \
        memcpy(words, output, sizeof(words));                                                      \
        CALL_FOR_TENSOR(ONEDNN_PARAMETERS, output, dtype, device, spare, more);                    \
        if (can_ask_tensors())                                                                     \
            offer_tensor(words, ONEDNN_WORDS, request_like(result), false);                        \
    }

ONEDNN_HOOK(from_onednn, AT_FROM_ONEDNN)
ONEDNN_HOOK(from_onednn_old, AT_FROM_ONEDNN_OLD)

/* ---- Convolutions on the CPU
 *
 * These take more arguments than there are registers, so AArch64 has none left for the hidden
 * pointer. The hooks pass on the other registers and enough of the stack, without reading them. */
#if defined(__x86_64__)
struct stack_words {
    uint64_t words[16];
};

#define CONVOLUTION_HOOK(name, mangled, ...)                                                       \
    FRAMEWORK_HOOK(void *, name, mangled,                                                          \
                   (void *result, const void *first, const void *second, const void *third,        \
                    uint64_t fourth, uint64_t fifth, struct stack_words rest),                     \
                   (result, first, second, third, fourth, fifth, rest))                            \
    {                                                                                              \
        REQUEST_TENSOR(.operands = {__VA_ARGS__});                                                 \
        return real(result, first, second, third, fourth, fifth, rest);                            \
    }

CONVOLUTION_HOOK(convolve, AT_CONVOLVE, first, second)
CONVOLUTION_HOOK(convolve_old, AT_CONVOLVE_OLD, first, second)
CONVOLUTION_HOOK(convolve_backward, AT_CONVOLVE_BACKWARD, first, second, third)
#endif
