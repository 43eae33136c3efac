/* Counts what a trace lacks while it is read, and turns that into warnings at the end. */
#pragma once

#include "trace/reader.h"

struct affected_processes {
    uint64_t count, lost_events;
    uint32_t first_pid;
};

struct losses {
    uint64_t missing_frames, stray_bytes;
    uint64_t first_gap_us;
    bool still_growing;
    bool has_invalid_records, cut, oversize, frame_too_large;
    const char *limit_passed; /* what the file has too much of, or NULL */
    struct affected_processes stopped[STOP_SPOOL_DAMAGED + 1];
    struct affected_processes bypassed, muted;
    uint32_t first_pid;
    struct map last_images; /* for each pid, its latest process */
    struct notices notices; /* of all processes */
};

void losses_add_process(struct losses *losses, const struct process *process);

void losses_clear(struct losses *losses);

/* Adds the warnings, and clears `complete` if any of them is a loss. */
void losses_finish(const struct losses *losses, struct trace_outcome *outcome);
