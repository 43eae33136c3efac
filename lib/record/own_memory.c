#include "record/own_memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system.h"

void *map_wiped_on_fork(void *_Atomic *slot, size_t size)
{
    int saved = errno;
    void *memory = sys_map_memory(size), *none = NULL;

    if (memory && (syscall(SYS_madvise, memory, size, MADV_WIPEONFORK) ||
                   !atomic_compare_exchange_strong(slot, &none, memory)))
        sys_unmap(memory, size);
    errno = saved;
    return atomic_load(slot);
}
