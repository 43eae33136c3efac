#include "record/wiping.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/amounts.h"
#include "record/stacks/readable.h"
#include "spool/clock.h"
#include "spool/system.h"

/* The table of stacks has up to 512 parts, and the other tables are few. */
#define MAX_REGIONS 1024

/* A fork takes at least this long, and at least as long as this many trivial system calls. */
#define QUICKEST_FORK_NS 10000
#define CALLS_IN_A_FORK 16

#define MARKER_VALUE UINT64_C(0x6D656D7472616365)

atomic_bool wipes_by_hand;

static struct region {
    void *_Atomic *_Atomic slot;
    size_t size;
} regions[MAX_REGIONS];
static _Atomic uint32_t region_count;

/* A page that a forked child does not inherit, but a vfork child shares. It is NULL if the kernel
 * also lacks MADV_DONTFORK. */
static uint64_t *_Atomic marker;
static _Atomic uint32_t own_pid, quickest_fork;

void take_ownership(void)
{
    uint64_t *page = sys_map_memory(sizeof(*page));

    if (page && sys_call(SYS_madvise, page, sizeof(*page), MADV_DONTFORK) != 0) {
        sys_unmap(page, sizeof(*page));
        page = NULL;
    }
    if (page)
        *page = MARKER_VALUE;
    atomic_store(&own_pid, sys_getpid());
    atomic_store(&marker, page);
}

static void begin_wiping_by_hand(void)
{
    uint64_t call_ns = UINT64_MAX;

    for (int attempt = 0; attempt < 8; attempt++) {
        uint64_t start = system_ns();

        sys_getpid();
        call_ns = least_of(call_ns, system_ns() - start);
    }
    atomic_store(&quickest_fork, (uint32_t)most_of(QUICKEST_FORK_NS, CALLS_IN_A_FORK * call_ns));
    take_ownership();
    atomic_store(&wipes_by_hand, true);
}

void wipe_in_children(void *_Atomic *slot, void *memory, size_t size)
{
    uint32_t index = atomic_fetch_add(&region_count, 1);
    int saved = errno;

    if (index < MAX_REGIONS) {
        regions[index].size = size;
        atomic_store(&regions[index].slot, slot);
    }
    if (!atomic_load(&wipes_by_hand) && sys_call(SYS_madvise, memory, size, MADV_WIPEONFORK) != 0)
        begin_wiping_by_hand();
    errno = saved;
}

static void advise_regions(int advice)
{
    for (uint64_t i = least_of(atomic_load(&region_count), MAX_REGIONS); i--;) {
        void *_Atomic *slot = atomic_load(&regions[i].slot);
        void *memory = slot ? atomic_load(slot) : NULL;

        if (memory && sys_call(SYS_madvise, memory, regions[i].size, advice) != 0 &&
            advice == MADV_DONTNEED)
            memset(memory, 0, regions[i].size);
    }
}

void set_kernel_wiping(bool wipes)
{
    advise_regions(wipes ? MADV_WIPEONFORK : MADV_KEEPONFORK);
}

void wipe_now(void)
{
    advise_regions(MADV_DONTNEED);
}

/* The value is checked too, because a child may have mapped something of its own where the marker
 * was. */
enum memory_owner owner_of_memory(void)
{
    const uint64_t *page = atomic_load(&marker);

    if (!page)
        return sys_getpid() == atomic_load(&own_pid) ? OWNER_SELF : OWNER_UNKNOWN;
    return !is_unmapped(page) && *page == MARKER_VALUE ? OWNER_SELF : OWNER_PARENT;
}

uint64_t quickest_fork_ns(void)
{
    return atomic_load_explicit(&quickest_fork, memory_order_relaxed);
}

/* ---- Tables */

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
