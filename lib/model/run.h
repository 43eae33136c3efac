/* The run as a whole: its traces, nodes and GPUs, and how its processes are related. A job is one
 * command with its child processes, and it writes one trace. A run is all the jobs of one launch,
 * and a node is one of their machines.
 *
 * A model may be merged from several traces. Each process then keeps the clock and the strings of
 * its own trace. So add the trace's `origin_us` before comparing times, and compare the strings of
 * two processes with strcmp(), not by their pointers. */
#pragma once

#include "base/assignment.h"
#include "base/names.h"
#include "model/site.h"
#include "trace/family.h"

/* A process's place among the other processes of its run. */
struct membership {
    uint32_t trace; /* an index into the run's traces */
    /* Its parent's number in that trace, or 0; after an exec, the earlier program. */
    uint32_t parent;
    uint32_t depth; /* how many ancestors it has in the trace; an exec adds none */
    enum launcher launcher;
    const char *role; /* of a task that has no rank, such as "ps 0"; or NULL */
    bool is_launcher; /* it started ranks, and is not one itself */
    /* Its rank is that of an outer task, such as Slurm's, in which another launcher started the
     * real ranks. */
    bool has_outer_rank;
    bool is_worker; /* a fork without an exec, or a child of multiprocessing */
    /* If another process of the job killed it, that process's program, or "" if the name is
     * unknown. Otherwise NULL. */
    const char *sender;
    /* It is its trace's first process, or what that process became through exec. */
    bool is_root;
    bool job_succeeded; /* the root process exited with status 0 */
    /* Its steps, sizes and sites were dropped to save memory, since no output needs them. */
    bool is_abridged;
};

struct run_trace {
    const char *path; /* NULL if the caller opened it */
    const char *host;
    uint64_t start_unix_us; /* on its node's clock; its processes' times count from here */
    uint64_t origin_us;     /* the same moment, counted from the start of the run's first trace */
    bool complete;
    bool lost_collector; /* the collector died, so the trace's end was recovered from the spool */
    /* The peak RAM use of all its processes together: the highest sample, and the most that it can
     * have been between samples. */
    uint64_t peak_pss_bytes, possible_pss_bytes;
};

/* A process of the job that was seen from outside, but did not record its allocations. */
struct untraced_model {
    struct untraced_process process;
    uint32_t trace;
    int64_t rank; /* of its nearest traced ancestor, or NO_RANK */
};

/* The name under which a node's `peaks` list its RAM use, which is the sum of its processes' PSS.
 * No space has this name. */
#define PSS_LEVEL ""

struct named_peak {
    const char *space;
    uint64_t bytes;
};

struct run_node {
    const char *host;
    size_t trace_count;
    ARRAY(struct named_peak) peaks; /* of all its processes at the same time */
};

/* One process's use of one GPU. */
struct gpu_user {
    uint32_t pid, ordinal;
    int64_t rank; /* or NO_RANK */
    uint64_t peak_bytes;
    struct site first_site; /* where it allocated its first block on this GPU */
    /* It also uses a GPU that fewer processes share, which is probably the one that it was meant to
     * use. */
    bool is_secondary;
};

/* One physical GPU. Each process may know it by a different ordinal. */
struct run_gpu {
    const char *uuid, *host;
    uint64_t capacity_bytes;      /* or UNKNOWN_BYTES */
    uint64_t peak_bytes;          /* of all its users at the same time */
    uint32_t most_users;          /* the most processes that held memory on it at the same time */
    ARRAY(struct gpu_user) users; /* by rank, then pid */
};

/* How the processes' memory was summed into `job_peaks`. One node's traces are summed at each
 * moment. Different nodes have no common clock, so they are summed step by step. */
enum peak_basis {
    BASIS_ONE_INSTANT,
    BASIS_BY_STEP,    /* the largest sum of the nodes' peaks within one step */
    BASIS_NODE_PEAKS, /* the sum of the nodes' peaks, since some have no steps */
};

struct run_model {
    bool is_merged;         /* the model is, or will be, merged from several traces */
    enum launcher launcher; /* the innermost launcher, which numbered the ranks */
    bool is_nested;         /* that launcher ran inside the tasks of another */
    const char *id;         /* the launcher's, such as "Slurm job 81.0"; or NULL */
    uint32_t world_size;    /* the number of ranks, or 0 if no launcher gave it */
    ARRAY(uint32_t) ranks;  /* all ranks that were traced, in order, whether selected or not */
    ARRAY(struct run_trace) traces;
    ARRAY(struct run_node) nodes;
    ARRAY(struct run_gpu) gpus;
    ARRAY(struct untraced_model) untraced; /* the largest ones of each trace, largest first */
    uint64_t untraced_count;
    /* The run's number for --run, if nothing else tells it from the other runs in its folder.
     * Otherwise 0. */
    size_t number_in_folder;
    enum peak_basis basis;
    uint64_t peak_pss_bytes;     /* of several traces, combined by `basis`; 0 for one trace */
    ARRAY(struct names) adopted; /* these own the strings of the traces that were merged in */
};

/* Sorts each GPU's users, and sets their `is_secondary`. */
void run_finish_gpus(struct run_model *run);

/* Sorts the untraced processes, largest first. */
void run_sort_untraced(struct run_model *run);

/* Sorts the ranks, and removes duplicates. */
void run_sort_ranks(struct run_model *run);

/* Returns the GPU with this UUID on this host, and adds it if it is new. Both strings must live as
 * long as the run. */
struct run_gpu *run_gpu_named(struct run_model *run, const char *host, const char *uuid);

void run_model_clear(struct run_model *run);
