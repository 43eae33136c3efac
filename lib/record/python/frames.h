/* A thread's own Python frames, read from CPython's memory without the GIL.
 *
 * Call these while muted. They take no lock, allocate nothing and keep errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One native call of the evaluator runs one Python frame or, from 3.11, a run of them. */
struct python_frame {
    uint32_t name, file; /* ids of texts */
    uint32_t line;       /* or 0 */
    bool is_entry;       /* it is the outermost frame of its call of the evaluator */

    /* Of an entry: an address within that call's native frame, or 0 where the version has none. */
    uintptr_t stack_address;
};

/* Writes the frames, innermost first, and returns how many. If that is `capacity`, outer ones may
 * be missing. Without a known Python, or on a thread that runs none, it returns 0 at once. */
size_t python_frames(struct python_frame *frames, size_t capacity);

/* Extends a hash by all that python_frames() depends on, at a fraction of its cost. Returns false
 * if it cannot. */
bool python_hash_frames(uint64_t *hash);

/* Whether this thread has any frame. */
bool python_is_running(void);

/* Whether this code address lies in the evaluator. It serves where there is no stack address. */
bool python_is_evaluator(uintptr_t address);

/* The object that is first in `*args` of the innermost call of a function `f(*args, ...)` whose
 * file and qualified name end like this, or NULL. Only the nearest few frames are searched. */
const void *python_first_argument(const char *file, const char *function);

/* Whether such a function has called the running native code, itself or through a wrapper. */
bool python_is_called_by(const char *file, const char *function);
