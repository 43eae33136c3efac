/* Names beside the trace that the library and the tools both know. */
#pragma once

#include "base/affixes.h"

#define TRACE_EXTENSION ".zst"

/* With this file in it, git ignores a folder, also where git is not traced. */
#define IGNORE_NAME ".gitignore"
#define IGNORE_ALL "*"

/* A folder that the program has removed while a trace was in it is renamed to
 * NAME.removed-XXXXXXXX.memtrace, until the collector has taken the trace out. */
#define REMOVED_MARK ".removed-"
#define REMOVED_DIGITS 8
#define REMOVED_SUFFIX ".memtrace"
#define REMOVED_TAIL_SIZE (sizeof(REMOVED_MARK REMOVED_SUFFIX) - 1 + REMOVED_DIGITS)

static inline bool is_removed_name(const char *name)
{
    size_t length = strlen(name);

    return length > REMOVED_TAIL_SIZE && has_suffix(name, REMOVED_SUFFIX) &&
           starts_with(name + length - REMOVED_TAIL_SIZE, REMOVED_MARK);
}
