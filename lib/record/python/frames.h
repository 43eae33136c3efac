/* A thread's own Python frames, read from CPython's memory without the GIL.
 *
 * Call these while muted. They take no lock, allocate nothing and keep errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The evaluator is CPython's _PyEval_EvalFrameDefault(). One native call of it runs one Python
 * frame or, from 3.11, several nested ones. */
struct python_frame {
    uint32_t name, file; /* ids of texts */
    uint32_t line;       /* or 0 */
    bool is_entry;       /* it is the outermost frame of its call of the evaluator */

    /* For an entry frame: an address within the native frame of that call, or 0 if this version of
     * Python provides none. */
    uintptr_t stack_address;
};

/* Writes the frames, innermost first, and returns how many. If that equals `capacity`, outer frames
 * may be missing. It returns 0 at once if there is no supported Python, or the thread is not
 * running it. */
size_t python_frames(struct python_frame *frames, size_t capacity);

/* Mixes into a hash everything that the result of python_frames() depends on, at a fraction of its
 * cost. Returns false if it cannot. */
bool python_hash_frames(uint64_t *hash);

/* Whether this thread has any Python frame. */
bool python_is_running(void);

/* Whether this code address lies in the evaluator. It is used for frames that have no stack
 * address. */
bool python_is_evaluator(uintptr_t address);

/* Finds the innermost call of a function `f(*args, ...)` whose file and qualified name end with
 * these texts, and returns args[0], or NULL. Only the nearest few frames are searched. */
const void *python_first_argument(const char *file, const char *function);

/* Whether such a function called the native code that is running, directly or through one
 * wrapper. */
bool python_is_called_by(const char *file, const char *function);

/* A number that stands for the innermost frame and the instruction that it is running, or 0. */
uint64_t python_instruction(void);

/* ---- Visiting the frames one by one, from the innermost outwards */

struct python_call {
    const char *frame; /* NULL before the first call and after the last */
    const char *next, *end, *code;
    const char *name; /* the function's unqualified name, if it is ASCII */
    size_t name_length;
};

/* Returns a position before the innermost frame, which is then `next`. The visit ends before the
 * frame `end`, which may be NULL. */
struct python_call python_calls(const void *end);
bool python_next_call(struct python_call *call);

static inline bool python_call_is_named(const struct python_call *call, const char *name)
{
    return call->name_length == strlen(name) && !memcmp(call->name, name, strlen(name));
}

/* Whether the name of the function's file ends with this text. */
bool python_call_is_in(const struct python_call *call, const char *file);

/* The word where the first argument would be. It may be anything if the function has none, so it
 * must only be compared. */
const void *python_call_first_word(const struct python_call *call);

/* A local variable's value, or NULL. `index` must be less than the code's co_nlocals. */
const void *python_call_variable(const struct python_call *call, unsigned index);

/* The first argument of a function that has one, or NULL if the frame no longer holds it. */
const void *python_call_self(const struct python_call *call);
