/* What a model says of its run as a whole: the traces, nodes and cards, and each process's place
 * among the others. docs/json.md defines the figures.
 *
 * A model may be merged from several traces. Each process then keeps its own trace's clock and
 * texts: add its trace's `origin_us` to compare times, and compare the texts of two processes with
 * strcmp(), not by their pointers. */
#pragma once

#include "base/assignment.h"
#include "base/names.h"
#include "model/site.h"
#include "trace/family.h"

struct membership {
    uint32_t trace;  /* an index into the run's traces */
    uint32_t parent; /* its number in that trace, or 0; after an exec, the earlier image */
    uint32_t depth;  /* how many of its ancestors are in the trace; an exec adds none */
    enum launcher launcher;
    const char *role;    /* of a task that has no rank, such as "ps 0"; or NULL */
    bool is_launcher;    /* it started ranks, and is none of them */
    bool has_outer_rank; /* its rank numbers the task around a launcher, such as Slurm's */
    bool is_worker;      /* a fork that stayed the same program, or a child of multiprocessing */
    const char *sender;  /* the job's other program whose signal ended it; "" if that has no name */
    bool is_root;        /* its trace's first process, or what that became through exec */
    bool job_succeeded;  /* that one exited with 0 */
    bool is_brief;       /* its steps, sizes and sites were dropped, since no view asked for them */
};

struct run_trace {
    const char *path; /* NULL if the caller opened it */
    const char *host;
    uint64_t start_unix_us; /* on its node's clock; its processes' times count from here */
    uint64_t origin_us;     /* the same, since the run's first trace began */
    bool complete;
    bool lost_collector; /* its end comes from a spool */
    /* Of all its processes at one instant: as sampled, and the most that it can have been. */
    uint64_t peak_pss_bytes, possible_pss_bytes;
};

struct untraced_model {
    struct untraced_process process;
    uint32_t trace;
    int64_t rank; /* of its nearest traced ancestor, or NO_RANK */
};

/* Stands among a node's spaces for the sum of its processes' PSS. No space has this name. */
#define PSS_LEVEL ""

struct named_peak {
    const char *space;
    uint64_t bytes;
};

struct run_node {
    const char *host;
    size_t trace_count;
    ARRAY(struct named_peak) peaks; /* all its processes at one instant */
};

/* One process on one card. */
struct gpu_user {
    uint32_t pid, ordinal;
    int64_t rank; /* or NO_RANK */
    uint64_t peak_bytes;
    struct site first_site; /* of its first block there */
    bool is_guest;          /* it also has a card that fewer processes use */
};

/* A card, whatever ordinal each process has for it. */
struct run_gpu {
    const char *uuid, *host;
    uint64_t capacity_bytes;      /* or UNKNOWN_BYTES */
    uint64_t peak_bytes;          /* all its users at one instant */
    uint32_t most_users;          /* that held memory on it at one instant */
    ARRAY(struct gpu_user) users; /* by rank, then pid */
};

/* What the job's peaks rest on. */
enum peak_basis {
    BASIS_ONE_INSTANT,
    BASIS_BY_STEP,    /* the most that the nodes' peaks within one step add up to */
    BASIS_NODE_PEAKS, /* the sum of the nodes' peaks, since some have no steps */
};

struct run_model {
    bool is_merged;         /* it is, or will be, made of several traces */
    enum launcher launcher; /* the innermost, whose ranks these are */
    bool is_nested;         /* it ran inside the tasks of another */
    const char *id;         /* the launcher's, such as "Slurm job 81.0"; or NULL */
    uint32_t world_size;    /* or 0 if no launcher told it */
    ARRAY(uint32_t) ranks;  /* those that were traced, in order; a selection leaves them alone */
    ARRAY(struct run_trace) traces;
    ARRAY(struct run_node) nodes;
    ARRAY(struct run_gpu) gpus;
    ARRAY(struct untraced_model) untraced; /* the largest of each trace, largest first */
    uint64_t untraced_count;
    size_t number_in_folder; /* for --run, where only that tells it from others there; or 0 */
    enum peak_basis basis;
    uint64_t peak_pss_bytes;     /* of several traces, on the same basis; else 0 */
    ARRAY(struct names) adopted; /* own the texts of the other traces */
};

/* Orders each card's users, and marks the guests. */
void run_settle_gpus(struct run_model *run);

/* Orders the untraced processes. */
void run_settle_untraced(struct run_model *run);

/* Orders the ranks, and drops repeats. */
void run_settle_ranks(struct run_model *run);

/* The card with this UUID on this host, added if it is new. The run must own both texts. */
struct run_gpu *run_gpu_named(struct run_model *run, const char *host, const char *uuid);

void run_model_clear(struct run_model *run);
