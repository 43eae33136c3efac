/* Feeds the analysis the events that a reader would, with exact times and no trace file. */
#pragma once

#include "analysis/core/analysis.h"
#include "analysis/gpu_time/gpu_clock.h"

#define SCRIPTED_PROCESSES 64

struct scripted_job {
    struct request request;
    struct analysis *analysis;
    struct gpu_clock *clock; /* or NULL */
    struct trace_outcome outcome;
    struct replayed_process processes[SCRIPTED_PROCESSES];
    struct stepped_process stepped[SCRIPTED_PROCESSES];
    size_t process_count;
    struct replayed_process *current; /* the process that the calls below act on */
    uint64_t now_us;
    uint32_t thread;
    uint64_t mark; /* for the next event only */
    bool unseen;   /* events reach only the ledger, as if their frames were gone */
};

static inline struct stepped_process *job_stepped(struct scripted_job *job)
{
    return &job->stepped[job->current - job->processes];
}

/* Starts the job and its first process. */
struct scripted_job *job_start(struct scope scope);

struct scripted_job *job_start_on_gpu_clock(struct scope scope);
struct scripted_job *job_start_for(struct request request);

/* Ends the processes that are left with an exit, and frees the job. */
struct model *job_finish(struct scripted_job *job);

void job_spawn(struct scripted_job *job, uint32_t pid, const char *program);
void job_end_process(struct scripted_job *job, enum process_end end);

/* These return the new block's id. */
uint64_t job_make(struct scripted_job *job, const char *space, uint64_t size);
uint64_t job_make_at(struct scripted_job *job, const char *space, uint64_t address, uint64_t size,
                     unsigned traits);
uint64_t job_replace(struct scripted_job *job, uint64_t id, uint64_t size);

/* Cuts the middle out of a mapping. */
void job_cut(struct scripted_job *job, uint64_t id, uint64_t first_size, uint64_t second_size);

void job_place(struct scripted_job *job, uint64_t id, uint64_t address);
void job_gauge(struct scripted_job *job, const char *space, enum gauge gauge, uint64_t bytes);
void job_reach(struct scripted_job *job, uint64_t mark, uint64_t gpu_us);

void job_free(struct scripted_job *job, uint64_t id);
void job_fail(struct scripted_job *job, const char *space, uint64_t size);
void job_begin_step(struct scripted_job *job, const char *kind);
void job_end_step(struct scripted_job *job);

/* Ends a stretch of unseen events with a checkpoint of the current process. */
void job_resume(struct scripted_job *job);

/* The same for damage: the events from the first call to the second are in frames that are lost. */
void job_damage(struct scripted_job *job);
void job_recover(struct scripted_job *job);

/* The first process's space of this name, which must exist. */
const struct space_model *space_of(const struct model *model, const char *name);

/* The caller frees it. */
char *summary_of(const struct model *model);
