#include "next.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "dlclose.h"

/* It does when only another library is linked with ours. Nothing then lies behind our hooks. */
static atomic_bool libc_comes_first;

dlsym_function *real_dlsym(void)
{
    static dlsym_function *_Atomic real;
    dlsym_function *found = atomic_load_explicit(&real, memory_order_acquire);

    if (!found) {
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
        if (!found) {
            atomic_store(&libc_comes_first, true);
            found = (dlsym_function *)dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
        }
        atomic_store_explicit(&real, found, memory_order_release);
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
    void *symbol = look_up(RTLD_NEXT, name);

    if (!symbol && atomic_load(&libc_comes_first))
        symbol = look_up(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), name);
    return symbol;
}

bool share_an_object(const void *a, const void *b)
{
    Dl_info first, second;
    return dladdr(a, &first) && dladdr(b, &second) && first.dli_fbase == second.dli_fbase;
}

static bool is_ours(const void *symbol)
{
    return share_an_object(&libc_comes_first, symbol);
}

void *earlier_symbol(const char *name)
{
    void *symbol = look_up(RTLD_DEFAULT, name);
    return symbol && !is_ours(symbol) ? symbol : NULL;
}

void *symbol_in_scope_of(const char *object, const char *name)
{
    void *handle = dlopen(object, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = look_up(handle ? handle : RTLD_NEXT, name);

    if (handle)
        close_own_handle(handle);
    return symbol && !is_ours(symbol) ? symbol : NULL;
}
