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

/* For a lookup in the midst of the program's own. Any lookup frees the last error's text, and that
 * block is the program's, so one is made before the thread is muted. */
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
