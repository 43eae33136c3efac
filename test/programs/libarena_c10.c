/* A libc10 that cuts its tensors from one large mapping, as PyTorch's private mimalloc does on
 * AArch64. It never gives pages back. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ARENA_SIZE ((size_t)1 << 30)

void *alloc_cpu(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void free_cpu(void *block) __asm__("_ZN3c108free_cpuEPv");
void *make_tensor(size_t size);
void drop_tensor(void *block);

void *alloc_cpu(size_t size)
{
    static char *arena;
    static size_t used;

    if (!arena)
        arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED || size > ARENA_SIZE - used)
        abort();
    used += size;
    return arena + used - size;
}

void free_cpu(void *block)
{
    (void)block;
}

void *make_tensor(size_t size)
{
    return memset(alloc_cpu(size), 1, size);
}

void drop_tensor(void *block)
{
    free_cpu(block);
}
