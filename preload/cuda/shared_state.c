#include "shared_state.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "record/record.h"
#include "record/wiping.h"
#include "spool/clock.h"
#include "spool/system.h"

enum {
    FREE,
    HELD,
    WAITED_FOR
};

/* This is more than the number of locks that exist. */
#define MAX_HELD 8

/* The locks that this thread holds or waits for. A signal handler may read them at any moment. */
static THREAD_LOCAL struct {
    struct lock *volatile locks[MAX_HELD];
    volatile unsigned count;
} held;

static bool is_held(const struct lock *lock)
{
    for (unsigned index = 0; index < held.count; index++) {
        if (held.locks[index] == lock)
            return true;
    }
    return false;
}

static void *noting_failure(void *memory)
{
    if (!memory)
        record_loss("memtrace ran out of RAM for tracking CUDA calls, so some GPU allocations or "
                    "frees may be missing. Free some RAM, or raise `ulimit -v`.");
    return memory;
}

void *memory_for_tables(size_t size)
{
    return noting_failure(sys_map_memory(size));
}

void *state_lock(void *_Atomic *slot, size_t size)
{
    int saved = errno;
    struct lock *lock = noting_failure(wiped_on_fork(slot, size));
    uint32_t seen = FREE;

    if (lock && (held.count == MAX_HELD || is_held(lock))) {
        record_loss("A signal handler called CUDA in the middle of another CUDA call, so some GPU "
                    "allocations or frees may be missing. Do not call CUDA from signal handlers.");
        lock = NULL;
    }
    if (lock) {
        unsigned index = held.count++;
        atomic_signal_fence(memory_order_seq_cst);
        held.locks[index] = lock;
    }
    if (lock && !atomic_compare_exchange_strong(&lock->word, &seen, HELD)) {
        while (atomic_exchange(&lock->word, WAITED_FOR) != FREE)
            sys_futex_wait(&lock->word, WAITED_FOR, NS_PER_SECOND);
    }
    errno = saved;
    return lock;
}

void state_unlock(void *address_of_pointer)
{
    void *state;

    memcpy(&state, address_of_pointer, sizeof(state));

    struct lock *lock = state;
    if (!lock)
        return;
    if (atomic_exchange(&lock->word, FREE) == WAITED_FOR)
        sys_futex_wake(&lock->word);
    held.locks[held.count - 1] = NULL;
    held.count--;
}
