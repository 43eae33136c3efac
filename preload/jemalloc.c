/* jemalloc's own entry points, whose blocks may also be freed with free() and the other way round.
 *
 * Some programs test for these with a weak reference, and find ours though there is no jemalloc.
 * The standard functions then serve them. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "allocator.h"
#include "hooks.h"
#include "next.h"

#define FLAG_LOG_ALIGNMENT 0x3F
#define FLAG_ZERO 0x40

void *mallocx(size_t size, int flags);
void *rallocx(void *old, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);

static struct {
    __typeof__(mallocx) *mallocx;
    __typeof__(rallocx) *rallocx;
    __typeof__(xallocx) *xallocx;
    __typeof__(dallocx) *dallocx;
    __typeof__(sdallocx) *sdallocx;
} real;

static void *plain_mallocx(size_t size, int flags)
{
    void *block = memalign((size_t)1 << (flags & FLAG_LOG_ALIGNMENT), size);
    return block && (flags & FLAG_ZERO) ? memset(block, 0, malloc_usable_size(block)) : block;
}

static void *plain_rallocx(void *old, size_t size, int flags)
{
    size_t old_size = malloc_usable_size(old);
    void *block = plain_mallocx(size, flags);

    if (block) {
        memcpy(block, old, old_size < size ? old_size : size);
        free(old);
    }
    return block;
}

static size_t plain_xallocx(void *block, size_t size, size_t extra, int flags)
{
    (void)size;
    (void)extra;
    (void)flags;
    return malloc_usable_size(block);
}

static void plain_dallocx(void *block, int flags)
{
    (void)flags;
    free(block);
}

static void plain_sdallocx(void *block, size_t size, int flags)
{
    (void)size;
    plain_dallocx(block, flags);
}

void prepare_jemalloc_hooks(void)
{
    static atomic_bool found;

    if (atomic_load_explicit(&found, memory_order_acquire))
        return;

    int saved = errno;
    bool was_muted = record_mute();
    bool present = next_symbol("mallocx") && next_symbol("sdallocx");
    real.mallocx = present ? next_symbol("mallocx") : (void *)plain_mallocx;
    real.rallocx = present ? next_symbol("rallocx") : (void *)plain_rallocx;
    real.xallocx = present ? next_symbol("xallocx") : (void *)plain_xallocx;
    real.dallocx = present ? next_symbol("dallocx") : (void *)plain_dallocx;
    real.sdallocx = present ? next_symbol("sdallocx") : (void *)plain_sdallocx;
    atomic_store_explicit(&found, true, memory_order_release);
    record_unmute(was_muted);
    errno = saved;
}

/* A plugin may bring a jemalloc that is not in the global scope. It then calls functions of that
 * one which have no hook, such as sallocx, so its blocks have to come from there too. */
static void adopt_jemalloc_of(const void *caller)
{
    int saved = errno;
    bool was_muted = record_mute();
    Dl_info info;
    void *local = dladdr(caller, &info) ? symbol_in_scope_of(info.dli_fname, "mallocx") : NULL;

    if (local && dladdr(local, &info) && dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)) {
        real.rallocx = symbol_in_scope_of(info.dli_fname, "rallocx");
        real.xallocx = symbol_in_scope_of(info.dli_fname, "xallocx");
        real.dallocx = symbol_in_scope_of(info.dli_fname, "dallocx");
        real.sdallocx = symbol_in_scope_of(info.dli_fname, "sdallocx");
        real.mallocx = local;
    }
    record_unmute(was_muted);
    errno = saved;
}

EXPORT void *mallocx(size_t size, int flags)
{
    static atomic_bool called;

    prepare_jemalloc_hooks();
    if (unlikely(!atomic_load_explicit(&called, memory_order_acquire))) {
        if (real.mallocx == plain_mallocx)
            adopt_jemalloc_of(__builtin_return_address(0));
        atomic_store_explicit(&called, true, memory_order_release);
    }

    bool entered = enter_hook();
    return finish_alloc(entered, real.mallocx(size, flags), size);
}

EXPORT void *rallocx(void *old, size_t size, int flags)
{
    prepare_jemalloc_hooks();

    bool entered = enter_hook();
    uint64_t intent = record_intent();
    return finish_realloc(entered, (uintptr_t)old, intent, real.rallocx(old, size, flags), size);
}

/* It resizes in place, to at least `size` and at most `extra` more, or else changes nothing. */
EXPORT size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
    prepare_jemalloc_hooks();

    bool entered = enter_hook();
    uint64_t intent = record_intent();
    size_t usable = real.xallocx(block, size, extra, flags);

    if (usable >= size)
        finish_realloc(entered, (uintptr_t)block, intent, block,
                       usable - size < extra ? usable : size + extra);
    else
        end_hook(entered);
    return usable;
}

EXPORT void dallocx(void *block, int flags)
{
    prepare_jemalloc_hooks();

    bool entered = begin_free(block);
    real.dallocx(block, flags);
    end_hook(entered);
}

EXPORT void sdallocx(void *block, size_t size, int flags)
{
    prepare_jemalloc_hooks();

    bool entered = begin_free(block);
    real.sdallocx(block, size, flags);
    end_hook(entered);
}
