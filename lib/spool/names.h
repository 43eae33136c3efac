/* Names beside the trace that the library and the tools both know. */
#pragma once

#include "base/affixes.h"

#define TRACE_EXTENSION ".zst"

/* git ignores a folder that holds this file. That also works where git is not traced, and so can
 * see the folder. */
#define IGNORE_NAME ".gitignore"
#define IGNORE_ALL "*"

/* If the program removes a folder that holds a trace, the folder is renamed to
 * NAME.removed-XXXXXXXX.memtrace instead, until the collector has taken the trace out. */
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
