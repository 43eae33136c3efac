/* Brackets a lookup or a query that the program did not ask for: what it allocates is not
 * recorded, and errno is put back. */
#pragma once

#include <errno.h>

#include "next.h"
#include "record/record.h"

struct own_work {
    int saved_errno;
    bool was_muted;
};

static inline struct own_work own_work_begin(void)
{
    return (struct own_work){.saved_errno = errno, .was_muted = record_mute()};
}

/* Like own_work_begin(), for a loader call that is made between the program's own. Any such call
 * frees the text of the last dlerror(), and that block is the program's. So one lookup is made
 * before the thread is muted, and the free is recorded. */
static inline struct own_work own_lookup_begin(void)
{
    int saved = errno;

    next_symbol("dlsym");
    errno = saved;
    return own_work_begin();
}

static inline void own_work_end(struct own_work work)
{
    record_unmute(work.was_muted);
    errno = work.saved_errno;
}
