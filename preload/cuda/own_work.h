/* Brackets a lookup or a query that the program did not ask for: what it allocates is not
 * recorded, and errno is put back. */
#pragma once

#include <errno.h>

#include "record/record.h"

struct own_work {
    int saved_errno;
    bool was_muted;
};

static inline struct own_work own_work_begin(void)
{
    return (struct own_work){.saved_errno = errno, .was_muted = record_mute()};
}

static inline void own_work_end(struct own_work work)
{
    record_unmute(work.was_muted);
    errno = work.saved_errno;
}
