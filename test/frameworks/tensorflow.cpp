// A fake libtensorflow_framework: the plain allocator's functions, and a BFC allocator that takes
// its one region from them and rounds each block up to 256 bytes.
#include <cstdlib>
#include <functional>
#include <map>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace tsl
{

#ifdef FAKE_OLD
using Alignment = int;
using FreedAlignment = size_t;
#else
using Alignment = std::align_val_t;
using FreedAlignment = std::align_val_t;
#endif

namespace port
{

void *AlignedMalloc(size_t bytes, Alignment alignment)
{
    void *block = nullptr;
    return posix_memalign(&block, size_t(alignment), bytes) ? nullptr : block;
}

void AlignedFree(void *block)
{
    free(block);
}

void AlignedSizedFree(void *block, size_t /*bytes*/, FreedAlignment /*alignment*/)
{
    free(block);
}

// These two go through the others, and must still count once.
void *AlignedNew(size_t bytes, std::align_val_t alignment)
{
    return AlignedMalloc(bytes, Alignment(size_t(alignment)));
}

void AlignedDelete(void *block, size_t /*bytes*/, std::align_val_t /*alignment*/)
{
    AlignedFree(block);
}

} // namespace port

namespace profiler
{

#ifdef FAKE_OLD
using Text = const char *;
#else
using Text = std::string_view;
#endif

std::string DefaultPendingShapeFunc()
{
    return "";
}

struct Annotation {
    Text operator_name{};
    long step = 12345;
    Text region{};
#ifdef FAKE_UNKNOWN
    long new_member = 1;
#endif
    int dtype = 0;
    std::function<std::string()> shape = DefaultPendingShapeFunc;
};

struct ScopedMemoryDebugAnnotation {
    static Annotation *ThreadMemoryDebugAnnotation();
};

Annotation *ScopedMemoryDebugAnnotation::ThreadMemoryDebugAnnotation()
{
    static thread_local Annotation annotation;
    return &annotation;
}

} // namespace profiler

struct AllocationAttributes {
    bool retry_on_failure;
};

class BFCAllocator
{
  public:
    explicit BFCAllocator(std::string given) : name(std::move(given))
    {
    }
    virtual ~BFCAllocator() = default;
    virtual std::string Name();
    virtual void *AllocateRaw(size_t alignment, size_t bytes, const AllocationAttributes &);
    virtual void DeallocateRaw(void *block);
    virtual size_t AllocatedSize(const void *block) const;

  private:
    static constexpr size_t capacity = 1 << 20;
    std::string name;
    char *region = nullptr;
    size_t used = 0;
    std::map<const void *, size_t> sizes;
};

std::string BFCAllocator::Name()
{
    return name;
}

void *BFCAllocator::AllocateRaw(size_t alignment, size_t bytes, const AllocationAttributes &)
{
    size_t size = (bytes + 255) / 256 * 256;

    if (!alignment)
        throw std::invalid_argument("no alignment");
    if (!size || used + size > capacity)
        return nullptr;
    if (!region)
        region = static_cast<char *>(port::AlignedMalloc(capacity, Alignment(64)));
    sizes[region + used] = size;
    return region + std::exchange(used, used + size);
}

void BFCAllocator::DeallocateRaw(void *block)
{
    sizes.erase(block);
}

// Like TensorFlow's, it ends the program when asked about a block that is not live.
size_t BFCAllocator::AllocatedSize(const void *block) const
{
    return sizes.at(block);
}

} // namespace tsl

extern "C" {

void *plain_malloc(size_t bytes)
{
    return tsl::port::AlignedMalloc(bytes, tsl::Alignment(64));
}

void *plain_new(size_t bytes)
{
    return tsl::port::AlignedNew(bytes, std::align_val_t(64));
}

void plain_free(void *block)
{
    tsl::port::AlignedFree(block);
}

void plain_sized_free(void *block)
{
    tsl::port::AlignedSizedFree(block, 0, tsl::FreedAlignment(64));
}

void plain_delete(void *block)
{
    tsl::port::AlignedDelete(block, 0, std::align_val_t(64));
}

void run_on_worker(const char *name, size_t bytes)
{
    std::thread([=] {
        tsl::profiler::ScopedMemoryDebugAnnotation::ThreadMemoryDebugAnnotation()->operator_name =
            name;
        plain_free(plain_malloc(bytes));
    }).join();
}

void TFE_Execute(const char *name, const size_t *bytes, int * /*count*/, void * /*status*/)
{
    run_on_worker(name, *bytes);
}

void execute(const char *name, size_t bytes)
{
    TFE_Execute(name, &bytes, nullptr, nullptr);
}

// Allocates as a kernel does for its output, from the pool if one is given.
void make_tensor(tsl::BFCAllocator *pool, const char *name, size_t dtype, const char *shape,
                 size_t bytes)
{
    auto &annotation = *tsl::profiler::ScopedMemoryDebugAnnotation::ThreadMemoryDebugAnnotation();

    annotation.operator_name = name;
    annotation.dtype = int(dtype);
    annotation.shape = [shape] { return std::string(shape); };
    if (pool)
        pool->AllocateRaw(64, bytes, {true});
    else
        plain_malloc(bytes);
    annotation = {};
}

tsl::BFCAllocator *new_pool(const char *name)
{
    return new tsl::BFCAllocator(name);
}

void *pool_take(tsl::BFCAllocator *pool, size_t alignment, size_t bytes, size_t retry)
{
    try {
        return pool->AllocateRaw(alignment, bytes, {retry != 0});
    } catch (const std::invalid_argument &) {
        return nullptr;
    }
}

void pool_return(tsl::BFCAllocator *pool, void *block)
{
    pool->DeallocateRaw(block);
}
}
