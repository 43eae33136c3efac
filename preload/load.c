/* The library's constructor. Recording starts at the first hooked call, which is often earlier;
 * this does what has to wait until libc is set up. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "allocator.h"
#include "hooks.h"
#include "loader/watch.h"
#include "next.h"
#include "record/lifecycle.h"

bool malloc_is_bypassed;

/* Another malloc may come first and still forward to ours, so the test is a call: the hook gives
 * itself away by looking up the allocator again. */
static bool malloc_reaches_hook(void)
{
    void *(*first_malloc)(size_t) = real_dlsym()(RTLD_DEFAULT, "malloc");
    void (*first_free)(void *) = real_dlsym()(RTLD_DEFAULT, "free");

    if (first_malloc == malloc)
        return true;
    atomic_store(&allocator_is_found, false);
    first_free(first_malloc(1));
    return atomic_load(&allocator_is_found);
}

void prepare_hooks(void)
{
#define CALL(prepare) prepare();
    HOOK_FAMILIES(CALL)
}

__attribute__((constructor)) static void load(void)
{
    int saved = errno;

    record_load();
    notice_objects();

    bool recording = record_is_on();
    bool was_muted = record_mute();
    malloc_is_bypassed = recording && !malloc_reaches_hook();
    if (malloc_is_bypassed)
        record_malloc_bypassed();
    record_unmute(was_muted);
    errno = saved;
}
