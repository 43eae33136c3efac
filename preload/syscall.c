/* syscall(), for the calls that the recording has to know of. */
#include <linux/sched.h>
#include <sys/syscall.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/forks.h"
#include "record/stacks/readable.h"
#include "record/state.h"
#include "spool/system.h"

typedef long syscall_function(long number, ...);

long hook_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

/* Allocators call syscall() as they start, which is too early for a lookup. */
static syscall_function *_Atomic real_syscall = sys_call;

void prepare_syscall_hook(void)
{
    struct own_work work = own_work_begin();

    atomic_store(&real_syscall, next_symbol("syscall"));
    own_work_end(work);
}

/* Whether the child gets its own memory, and returns from the call as its parent does. */
static bool is_fork(long number, long first, long second)
{
    const long shared = CLONE_VM | CLONE_SETTLS;
    const struct clone_args *request = (const void *)first; // NOLINT(performance-no-int-to-ptr)

    if (number == SYS_clone)
        return !(first & shared) && !second;
    if (number == SYS_clone3)
        return is_readable(request, CLONE_ARGS_SIZE_VER0) && !(request->flags & shared) &&
               !request->stack;
#ifdef SYS_fork
    return number == SYS_fork;
#else
    return false;
#endif
}

EXPORT long hook_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    syscall_function *real = atomic_load_explicit(&real_syscall, memory_order_relaxed);

    if (likely(!is_fork(number, a, b)))
        return real(number, a, b, c, d, e, f);
    before_fork();

    long child = real(number, a, b, c, d, e, f);
    after_fork(child);
    return child;
}
