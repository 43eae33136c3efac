#include "record/forks.h"

#include <errno.h>

#include "record/state.h"
#include "record/wiping.h"
#include "spool/system.h"

#define NS_PER_TICK 1024

void wipe_recording(void)
{
    int saved = errno;
    uint64_t mask = sys_block_signals(ALL_SIGNALS);

    if (recorder->writer.is_inherited)
        spool_writer_detach(&recorder->writer);
    if (atomic_load(&wipes_by_hand))
        take_ownership();
    this_thread.is_forking = false;
    wipe_now();
    atomic_store(&recorder->phase, PHASE_UNSTARTED);
    sys_restore_signals(mask);
    errno = saved;
}

/* A signal handler can fork while its thread is inside a hook, and the child can then return into
 * that hook. The hook needs the state as it left it, so the kernel must not wipe it in this
 * case. */
void before_fork(void)
{
    int saved = errno;

    this_thread.is_forking = true;
    if (this_thread.muted)
        set_kernel_wiping(false);
    errno = saved;
}

/* Makes it look to the interrupted hook as if recording had stopped. Anything that the hook still
 * writes goes to private memory. */
static void orphan_recording(void)
{
    this_thread.muted = MUTED_ACROSS_FORK;
    atomic_store(&recorder->epoch, 0);
    atomic_store(&recorder->phase, PHASE_ORPHANED);
    atomic_store(&recorder->stacks.is_learning, false);
    spool_writer_detach(&recorder->writer);
    if (atomic_load(&wipes_by_hand))
        take_ownership();
}

static void leave_parents_recording(void)
{
    bool is_wiped = atomic_load(&recorder->phase) == PHASE_UNSTARTED;

    if (this_thread.muted && !is_wiped)
        orphan_recording();
    else if (!is_wiped || atomic_load(&wipes_by_hand))
        wipe_recording();
    if (!is_wiped)
        set_kernel_wiping(true);
}

/* An earlier fork handler may already have allocated in the child, and so started the child's own
 * recording. */
void after_fork(long result)
{
    int saved = errno;

    if (result == 0 && this_thread.is_forking)
        leave_parents_recording();
    else if (result != 0 && this_thread.muted)
        set_kernel_wiping(true);
    this_thread.is_forking = false;
    errno = saved;
}

/* Detects a fork that no hook saw. Such a fork causes a pause between two of the thread's events,
 * so the kernel is asked only after a pause, which limits the cost. */
bool notice_fork(void)
{
    uint32_t now = (uint32_t)(system_ns() / NS_PER_TICK);
    uint64_t pause_ns = (uint64_t)(now - this_thread.last_seen_ticks) * NS_PER_TICK;
    enum memory_owner owner =
        this_thread.is_forking || pause_ns >= quickest_fork_ns() ? owner_of_memory() : OWNER_SELF;

    if (owner == OWNER_UNKNOWN && !this_thread.is_forking)
        return false;
    this_thread.last_seen_ticks = now;
    if (owner != OWNER_SELF && this_thread.muted != MUTED_ACROSS_FORK)
        wipe_recording();
    return true;
}
