#include "next.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

dlsym_function *real_dlsym(void)
{
    static dlsym_function *_Atomic real;
    dlsym_function *found = atomic_load_explicit(&real, memory_order_relaxed);

    if (!found) {
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
        atomic_store_explicit(&real, found, memory_order_relaxed);
    }
    return found;
}

/* A lookup that succeeds drops the error of the one before it, and frees its text. */
static void *look_up(void *handle, const char *name)
{
    void *symbol = real_dlsym()(handle, name);

    if (!symbol)
        real_dlsym()(RTLD_DEFAULT, "dlvsym");
    /* RTLD_NEXT goes by the return address, so neither call may become a jump. */
    atomic_signal_fence(memory_order_seq_cst);
    return symbol;
}

void *next_symbol(const char *name)
{
    return look_up(RTLD_NEXT, name);
}

static bool is_ours(const void *symbol)
{
    static const char anchor;
    Dl_info ours, theirs;

    return dladdr(&anchor, &ours) && dladdr(symbol, &theirs) && ours.dli_fbase == theirs.dli_fbase;
}

void *symbol_in_scope_of(const char *object, const char *name)
{
    void *handle = dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = look_up(handle ? handle : RTLD_NEXT, name);

    if (handle)
        dlclose(handle);
    return symbol && !is_ours(symbol) ? symbol : NULL;
}
