/* Adds up the live bytes of several processes as their events go by: for each name of a space, and
 * for each card. */
#pragma once

#include "model/run.h"
#include "trace/reader.h"

struct sum {
    uint64_t live_bytes, peak_bytes;
    uint64_t recent_bytes; /* the most since sums_restart() */
    uint32_t holders, most_holders;
};

struct sum_table {
    struct names names;
    ARRAY(struct sum) of; /* by `names` */
};

/* All zeros is an empty one, of all blocks. */
struct sums {
    uint64_t min_size;
    bool is_paused; /* the levels move, but set no peak */
    struct sum_table spaces, gpus;
};

struct summand {
    uint64_t live_bytes;
    uint32_t space, gpu; /* indices into the tables; the card is NO_NAME if there is none */
};

/* One process's part. All zeros is an empty one. */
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

/* Sets the process's part of a level that no blocks make up. It is listed among the spaces, and
 * knows no pause. */
void sums_sample(struct sums *sums, struct summands *process, const char *name, uint64_t bytes);

/* Takes the process's bytes out again, and empties its part. */
void sums_leave(struct sums *sums, struct summands *process);

void sums_pause(struct sums *sums, bool is_paused);

/* Starts each space's `recent_bytes` again from the present level. */
void sums_restart(struct sums *sums);

/* Raises the card's figures to what was summed for it. */
void sums_fill_gpu(const struct sums *sums, struct run_gpu *gpu);

void sums_clear(struct sums *sums);
