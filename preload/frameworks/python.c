/* Finding the program's CPython. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "../next.h"
#include "../own_work.h"
#include "objects.h"
#include "record/python/interpreter.h"

static void *find_globally(const char *symbol, const void *unused)
{
    void *earlier = earlier_symbol(symbol);

    (void)unused;
    return earlier ? earlier : next_symbol(symbol);
}

static void *find_in_library(const char *symbol, const void *path)
{
    return symbol_in_scope_of(path, symbol);
}

static __typeof__(pthread_condattr_setclock) *real_setclock(void)
{
    static void *_Atomic real;

    if (!atomic_load(&real))
        atomic_store(&real, next_symbol("pthread_condattr_setclock"));
    return atomic_load(&real);
}

/* A search takes the loader's lock, so another library's repeated call must not start one. */
static bool is_new_caller(const void *caller)
{
    static const void *_Atomic callers[16];

    return atomic_exchange(&callers[(uintptr_t)caller % 16], caller) != caller;
}

/* A program may load its interpreter at any time, and dlopen cannot be hooked without changing its
 * search. Every CPython makes this call as it starts, and little else does. */
EXPORT int pthread_condattr_setclock(pthread_condattr_t *attributes, clockid_t clock)
{
    bool may_attach = record_is_on() && atomic_load(&python.state) == PYTHON_ABSENT &&
                      is_new_caller(__builtin_return_address(0));
    struct own_work work = own_work_begin();
    __typeof__(pthread_condattr_setclock) *real = real_setclock();
    struct object library;

    /* The handle stays open, so that the library stays loaded. */
    if (may_attach && object_named("libpython", &library) &&
        dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD))
        python_attach(find_in_library, library.path);
    own_work_end(work);
    return real ? real(attributes, clock) : ENOSYS;
}

__attribute__((constructor)) static void find_linked_interpreter(void)
{
    bool is_recording = record_is_on();
    struct own_work work = own_work_begin();

    real_setclock();
    if (is_recording)
        python_attach(find_globally, NULL);
    own_work_end(work);
}
