#pragma once

#include <stdatomic.h>

/* How far the reading has come. Only the progress line reads it, so its accesses need no
 * ordering. */
struct read_meter {
    atomic_uint passes;  /* that have begun; finding steps takes one of its own */
    atomic_uint percent; /* of the latest pass's frames */
    atomic_uint traces;  /* that are finished */
};
