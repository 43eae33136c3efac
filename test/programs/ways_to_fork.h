/* Every way to make a child that has its own memory and returns as fork() does. */
#pragma once

#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bare_call.h"

static inline int jump_back(void *place)
{
    longjmp(place, 1);
}

static inline pid_t fork_by_clone_function(void)
{
    static _Alignas(16) char stack[1 << 16];
    jmp_buf place;

    return setjmp(place) ? 0 : clone(jump_back, stack + sizeof(stack), SIGCHLD, place);
}

static inline pid_t fork_by(const char *way)
{
    if (strcmp(way, "fork") == 0)
        return fork();
    if (strcmp(way, "_Fork") == 0)
        return _Fork();
    if (strcmp(way, "clone") == 0)
        return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (strcmp(way, "instruction") == 0)
        return (pid_t)bare_call(SYS_clone, SIGCHLD, 0, 0);
    return fork_by_clone_function();
}
