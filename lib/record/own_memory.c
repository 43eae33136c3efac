#include "record/own_memory.h"

#include <errno.h>

#include "record/wiping.h"
#include "spool/system.h"

static void *map_into(void *_Atomic *slot, size_t size, bool is_wiped)
{
    int saved = errno;
    void *memory = sys_map_memory(size), *none = NULL;

    if (memory && is_wiped)
        wipe_in_children(slot, memory, size);
    if (memory && !atomic_compare_exchange_strong(slot, &none, memory))
        sys_unmap(memory, size);
    errno = saved;
    return atomic_load(slot);
}

void *map_wiped_on_fork(void *_Atomic *slot, size_t size)
{
    return map_into(slot, size, true);
}

void *kept_on_fork(void *_Atomic *slot, size_t size)
{
    void *memory = atomic_load(slot);

    return memory ? memory : map_into(slot, size, false);
}
