/* Feeds the analysis the events that a reader would, with exact times and no trace file. */
#pragma once

#include "analysis/analysis.h"

#define SCRIPTED_PROCESSES 64

struct scripted_job {
    struct analysis *analysis;
    struct trace_outcome outcome;
    struct replayed_process processes[SCRIPTED_PROCESSES];
    size_t process_count;
    struct replayed_process *current; /* the process that the calls below act on */
    uint64_t now_us;
    bool unseen; /* events reach only the ledger, as if their frames were gone */
};

/* Starts the job and its first process. */
struct scripted_job *job_start(struct scope scope);

/* Ends the processes that are left with an exit, and frees the job. */
struct model *job_finish(struct scripted_job *job);

void job_spawn(struct scripted_job *job, uint32_t pid, const char *program);
void job_end_process(struct scripted_job *job, enum process_end end);

/* These return the new block's id. */
uint64_t job_make(struct scripted_job *job, const char *space, uint64_t size);
uint64_t job_replace(struct scripted_job *job, uint64_t id, uint64_t size);

void job_free(struct scripted_job *job, uint64_t id);
void job_fail(struct scripted_job *job, const char *space, uint64_t size);
void job_begin_step(struct scripted_job *job, const char *kind);
void job_end_step(struct scripted_job *job);

/* Ends a stretch of unseen events with a checkpoint of the current process. */
void job_resume(struct scripted_job *job);
