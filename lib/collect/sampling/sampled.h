/* What the sampler knows of one process, beyond what goes into the trace. All zeros is a new one.
 */
#pragma once

#include "collect/sampling/anonymous.h"
#include "collect/sampling/kinds.h"
#include "collect/sampling/pinned.h"
#include "collect/sampling/proc.h"

/* One of the ledger's resident cards, from one reading to the next. */
struct gpu_watch {
    uint64_t events, live; /* of its space, when the reading was asked for */
    uint64_t still_bytes;  /* the last reading, if there has been no event since it was asked for */
    bool is_foreign;       /* NVML's entry with this pid has proved to be another process's */
};

struct sampled {
    bool begun, departed, death_examined;
    bool has_our_pids;
    bool parent_lives; /* the one from which it was forked */
    uint32_t forked_children;

    bool is_fresh; /* `reading` awaits the ledger of its instant */
    struct proc_status reading, status;
    uint64_t high_water;        /* by the counters alone; the ledger's peak includes walks */
    uint64_t own_reading_stamp; /* of the one at its end, once that is taken in */

    bool is_walked;
    struct proc_walk walk;
    double others_part; /* of the file and shared pages that it last gained */
    uint64_t copied;
    uint64_t private_inherited, faulted; /* when that was last counted */

    struct kinds kinds;
    struct pinned_watch pinned;
    bool tensors_are_mapped;
    struct anonymous_parts parts;
    struct kept_watch kept;

    /* Its part of the job's PSS: at its latest sample, at the one before, and in between. */
    struct resident_sample share;
    uint64_t share_before, share_between;

    /* When it began to exit: its share and its RSS. The rise is that of RSS since then. */
    bool is_exiting;
    struct resident_sample share_at_exit;
    uint64_t rss_at_exit, exit_rise;

    uint64_t most_summed_rss; /* the highest that went into a sum over the job */

    uint64_t noted_bytes; /* as of its last note in the trace */
    struct gpu_watch gpus[MAX_SAMPLED_DEVICES];
};
