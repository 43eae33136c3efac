/* For test programs that print the stacks they expect: "stack SIZE MODULE:OFFSET...", innermost
 * first, as glibc's backtrace() gives them. The size tells the block. */
#pragma once

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include "own_ledger.h"

#define MOST_CALLS 1024

static inline void print_own_stack(size_t size, void *const *calls, int depth)
{
    flockfile(stdout);
    printf("stack %zu", size);
    for (int i = 0; i < depth; i++) {
        Dl_info info;
        struct link_map *object;

        REQUIRE(dladdr1(calls[i], &info, (void **)&object, RTLD_DL_LINKMAP));
        printf(" %s:%zu", basename(info.dli_fname), (size_t)calls[i] - object->l_addr);
    }
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
}

/* Prints the stack of the function that it stands in, which is to make a block of this size. */
#define EXPECT_STACK(size)                                                                         \
    do {                                                                                           \
        static __thread void *calls[MOST_CALLS];                                                   \
        print_own_stack(size, calls, backtrace(calls, MOST_CALLS));                                \
    } while (0)

/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define NOINLINE __attribute__((noinline))
