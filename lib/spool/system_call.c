#include "spool/system_call.h"

#include <errno.h>
#include <linux/audit.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "spool/clock.h"
#include "spool/system_filters.h"

#define ARGUMENT_COUNT 6
#define LARGEST_ERRNO 4095

/* A call that has taken longer than this is already in the kernel, past the filters. */
#define LONGEST_AWAIT_NS (200 * NS_PER_MS)

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* How to detect a filter that no hook has seen. */
static _Atomic enum {
    CHECK_NOTHING,
    CHECK_SECCOMP_MODE,
    CHECK_NO_NEW_PRIVS,
} unseen_filter_check;

static atomic_int calls_under_way;

static long enter_kernel(long number, const __u64 *arguments)
{
#ifdef __x86_64__
    register __u64 fourth __asm__("r10") = arguments[3], fifth __asm__("r8") = arguments[4];
    register __u64 sixth __asm__("r9") = arguments[5];
    long result = number;

    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
#else
    register __u64 result __asm__("x0") = arguments[0], second __asm__("x1") = arguments[1];
    register __u64 third __asm__("x2") = arguments[2], fourth __asm__("x3") = arguments[3];
    register __u64 fifth __asm__("x4") = arguments[4], sixth __asm__("x5") = arguments[5];
    register long call __asm__("x8") = number;

    __asm__ volatile("svc 0"
                     : "+r"(result)
                     : "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth), "r"(call)
                     : "memory");
#endif
    return (long)result;
}

void sys_watch_for_filters(bool has_filter, bool has_no_new_privs)
{
    if (!has_filter)
        unseen_filter_check = CHECK_SECCOMP_MODE;
    else if (!has_no_new_privs)
        unseen_filter_check = CHECK_NO_NEW_PRIVS;
}

void sys_expect_no_new_privs(void)
{
    if (unseen_filter_check == CHECK_NO_NEW_PRIVS)
        unseen_filter_check = CHECK_NOTHING;
}

/* libc makes these calls for any program that allocates or has threads, so any usable filter allows
 * them. */
static bool is_basic(long number)
{
    return number == SYS_futex || number == SYS_rt_sigprocmask || number == SYS_mmap ||
           number == SYS_munmap || number == SYS_madvise || number == SYS_getpid ||
           number == SYS_gettid || number == SYS_read || number == SYS_write ||
           number == SYS_close || number == SYS_exit_group;
}

static bool has_unseen_filter(void)
{
    static const __u64 questions[][ARGUMENT_COUNT] = {
        [CHECK_SECCOMP_MODE] = {PR_GET_SECCOMP},
        [CHECK_NO_NEW_PRIVS] = {PR_GET_NO_NEW_PRIVS},
    };
    unsigned check = unseen_filter_check;

    return check != CHECK_NOTHING && enter_kernel(SYS_prctl, questions[check]) > 0;
}

void sys_begin_calls(void)
{
    atomic_fetch_add(&calls_under_way, 1);
}

void sys_end_calls(void)
{
    atomic_fetch_sub(&calls_under_way, 1);
}

/* This spins, because the filter that is being installed may forbid sleeping. It has a time limit,
 * because a forked child may inherit the count of calls from threads that it does not have. */
void sys_await_calls(void)
{
    uint64_t start = system_ns();

    while (atomic_load(&calls_under_way) > 0 && system_ns() - start < LONGEST_AWAIT_NS)
        ;
}

/* As libc's syscall() does, it takes six arguments however many were passed. */
__attribute__((no_sanitize_address)) static void take_arguments(va_list list, __u64 *arguments)
{
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        arguments[i] = va_arg(list, __u64);
}

static long with_errno(long result)
{
    if (result >= 0 || result < -LARGEST_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}

long sys_call(long number, ...)
{
    struct seccomp_data call = {(int)number, ARCHITECTURE, (uintptr_t)enter_kernel, {0}};
    long result = -EFILTERED;
    va_list list;

    va_start(list, number);
    take_arguments(list, call.args);
    va_end(list);
    sys_begin_calls();

    enum verdict verdict = filters_judge(&call);
    if (verdict == VERDICT_SAFE ||
        (verdict == VERDICT_NONE && (is_basic(number) || !has_unseen_filter())))
        result = enter_kernel(number, call.args);
    sys_end_calls();
    return with_errno(result);
}

long sys_call_unchecked(long number, ...)
{
    __u64 arguments[ARGUMENT_COUNT];
    va_list list;

    va_start(list, number);
    take_arguments(list, arguments);
    va_end(list);
    return with_errno(enter_kernel(number, arguments));
}
