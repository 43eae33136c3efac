/* Something that a report must warn of, stored as a code and its facts. lib/text/warnings.c turns
 * it into sentences. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* Each comment names the fields of `struct warning` that the kind uses. */
enum warning_kind {
    /* The trace file. */
    WARNING_FORMAT_LIMIT,    /* subject: what the trace has too much of */
    WARNING_DAMAGED_FRAMES,  /* count: frames; amount: the time of the first, in microseconds */
    WARNING_FRAME_TOO_LARGE, /* amount: the limit, in bytes */
    WARNING_INVALID_RECORDS,
    WARNING_CUT_SHORT,
    WARNING_STRAY_BYTES,     /* amount: bytes */
    WARNING_RECOVERY_FAILED, /* detail: the collector's sentence */
    WARNING_OVERSIZE,        /* amount: MEMTRACE_MAX_SIZE */
    WARNING_WRAPPED,         /* amount: the microseconds overwritten; coverage */
    WARNING_EVENTS_MISSING,  /* coverage */

    /* Processes. `pid` is the first of `count`, and `amount` counts the events that they lost. */
    WARNING_TOO_MANY_POOLS,
    WARNING_COLLECTOR_GONE,
    WARNING_COLLECTOR_SILENT,
    WARNING_COLLECTOR_FAILED,
    WARNING_SPOOL_FULL,
    WARNING_SPOOL_DAMAGED,
    WARNING_MALLOC_BYPASSED,
    WARNING_JUMPED_OUT_OF_HOOK,
    WARNING_UNRECORDED_PROGRAM,
    WARNING_UNRECORDED_PROCESSES,
    WARNING_FORGOTTEN_PROCESSES,

    /* subject: the largest untraced process; amount: its peak, in bytes; count: all of them */
    WARNING_PRELOAD_DROPPED,
    WARNING_UNTRACEABLE,

    /* detail: a sentence that the traced process stored */
    WARNING_NOTICE,
    WARNING_LOSS_NOTICE,

    /* subject: the path of a program or library */
    WARNING_BINARY_STRIPPED,
    WARNING_BINARY_CHANGED,
    WARNING_BINARY_MISSING,
    WARNING_MANY_BINARIES, /* count: all that have one of these three faults */

    /* subject: the value of --step-at */
    WARNING_STEP_AT_IGNORED,
    WARNING_STEP_AT_INFERRED,
    WARNING_STEP_AT_ONCE,

    WARNING_GPU_TIMES_MISSING, /* count: the events that keep the CPU's time */

    /* Runs of several traces. */
    WARNING_UNREADABLE_TRACES, /* subject: the first one's name; detail: why; count: all of them */
    WARNING_RANKS_MISSING,     /* subject: the ranks; count: how many; amount: the world size */
    WARNING_PARTIAL_SUMS,
    WARNING_MORE_WARNINGS, /* count: those that are left out */
};

/* Which figures still cover the whole run. */
enum coverage {
    COVERAGE_WHOLE,
    COVERAGE_TOTALS,        /* peaks, totals and the step count */
    COVERAGE_TOTALS_SO_FAR, /* the same, but only up to the last readable record */
    COVERAGE_STEP_COUNT,    /* only the step count, since a filter needs the missing events */
};

struct warning {
    enum warning_kind kind;
    const char *subject, *detail; /* either may be NULL */
    uint32_t pid;
    uint64_t count, amount;
    enum coverage coverage;

    /* In a run of several traces, the name of the first trace that has this warning, and how many
     * others have it too. */
    const char *trace;
    size_t other_traces;
};

/* The list owns the strings of its warnings. A zeroed struct is an empty list. */
struct warnings {
    struct warning *items;
    size_t count, capacity;
};

/* Copies the strings. */
void warnings_add(struct warnings *warnings, struct warning warning);
void warnings_clear(struct warnings *warnings);

/* Whether two warnings say the same, whichever traces they come from. */
bool warning_equals(const struct warning *a, const struct warning *b);
