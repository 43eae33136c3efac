/* Preload it in place of memtrace. It prints the count and bytes of each marked step's blocks, and
 * leaves PyTorch as it is. */
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *old, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void memtrace_step_begin(const char *kind);
void memtrace_step_end(void);

static _Atomic size_t blocks, bytes;

static void *counted(void *block, size_t size)
{
    if (block) {
        blocks++;
        bytes += size;
    }
    return block;
}

void *malloc(size_t size)
{
    return counted(libc_malloc(size), size);
}

void *calloc(size_t count, size_t size)
{
    return counted(libc_calloc(count, size), count * size);
}

void *realloc(void *old, size_t size)
{
    return counted(libc_realloc(old, size), size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(libc_memalign(alignment, size), size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = counted(libc_memalign(alignment, size), size);
    return *block ? 0 : ENOMEM;
}

void memtrace_step_begin(const char *kind)
{
    (void)kind;
    blocks = bytes = 0;
}

void memtrace_step_end(void)
{
    printf("{\"count\": %zu, \"bytes\": %zu}\n", (size_t)blocks, (size_t)bytes);
    fflush(stdout);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
