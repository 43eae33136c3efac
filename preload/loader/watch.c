#include "watch.h"

#include <dlfcn.h>

#include "../hooks.h"
#include "../own_work.h"
#include "record/lifecycle.h"
#include "redirect.h"
#include "symbols.h"
#include "wrappers.h"

#define INIT_HOOK "__gmon_start__"
#define UPDATE "memtrace_update_objects"

typedef void function(void);

EXPORT function on_init __asm__(INIT_HOOK);

/* Another definition of INIT_HOOK in the global scope. */
static function *_Atomic next_init_hook;

static atomic_bool has_unnoticed_dlopen;

/* Set while on_init() updates the table. */
static const void *_Atomic init_under_way;

/* A program that was built for gprof defines INIT_HOOK itself, which would hide our definition from
 * its plugins. So that definition is redirected to ours. */
static void note_init_hook(const struct object *object)
{
    if (next_init_hook || object_holds(object, &next_init_hook) ||
        (object->is_before_us && current_phase() == PHASE_OFF))
        return;
    next_init_hook = object_function(object, INIT_HOOK);
    if (next_init_hook && object->is_before_us)
        redirect_symbol(object, object_symbol(object, INIT_HOOK), on_init);
}

static void do_nothing(void)
{
}

/* dlsym() calls the resolver of an indirect function while it holds the loader's lock. That is the
 * only public way to run code under that lock, and so to read the list of objects while nobody
 * changes it. */
__attribute__((used)) static function *update_objects(void)
{
    int saved = errno;
    bool is_first = !objects_generation();

    has_unnoticed_dlopen = false;
    objects_update(release_wrappers);
    if (is_first)
        objects_visit_new(note_init_hook);
    if (current_phase() != PHASE_OFF)
        redirect_new_definitions(on_init, init_under_way);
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

void prepare_for_loading(void)
{
    has_unnoticed_dlopen = true;
}

/* The update is skipped for an unknown caller. That may be the resolver of an indirect function, in
 * an object that the loader is still relocating. */
void notice_earlier_dlopen(const void *caller)
{
    if (has_unnoticed_dlopen && object_holding(caller, NULL))
        notice_objects();
}

__attribute__((destructor)) static void notice_last_dlopen(void)
{
    if (has_unnoticed_dlopen && current_phase() != PHASE_OFF)
        notice_objects();
}

/* Each object's _init calls __gmon_start__ if anything defines it. At the first such call of a
 * dlopen(), the loader has relocated all the new objects, and none of them has run a constructor
 * yet. */
EXPORT void on_init(void)
{
    const void *caller = __builtin_return_address(0);
    struct object object;

    if (!object_awaits_init(caller)) {
        init_under_way = caller;
        notice_objects();
        init_under_way = NULL;
    }
    object_note_init(caller);

    function *next = next_init_hook;
    if (!next && object_holding(caller, &object) && !object.is_before_us)
        next = object_function(&object, INIT_HOOK);
    if (next && next != on_init)
        next();
}
