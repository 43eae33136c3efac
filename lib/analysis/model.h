/* All that a report knows of one trace. Every view reads this, so no two can disagree.
 * docs/report.md defines the figures. */
#pragma once

#include "analysis/cdf.h"
#include "analysis/names.h"
#include "trace/ledger.h"

/* Of more failures in one space, the first half of these and the last half are listed. */
#define MAX_LISTED_FAILURES 500

enum block_class {
    CLASS_TEMPORARY,
    CLASS_PERSISTENT,
    CLASS_UNDECIDED,
    CLASS_COUNT,
};

enum curve {
    CURVE_ALL,
    CURVE_TEMPORARY,
    CURVE_PERSISTENT,
    CURVE_COUNT,
};

/* What is analysed. All zeros is everything. */
struct scope {
    uint64_t min_size;
    bool some_steps;
    uint64_t first_step, end_step; /* with some_steps: from the first to the one before the end */
};

struct step {
    uint32_t index;
    uint32_t kind; /* an index into the model's names */
    uint64_t begin_us, duration_us;
};

/* One space during one step. */
struct step_figures {
    uint32_t index;
    uint64_t begin_bytes, peak_bytes, floor_bytes;
    struct tally allocations, temporary, persistent;
};

struct failure {
    uint64_t bytes, time_us;
    uint64_t live_bytes;
    int64_t step; /* or NO_STEP */
};

struct peak_model {
    uint64_t bytes, time_us;
    int64_t step;     /* or NO_STEP */
    bool split_known; /* false: the fate of some of its blocks was in a part that is missing */
    uint64_t class_bytes[CLASS_COUNT];
};

struct space_model {
    const char *name;
    const char *gpu; /* the card's UUID, or NULL */
    struct peak_model peak;
    struct tally allocations, live_at_end;
    struct tally classes[CLASS_COUNT];
    struct cdf curves[CURVE_COUNT];
    /* Steps in a row that leave the space untouched share an entry: use space_during(). */
    ARRAY(struct step_figures) steps;
    uint64_t failure_count;
    ARRAY(struct failure) failures; /* in order of time */
};

struct process_model {
    uint32_t number; /* from 1, in order of start */
    uint32_t pid, ppid;
    int64_t rank; /* or NO_RANK */
    const char *host;
    ARRAY(const char *) command;
    struct process_status status;
    uint64_t start_us, end_us; /* if it is running, the trace's end */
    int64_t end_step;          /* the step that was open then, or NO_STEP */
    uint64_t events;
    bool wrapped;
    bool partial; /* some of its events are missing, by a wrap or by damage */
    uint32_t step_count;
    uint32_t first_seen_step; /* the first whose begin is in the trace, or step_count */
    ARRAY(struct step) steps; /* those in scope whose begin is in the trace */
    ARRAY(struct space_model) spaces;
};

struct job_peak {
    const char *space;
    uint64_t bytes;
};

struct model {
    struct scope scope;
    bool complete;
    bool wrapped;
    uint64_t kept_from_us; /* if wrapped */
    ARRAY(char *) warnings;
    ARRAY(struct job_peak) job_peaks;
    bool some_spaces;                      /* a selection has named the spaces */
    size_t job_process_count;              /* also those that a selection has left out */
    ARRAY(struct process_model) processes; /* in order of start */
    struct names names;                    /* owns every string above but the warnings */
};

static inline bool scope_is_whole(const struct scope *scope)
{
    return !scope->min_size && !scope->some_steps;
}

/* The step may be NO_STEP. */
static inline bool scope_has_step(const struct scope *scope, int64_t step)
{
    return !scope->some_steps || (step != NO_STEP && (uint64_t)step >= scope->first_step &&
                                  (uint64_t)step < scope->end_step);
}

static inline bool classes_are_guessed(const struct process_model *process)
{
    return process->step_count == 0;
}

static inline const char *step_kind(const struct model *model, const struct step *step)
{
    return model->names.texts.items[step->kind];
}

/* The last entry of space->steps whose index is at most this, or NULL. */
struct step_figures *space_step_entry(const struct space_model *space, uint32_t index);

/* The space's figures for one of its process's steps. */
struct step_figures space_during(const struct space_model *space, const struct step *step);

bool space_is_on_device(const struct space_model *space);

/* Its blocks lie inside another space's memory, so the two are never summed. */
bool space_is_pool(const struct space_model *space);

void space_model_clear(struct space_model *space);
void process_model_clear(struct process_model *process);
void model_free(struct model *model);
