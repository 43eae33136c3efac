/* Stands in for two things that Linux has and qemu's user mode lacks. It is linked only into the
 * library of `make test-aarch64`, in front of sys_call(). */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MOST_WIPED 64

long real_syscall(long number, ...) __asm__("__real_sys_call");
long wrapped_syscall(long number, long a, long b, long c, long d, long e,
                     long f) __asm__("__wrap_sys_call");

static struct {
    void *start;
    size_t size;
} wiped[MOST_WIPED];
static atomic_size_t wiped_count;

static void wipe(void)
{
    for (size_t i = 0; i < wiped_count; i++) {
        if (wiped[i].start)
            memset(wiped[i].start, 0, wiped[i].size);
    }
}

/* qemu accepts MADV_WIPEONFORK and ignores it. */
static void wipe_on_fork(void *start, size_t size)
{
    size_t index = atomic_fetch_add(&wiped_count, 1);

    if (index >= MOST_WIPED)
        abort();
    wiped[index].size = size;
    wiped[index].start = start;
    if (index == 0)
        pthread_atfork(NULL, NULL, wipe);
}

static void forget(const void *start)
{
    for (size_t i = 0; i < wiped_count; i++) {
        if (wiped[i].start == start)
            wiped[i].start = NULL;
    }
}

long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    void *address = (void *)a; /* NOLINT(performance-no-int-to-ptr): as the kernel takes it */

    if (number == SYS_madvise && c == MADV_WIPEONFORK)
        wipe_on_fork(address, (size_t)b);
    if (number == SYS_munmap)
        forget(address);
    /* qemu refuses to make a child that sends no signal when it ends. */
    if (number == SYS_clone && a == 0)
        a = SIGCHLD;
    if (number == SYS_wait4)
        c = (int)((unsigned)c & ~(unsigned)__WCLONE);
    return real_syscall(number, a, b, c, d, e, f);
}
