/* Finding the program's CPython. */
#include <errno.h>
#include <pthread.h>

#include "../hooks.h"
#include "../loader/symbols.h"
#include "../next.h"
#include "../own_work.h"
#include "record/python/interpreter.h"

static __typeof__(pthread_condattr_setclock) *_Atomic real_setclock;
static atomic_bool has_looked_globally;

void prepare_python_hook(void)
{
    if (!real_setclock)
        real_setclock = next_symbol("pthread_condattr_setclock");
}

static struct python_symbol find_in_object(const char *name, const void *scope)
{
    const struct object *object = scope;
    const ElfW(Sym) *symbol = object_symbol(object, name);

    if (!symbol)
        return (struct python_symbol){0};
    return (struct python_symbol){(void *)(object->base + symbol->st_value), symbol->st_size};
}

/* A program that is linked with libpython may hold its own copy of a variable. */
static struct python_symbol find_globally(const char *name, const void *unused)
{
    void *address = first_symbol(name);
    struct object object;

    (void)unused;
    return (struct python_symbol){
        address, object_holding(address, &object) ? find_in_object(name, &object).size : 0};
}

/* A program may load an interpreter at any time, and need not start each one that it loads. Every
 * CPython calls this function as it starts, and little else does, so this is where the interpreter
 * is found. */
EXPORT int pthread_condattr_setclock(pthread_condattr_t *attributes, clockid_t clock)
{
    bool may_attach = record_is_on() && atomic_load(&python.state) == PYTHON_ABSENT;
    struct own_work work = own_work_begin();
    struct object library;

    prepare_python_hook();
    if (may_attach && has_looked_globally && object_named("libpython", &library)) {
        keep_loaded(library.dynamic);
        python_attach(find_in_object, &library);
    }
    own_work_end(work);
    return real_setclock ? real_setclock(attributes, clock) : ENOSYS;
}

__attribute__((constructor)) static void find_linked_interpreter(void)
{
    bool is_recording = record_is_on();
    struct own_work work = own_work_begin();

    if (is_recording)
        python_attach(find_globally, NULL);
    has_looked_globally = true;
    own_work_end(work);
}
