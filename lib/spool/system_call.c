#include "spool/system_call.h"

#include <errno.h>
#include <stdarg.h>

#define ARGUMENT_COUNT 6
#define LARGEST_ERRNO 4095

static long enter_kernel(long number, const long *arguments)
{
#ifdef __x86_64__
    register long fourth __asm__("r10") = arguments[3], fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];
    long result = number;

    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = arguments[0], second __asm__("x1") = arguments[1];
    register long third __asm__("x2") = arguments[2], fourth __asm__("x3") = arguments[3];
    register long fifth __asm__("x4") = arguments[4], sixth __asm__("x5") = arguments[5];
    register long call __asm__("x8") = number;

    __asm__ volatile("svc 0"
                     : "+r"(result)
                     : "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth), "r"(call)
                     : "memory");
#endif
    return result;
}

/* As libc's does, it takes six arguments however many were passed. */
__attribute__((no_sanitize_address)) long sys_call(long number, ...)
{
    long arguments[ARGUMENT_COUNT];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);

    long result = enter_kernel(number, arguments);
    if (result >= 0 || result < -LARGEST_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}
