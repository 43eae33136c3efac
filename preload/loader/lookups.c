/* The hooks of dlopen, dlsym, dladdr and dlclose. The first two are assembly stubs (stubs.S),
 * which jump to the function that is chosen here. */
#include <dlfcn.h>

#include "../cuda/nvtx.h"
#include "../hooks.h"
#include "../next.h"
#include "record/record.h"
#include "record/stacks/code.h"
#include "watch.h"
#include "wrappers.h"

/* Called by the stubs alone. */
dlopen_function *dlopen_route(const char *path, int flags, const void *caller);
dlsym_function *dlsym_route(void *handle, const char *name, const void *caller);

/* glibc's, unless a later preload hooks them too. */
static struct {
    dlopen_function *dlopen;
    dlsym_function *dlsym;
    __typeof__(dladdr) *dladdr;
} real;

void prepare_loader_hooks(void)
{
    static atomic_bool found;

    if (atomic_load_explicit(&found, memory_order_acquire))
        return;
    real.dlopen = next_symbol("dlopen");
    real.dlsym = next_symbol("dlsym");
    real.dladdr = next_symbol("dladdr");
    if (nvtx_prepare_getenv)
        nvtx_prepare_getenv();
    atomic_store_explicit(&found, true, memory_order_release);
}

dlopen_function *dlopen_route(const char *path, int flags, const void *caller)
{
    dlopen_function *for_nvtx = nvtx_route_dlopen ? nvtx_route_dlopen(path) : NULL;

    (void)flags;
    prepare_loader_hooks();
    if (for_nvtx)
        return for_nvtx;
    notice_earlier_dlopen(caller);
    prepare_for_loading();
    return real.dlopen;
}

/* A library is still unknown at this point if it has no _init. If it stays unknown after an update,
 * it was loaded with dlmopen(). */
static void notice_library(const struct link_map *library, const char *name)
{
    static atomic_bool has_warned;

    if (object_holding(library->l_ld, NULL))
        return;
    notice_objects();

    const struct wrapped *wrapped = wrapped_by_symbol(name);
    if (wrapped && !object_holding(library->l_ld, NULL) && record_is_on())
        warn_of_unseen_calls(
            &has_warned, name,
            "the program has loaded its library with dlmopen. Load it with dlopen instead");
}

dlsym_function *dlsym_route(void *handle, const char *name, const void *caller)
{
    prepare_loader_hooks();
    if (handle == RTLD_DEFAULT)
        notice_earlier_dlopen(caller);
    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT)
        return real.dlsym;

    dlsym_function *for_nvtx = nvtx_route_dlsym ? nvtx_route_dlsym(handle, name) : NULL;
    if (for_nvtx)
        return for_nvtx;
    notice_earlier_dlopen(caller);
    notice_library(handle, name);
    return real.dlsym;
}

/* Programs call this on a function to find its library. So for one of our wrappers, it describes
 * the real function's library. */
EXPORT int dladdr(const void *address, Dl_info *info)
{
    struct object object;

    prepare_loader_hooks();
    if (!object_holding(&real, &object) || !object_holds(&object, address))
        return real.dladdr(address, info);
    for (struct wrapped *const *row = wrapped_symbols; row != wrapped_symbols_end; row++) {
        void *function = real_behind(*row, address);

        if (function && real.dladdr(function, info)) {
            info->dli_sname = (*row)->symbol;
            info->dli_saddr = (void *)address;
            return true;
        }
    }
    return real.dladdr(address, info);
}

/* After dlclose(), other code may be loaded at the same addresses. */
EXPORT int dlclose(void *handle)
{
    static __typeof__(dlclose) *_Atomic next;

    if (!next)
        next = next_symbol("dlclose");
    objects_hold_kept();
    code_unloading_begins();

    int result = next(handle);
    code_unloading_ends();
    if (!result)
        notice_objects();
    return result;
}
