/* The ways in which a process ends of its own accord. */
#include <stdlib.h>
#include <unistd.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/lifecycle.h"

int hook_cxa_atexit(void (*handler)(void *), void *argument, void *module) __asm__("__cxa_atexit");

static struct {
    int (*cxa_atexit)(void (*)(void *), void *, void *);
    int (*on_exit)(void (*)(int, void *), void *);
    void (*exit_at_once)(int);
    void (*quick_exit)(int);
    int (*daemon)(int, int);
} real;

static void at_last_exit_handler(int status, void *unused)
{
    (void)unused;
    record_last_exit_handler(status);
}

/* Exit handlers run last in, first out. Registering ours ahead of every other makes it run after
 * them and after all destructors. */
void prepare_exit_hooks(void)
{
    static atomic_bool found, registered;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.cxa_atexit = next_symbol("__cxa_atexit");
    real.on_exit = next_symbol("on_exit");
    real.exit_at_once = next_symbol("_exit");
    real.quick_exit = next_symbol("quick_exit");
    real.daemon = next_symbol("daemon");
    atomic_store(&found, true);
    if (!atomic_exchange(&registered, true))
        real.on_exit(at_last_exit_handler, NULL);
    own_work_end(work);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

EXPORT int hook_cxa_atexit(void (*handler)(void *), void *argument, void *module)
{
    prepare_exit_hooks();
    return real.cxa_atexit(handler, argument, module);
}

EXPORT int on_exit(void (*handler)(int, void *), void *argument)
{
    prepare_exit_hooks();
    return real.on_exit(handler, argument);
}

EXPORT void _exit(int status)
{
    prepare_exit_hooks();
    record_exit(status);
    real.exit_at_once(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

EXPORT void quick_exit(int status)
{
    prepare_exit_hooks();
    record_exit(status);
    real.quick_exit(status);
    __builtin_unreachable();
}

/* daemon() ends the parent with an exit inside libc, which no hook sees. */
EXPORT int daemon(int keep_directory, int keep_descriptors)
{
    prepare_exit_hooks();
    record_daemon();

    int result = real.daemon(keep_directory, keep_descriptors);
    record_no_end();
    return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
