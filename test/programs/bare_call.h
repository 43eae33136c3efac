/* A system call that no preload can see. Its further arguments are 0. */
#pragma once

static inline long bare_call(long number, long first, long second, long third)
{
#ifdef __x86_64__
    register long fourth __asm__("r10") = 0, fifth __asm__("r8") = 0;
    long result = number;

    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(first), "S"(second), "d"(third), "r"(fourth), "r"(fifth)
                     : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = 0, x4 __asm__("x4") = 0, x8 __asm__("x8") = number;

    __asm__ volatile("svc 0"
                     : "+r"(result)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x8)
                     : "memory");
#endif
    return result;
}
