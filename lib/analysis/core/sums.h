/* Adds up the live bytes of several processes, and keeps the peak of each sum. There is a sum for
 * each name of a space and one for each physical GPU.
 *
 * This is the report's one definition of what a job or a node holds at an instant. The ledger has
 * its own total, which covers events that are no longer in the trace but cannot apply filters. */
#pragma once

#include "model/run.h"
#include "trace/reader.h"

struct sum {
    uint64_t live_bytes, peak_bytes;
    uint64_t recent_bytes; /* the peak since sums_restart() */
    /* How many processes hold any bytes now, and the most that did at one time. */
    uint32_t holders, most_holders;
};

struct sum_table {
    struct names names;
    ARRAY(struct sum) of; /* in the order of `names` */
};

/* All zeros is an empty one. */
struct sums {
    /* sums_event() ignores smaller blocks. */
    uint64_t min_size;
    bool is_paused; /* the levels still change, but set no peaks */
    struct sum_table spaces, gpus;
};

/* What one process holds in one space. */
struct summand {
    uint64_t live_bytes;
    uint32_t space, gpu; /* indices into the two tables; `gpu` may be NO_NAME */
};

/* One process's part of the sums. All zeros is an empty one. */
struct summands {
    ARRAY(struct summand) spaces; /* in the ledger's order */
    struct summand sampled;
    bool is_sampled;
};

/* Sets what one process holds in the space that has this index in its ledger. */
void sums_set(struct sums *sums, struct summands *process, const struct process *ledger,
              uint16_t space, uint64_t bytes);

/* Raises a space's peak to a known lower bound, even while the sums are paused. */
void sums_raise_peak(struct sums *sums, const char *space, uint64_t bytes);

/* Works out the process's new levels from an event, for a caller that has no trackers. */
void sums_event(struct sums *sums, struct summands *process, const struct event *event);

/* Sets the process's part of a sampled level, such as PSS. It is listed among the spaces under
 * `name`, and sets peaks even while the sums are paused. */
void sums_sample(struct sums *sums, struct summands *process, const char *name, uint64_t bytes);

/* Subtracts all that the process holds, and empties its part. */
void sums_leave(struct sums *sums, struct summands *process);

void sums_pause(struct sums *sums, bool is_paused);

/* Starts each space's `recent_bytes` again from the present level. */
void sums_restart(struct sums *sums);

/* Raises the GPU's peak and its number of simultaneous users to what the sums have seen. */
void sums_fill_gpu(const struct sums *sums, struct run_gpu *gpu);

void sums_clear(struct sums *sums);
