/* The calls that send signals. A process pool ends its workers with a signal, and only a record
 * from the sender can distinguish that from a kill from outside. */
#include <signal.h>
#include <stdatomic.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/family.h"

static struct {
    int (*kill)(pid_t, int);
    int (*killpg)(pid_t, int);
} real;

void prepare_kill_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.kill = next_symbol("kill");
    real.killpg = next_symbol("killpg");
    atomic_store(&found, true);
    own_work_end(work);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

EXPORT int kill(pid_t target, int signal)
{
    prepare_kill_hooks();
    record_signal(target, signal);
    return real.kill(target, signal);
}

EXPORT int killpg(pid_t group, int signal)
{
    prepare_kill_hooks();
    if (group >= 0)
        record_signal(-group, signal);
    return real.killpg(group, signal);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
