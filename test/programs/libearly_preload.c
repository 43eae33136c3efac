/* Another preload. It allocates in its constructor and in its wrappers of open and mmap, and frees
 * in its destructor. early_and_late.c counts its two large blocks. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "own_ledger.h"

void *block_for_main;
int wrapped_calls;
static void *block_for_destructor;

__attribute__((constructor)) static void construct(void)
{
    block_for_main = malloc(LEDGER_FLOOR);
    block_for_destructor = calloc(1, LEDGER_FLOOR);
}

__attribute__((destructor)) static void destruct(void)
{
    free(block_for_destructor);
}

static void *allocate_and_find(const char *name)
{
    wrapped_calls++;
    free(malloc(24));
    return dlsym(RTLD_NEXT, name);
}

int open(const char *path, int flags, ...)
{
    __typeof__(open) *next = allocate_and_find("open");
    va_list rest;

    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return next(path, flags, mode);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    __typeof__(mmap) *next = allocate_and_find("mmap");
    return next(address, size, protection, flags, fd, offset);
}
