/* The records that threads append to their lanes. */
#pragma once

#include <stdint.h>

#define SPOOL_MAX_TEXT 1024

enum spool_space {
    SPOOL_HOST,
    SPOOL_CUDA,
    SPOOL_POOL,
    SPOOL_SPACE_KINDS,
};

/* A record is a run of 64-bit words. The first holds the stamp, the record's length in words and
 * its kind. The others are listed here; a text fills the rest, and ends with a NUL. */
enum spool_kind {
    SPOOL_MALLOC = 1, /* address, size */
    SPOOL_FREE,       /* address */
    SPOOL_REALLOC,    /* address, size, old address, intent */
    SPOOL_ALLOC,      /* space, address, size, pool's name */
    SPOOL_RELEASE,    /* space, address, intent, pool's name */
    SPOOL_FAILURE,    /* space, 0, size, pool's name */
    SPOOL_DEVICE,     /* ordinal, UUID in two words */
    SPOOL_THREAD,     /* the id of the thread that writes the lane from here on */
    SPOOL_STEP_BEGIN, /* kind */
    SPOOL_STEP_END,
    SPOOL_RANGE_PUSH, /* name */
    SPOOL_RANGE_POP,
    SPOOL_CHILD, /* the pid of a child that outlives the process, or 0 for unknown ones */
};
