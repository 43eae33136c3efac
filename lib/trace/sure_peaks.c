#include "trace/sure_peaks.h"

#include "base/amounts.h"
#include "trace/state.h"

static bool is_in_doubt(const struct sure_peaks *sure)
{
    return sure->after_gap || sure->in_tie;
}

static void keep(struct sure_peaks *sure, const struct job *job)
{
    for (size_t i = 0; i < job->spaces.count; i++)
        sure->bytes[i] = job->spaces.items[i].peak_bytes;
}

void sure_peaks_enter_gap(struct sure_peaks *sure, const struct job *job)
{
    if (!is_in_doubt(sure))
        keep(sure, job);
    sure->after_gap = true;
}

void sure_peaks_enter_tie(struct sure_peaks *sure, const struct job *job)
{
    if (!is_in_doubt(sure))
        keep(sure, job);
    sure->in_tie = true;
}

void sure_peaks_settle(struct sure_peaks *sure, struct job *job)
{
    for (size_t i = 0; is_in_doubt(sure) && i < job->spaces.count; i++) {
        struct job_space *space = &job->spaces.items[i];

        space->peak_bytes = most_of(sure->bytes[i], sure->after_gap ? 0 : space->live_bytes);
    }
    sure->in_tie = false;
}

void sure_peaks_take_record(struct sure_peaks *sure, struct job *job, struct cursor *job_record)
{
    get_job_record(job_record, job);
    keep(sure, job);
}

void sure_peaks_take_process(struct sure_peaks *sure, struct job *job,
                             const struct process *process)
{
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space *space = &process->spaces.items[i];

        raise_to(&sure->bytes[space->job_space], space->peak.bytes);
        raise_to(&job->spaces.items[space->job_space].peak_bytes, space->peak.bytes);
    }
}
