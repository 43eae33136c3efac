/* Keeps the replay from overstating the job's peaks, for a trace whose last job record is missing.
 *
 * The sum over processes is in doubt after a gap, and within a tie: a microsecond in which several
 * processes have events, whose order the trace does not keep. */
#pragma once

#include "base/bytes.h"
#include "trace/format.h"
#include "trace/ledger.h"

/* All zeros is a new one. */
struct sure_peaks {
    bool after_gap, in_tie;
    uint64_t bytes[MAX_SPACES]; /* by the job's spaces, while the sum is in doubt */
};

void sure_peaks_enter_gap(struct sure_peaks *sure, const struct job *job);
void sure_peaks_enter_tie(struct sure_peaks *sure, const struct job *job);

/* Call between instants. Ends a tie, and takes back what the replay added to the peaks in doubt. */
void sure_peaks_settle(struct sure_peaks *sure, struct job *job);

/* Call when they are settled. */
void sure_peaks_take_record(struct sure_peaks *sure, struct job *job, struct cursor *job_record);

/* The job's peaks are at least those of each process. */
void sure_peaks_take_process(struct sure_peaks *sure, struct job *job,
                             const struct process *process);
