#include "record/stacks/readable.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/state.h"
#include "spool/system.h"

/* The kernel keeps other mappings further than this from the first thread's stack. */
#define LARGEST_STACK (64 << 20)
#define UNLIKELY_WORD 0x5BD1E995

static THREAD_LOCAL struct address_span known;
static THREAD_LOCAL bool guard_is_found;

/* A futex wait for a value that is not there returns at once, and its error shows whether the word
 * can be read. */
static int error_of_reading(uintptr_t page)
{
    static const struct timespec no_time;
    int saved = errno;
    int error = sys_call(SYS_futex, page, FUTEX_WAIT_PRIVATE, UNLIKELY_WORD, &no_time) ? errno : 0;

    errno = saved;
    return error == EAGAIN || error == ETIMEDOUT || error == EINTR ? 0 : error;
}

static bool is_page_readable(uintptr_t page)
{
    return !error_of_reading(page);
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)SMALLEST_PAGE;
}

bool is_unmapped(const void *address)
{
    return error_of_reading(page_of((uintptr_t)address)) == EFAULT;
}

bool is_readable(const void *start, size_t size)
{
    uintptr_t first = page_of((uintptr_t)start);

    for (uintptr_t page = first; page - first < (uintptr_t)start - first + size;
         page += SMALLEST_PAGE) {
        if (!is_page_readable(page))
            return false;
    }
    return true;
}

/* The kernel puts the AT_RANDOM bytes above the main thread's frames. glibc puts each other
 * thread's descriptor above that thread's frames. */
static uintptr_t top_of_stack(void)
{
    return sys_gettid() == sys_getpid() ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
}

struct address_span own_stack(uintptr_t pointer)
{
    if (likely(span_holds(known, pointer)))
        return known;
    if (!known.start)
        known.start = page_of(top_of_stack()) + SMALLEST_PAGE;
    while (!guard_is_found && pointer < known.start && known.start - pointer < LARGEST_STACK) {
        guard_is_found = !is_page_readable(known.start - SMALLEST_PAGE);
        if (!guard_is_found)
            known = (struct address_span){known.start - SMALLEST_PAGE, known.size + SMALLEST_PAGE};
    }
    return known;
}
