#include "record/own_memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system.h"

static void *map_into(void *_Atomic *slot, size_t size, int advice)
{
    int saved = errno;
    void *memory = sys_map_memory(size), *none = NULL;

    if (memory && (sys_call(SYS_madvise, memory, size, advice) ||
                   !atomic_compare_exchange_strong(slot, &none, memory)))
        sys_unmap(memory, size);
    errno = saved;
    return atomic_load(slot);
}

void *map_wiped_on_fork(void *_Atomic *slot, size_t size)
{
    return map_into(slot, size, MADV_WIPEONFORK);
}

void *kept_on_fork(void *_Atomic *slot, size_t size)
{
    void *memory = atomic_load(slot);

    return memory ? memory : map_into(slot, size, MADV_NORMAL);
}
