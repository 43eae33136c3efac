/* All that a report knows of one run. Every view reads this, so no two can disagree.
 * docs/json.md defines the figures. */
#pragma once

#include "base/names.h"
#include "base/warning.h"
#include "model/cdf.h"
#include "model/roles.h"
#include "model/run.h"
#include "model/site.h"
#include "model/space_kind.h"
#include "model/steps.h"
#include "trace/gaps.h"
#include "trace/ledger.h"

/* Of more failures in one space, the first half of these and the last half are listed. */
#define MAX_LISTED_FAILURES 500

#define UNKNOWN_BYTES UINT64_MAX

enum block_class {
    CLASS_TEMPORARY,
    CLASS_PERSISTENT,
    CLASS_UNDECIDED,
    CLASS_COUNT,
};

static inline const char *class_name(enum block_class class_id)
{
    static const char *const names[CLASS_COUNT] = {"temporary", "persistent", "undecided"};

    return names[class_id];
}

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
    uint32_t kind : 31; /* an index into the model's names */
    uint32_t cut : 1;   /* its later events are missing */
    uint64_t begin_us, duration_us;
};

/* One space during one step. */
struct step_figures {
    uint32_t index;
    uint64_t begin_bytes, peak_bytes, floor_bytes;
    struct tally allocations, temporary, persistent;
};

/* One device at one instant. Sizes other than the tensors' may be UNKNOWN_BYTES. */
struct breakdown {
    uint64_t time_us;
    int64_t step;            /* or NO_STEP */
    uint64_t total_bytes;    /* the device's blocks: the sum of the next four */
    uint64_t tensor_bytes;   /* pools' blocks */
    uint64_t cached_bytes;   /* the rest of their segments */
    uint64_t other_bytes;    /* blocks that are no segment */
    uint64_t unmapped_bytes; /* handles that have no address */
    uint64_t largest_gap_bytes;
    uint64_t driver_spare_bytes; /* in the driver's own pools, and no part of the total */
    bool has_estimates;          /* among the other blocks' sizes */
    bool
        split_is_guessed; /* after missing events, some of the other blocks may be empty segments */
    bool expandable;      /* some segments are pages that are mapped side by side */
};

struct device_model {
    uint32_t ordinal;
    const char *name;        /* cuda:N */
    const char *gpu;         /* the card's UUID, or NULL */
    uint64_t capacity_bytes; /* or UNKNOWN_BYTES */
    bool has_pool;
    uint64_t peak_bytes;           /* on the host's clock */
    struct breakdown at_peak;      /* if peak_bytes is not 0 */
    struct breakdown at_pool_peak; /* if its tensor_bytes is not 0 */
    /* The peak lay in a missing part, so the layers are those at the highest level that was kept.
     */
    bool peak_is_gone, pool_peak_is_gone;
};

/* How a device stood when a request failed. Sizes may be UNKNOWN_BYTES. */
struct shortage {
    uint32_t ordinal;
    bool has_pool;
    struct breakdown breakdown;
    uint64_t capacity_bytes;
    uint64_t asked_bytes;     /* of the driver; unknown if it was not asked */
    uint64_t free_bytes;      /* by the driver's count */
    uint64_t elsewhere_bytes; /* other processes, the context, and all else that no hook sees */
};

enum cause {
    CAUSE_NONE, /* it was not on a device */
    CAUSE_FULL_DEVICE,
    CAUSE_HELD_ELSEWHERE, /* full, and for a good part with what is not this process's blocks */
    CAUSE_FRAGMENTATION,
    CAUSE_KEPT_BY_POOL, /* the request came from outside the pool, whose slack would have done */
    CAUSE_FULL_POOL,    /* it did not ask the driver for more */
    CAUSE_UNKNOWN,      /* the driver had room */
};

enum failure_outcome {
    OUTCOME_FAILED,
    OUTCOME_RECOVERED, /* another try succeeded */
    OUTCOME_PASSED_ON, /* the pool that had asked failed in turn, and that is the event */
    OUTCOME_REPEATED,  /* the next try was refused too, and that is the event */
};

