#include "watch.h"

#include <dlfcn.h>

#include "../hooks.h"
#include "../own_work.h"
#include "record/lifecycle.h"
#include "redirect.h"
#include "symbols.h"

#define INIT_HOOK "__gmon_start__"
#define UPDATE "memtrace_update_objects"

typedef void function(void);

/* A definition of INIT_HOOK that a library of the global scope has. */
static function *_Atomic next_init_hook;

static void note_init_hook(const struct object *object)
{
    if (!next_init_hook && !object->is_before_us && !object_holds(object, &next_init_hook))
        next_init_hook = object_function(object, INIT_HOOK);
}

static void do_nothing(void)
{
}

/* dlsym() calls the resolver of an indirect function while it holds the loader's lock. That is the
 * only public way to run under that lock, and so to read the list of objects while it is still. */
__attribute__((used)) static function *update_objects(void)
{
    int saved = errno;
    bool is_first = !objects_generation();

    objects_update();
    if (is_first)
        objects_visit_new(note_init_hook);
    if (current_phase() != PHASE_OFF)
        redirect_new_definitions();
    errno = saved;
    return do_nothing;
}

EXPORT function memtrace_update_objects __attribute__((ifunc("update_objects")));

void notice_objects(void)
{
    int saved = errno;

    real_dlsym()(RTLD_DEFAULT, UPDATE);

    bool was_muted = record_mute();
    prepare_hooks();
    record_unmute(was_muted);
    errno = saved;
}

void prepare_for_unloading(void)
{
    objects_hold_kept();
}

/* Each object's _init calls this if anything defines it. By then the loader has relocated all the
 * objects that it loads together, and none of them has run a constructor before the first call. */
function on_init __asm__(INIT_HOOK);
EXPORT void on_init(void)
{
    const void *caller = __builtin_return_address(0);
    struct object object;

    if (!object_awaits_init(caller))
        notice_objects();
    object_note_init(caller);

    function *next = next_init_hook;
    if (!next && object_holding(caller, &object) && !object.is_before_us)
        next = object_function(&object, INIT_HOOK);
    if (next && next != on_init)
        next();
}
