/* Stands in for two things that Linux has and qemu's user mode lacks. It is linked only into the
 * library of `make test-aarch64`, in front of sys_call(). */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

long real_syscall(long number, ...) __asm__("__real_sys_call");
long wrapped_syscall(long number, long a, long b, long c, long d, long e,
                     long f) __asm__("__wrap_sys_call");

long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    /* qemu accepts MADV_WIPEONFORK and ignores it. */
    if (number == SYS_madvise && c == MADV_WIPEONFORK) {
        errno = EINVAL;
        return -1;
    }
    /* qemu refuses to make a child that sends no signal when it ends. */
    if (number == SYS_clone && a == 0)
        a = SIGCHLD;
    if (number == SYS_wait4)
        c = (int)((unsigned)c & ~(unsigned)__WCLONE);
    return real_syscall(number, a, b, c, d, e, f);
}