struct failure {
    uint64_t bytes, time_us;
    uint64_t live_bytes;
    int64_t step;    /* or NO_STEP */
    uint64_t serial; /* from 1 in its space */
    uint32_t thread;
    struct origin origin; /* means nothing once its process has ended */
    struct site site;
    enum failure_outcome outcome;
    enum cause cause;
    struct shortage shortage; /* unless CAUSE_NONE */
};

/* How far the GPU ran behind the host. */
struct lag {
    uint64_t marks, answered;
    uint64_t median_us, largest_us; /* if any was answered */
};

struct peak_model {
    uint64_t bytes, time_us;
    int64_t step;     /* or NO_STEP */
    bool split_known; /* false: the fate of some of its blocks was in a part that is missing */
    uint64_t class_bytes[CLASS_COUNT];
};

struct space_model {
    const char *name;
    enum space_kind kind;
    int64_t device; /* the ordinal of the one that it is or lies on, or NO_DEVICE */
    uint8_t traits; /* of any of its blocks, in the whole run */
    struct peak_model peak;
    struct roles roles; /* at the peak */
    struct sites *sites;
    struct history *history; /* or NULL, unless it was asked for */
    struct tally allocations, live_at_end;
    struct tally classes[CLASS_COUNT];
    struct cdf curves[CURVE_COUNT];
    /* Steps in a row that leave the space untouched share an entry: use space_during(). */
    ARRAY(struct step_figures) steps;
    uint64_t failure_count;
    uint64_t recovered_count, folded_count; /* parts of that; folded: passed on or repeated */
    ARRAY(struct failure) failures;         /* in order of time */
};

struct process_model {
    uint32_t number; /* from 1, in order of start within its trace */
    struct membership member;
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
    struct stepping stepping;
    uint32_t step_count;
    uint32_t first_seen_step; /* the first whose begin is in the trace, or step_count */
    uint32_t seen_steps;      /* how many begins are in the trace */
    ARRAY(struct step) steps; /* those in scope whose begin is in the trace */
    ARRAY(struct space_model) spaces;
    ARRAY(struct device_model) devices; /* by ordinal */
    struct lag lag;
    struct resident_model *resident; /* or NULL */
    struct findings *findings;       /* or NULL */
    ARRAY(const char *) notices;     /* those that are no loss */
};

struct model {
    struct run_model run;
    struct scope scope;
    bool on_gpu_clock;
    bool complete;
    unsigned gaps; /* enum gap */
    bool wrapped;
    uint64_t kept_from_us; /* if wrapped */
    struct warnings warnings;
    ARRAY(struct named_peak) job_peaks;
    struct job_resident_model *resident;   /* or NULL */
    const struct difference *difference;   /* from a base run, or NULL; the caller's */
    bool some_spaces;                      /* a selection has named the spaces */
    size_t job_process_count;              /* also those that a selection has left out */
    ARRAY(struct process_model) processes; /* in order of start */
    struct names names;                    /* owns every string above but the warnings */
};

static inline bool is_known(uint64_t bytes)
{
    return bytes != UNKNOWN_BYTES;
}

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

/* The failures that reached the program, as far as the trace tells. */
static inline uint64_t unrecovered_count(const struct space_model *space)
{
    return space->failure_count - space->recovered_count - space->folded_count;
}

/* The last of those that is listed, or NULL. */
const struct failure *last_unrecovered(const struct space_model *space);

/* NULL for NO_DEVICE. */
const struct device_model *device_of(const struct process_model *process, int64_t ordinal);

/* NULL if there is none. */
const struct space_model *space_named(const struct process_model *process, const char *name);

/* All processes at one instant. If the job has no such space, one gives NULL and the other 0. */
const struct named_peak *job_peak_named(const struct model *model, const char *space);
uint64_t job_peak_of(const struct model *model, const char *space);

/* The job's spaces, as "host, cuda:0". The caller frees it. */
char *job_space_list(const struct model *model);

enum coverage model_coverage(const struct model *model);

void space_model_clear(struct space_model *space);
void process_model_clear(struct process_model *process);
void model_free(struct model *model);

/* The file name of its first argument. */
const char *program_of(const struct process_model *process);
