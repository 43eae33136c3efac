/* The dlsym hook, behind its stub. A lookup on a handle passes our exports by, so its answer is
 * wrapped here. A lookup that does find one of our exports is told what lies behind it, which
 * may be nothing.
 *
 * A lookup sets or clears dlerror(), so on every path the last one is the one that the caller
 * should hear of. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "../next.h"
#include "hook.h"
#include "nvtx.h"

/* Called by the stub alone. */
dlsym_function *dlsym_route(void *handle, const char *name, const void *caller);

/* glibc's, unless a later preload hooks dlsym too. */
static dlsym_function *next_dlsym(void)
{
    static dlsym_function *_Atomic next;

    if (!next)
        next = next_symbol("dlsym");
    return next;
}

/* For a name that nothing behind us defines. */
static void *fail_lookup(void *handle, const char *name)
{
    (void)handle;
    real_dlsym()(RTLD_NEXT, name);
    return NULL;
}

static void *behind_export(void *handle, const struct hook *hook, const void *caller)
{
    if (handle == RTLD_DEFAULT)
        return definition_in_scope(hook->symbol, caller);

    struct link_map *object;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0 && object->l_name[0])
        return definition_for(hook->symbol, object->l_ld); /* a library that is linked with us */
    return definition_in_scope(hook->symbol, NULL);
}

/* The stub jumps here, so the return address is the program's. */
static void *look_up_hooked(void *handle, const char *name)
{
    struct hook *hook = hook_by_symbol(name);
    bool recording = record_is_on();
    void *found = next_dlsym()(handle, name);

    if (found == hook->exported) {
        found = behind_export(handle, hook, __builtin_return_address(0));
        if (!found)
            return fail_lookup(handle, name);
    }
    return recording ? hook_wrap(hook, found) : found;
}

static void *look_up_nvtx(void *handle, const char *name)
{
    void *answer = nvtx_entry_point(next_dlsym()(handle, name));

    if (answer)
        next_symbol("dlsym"); /* clears the error of a library that is no tool */
    return answer;
}

/* Whether RTLD_NEXT would lead the caller to our export, with nothing behind it. */
static bool leads_only_to_us(const struct hook *hook, const void *caller)
{
    if (!is_loaded_before_us(caller) || definition_in_scope(hook->symbol, NULL))
        return false;
    void *first = real_dlsym()(RTLD_DEFAULT, hook->symbol);
    return first == hook->exported || share_an_object(first, caller);
}

dlsym_function *dlsym_route(void *handle, const char *name, const void *caller)
{
    const struct hook *hook = hook_by_symbol(name);

    if (nvtx_entry_point && handle != RTLD_DEFAULT && handle != RTLD_NEXT &&
        !strcmp(name, NVTX_ENTRY_POINT) && record_is_on())
        return look_up_nvtx;
    if (!hook)
        return next_dlsym();
    if (handle != RTLD_NEXT)
        return look_up_hooked;
    /* Only glibc knows what is next. A caller before us gets our export. One behind us is another
     * interposer, whose calls have come through our hook already. */
    return leads_only_to_us(hook, caller) ? fail_lookup : next_dlsym();
}
