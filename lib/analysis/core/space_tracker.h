/* Follows one space of one process through its events.
 *
 * A block enters the classes and the curves when its class is settled, which is at its free or at
 * the process's end. So nothing is kept for a live block beyond what the reader holds. Blocks under
 * the scope's least size must not be passed here. */
#pragma once

#include "analysis/core/sizes.h"
#include "steps/numbering.h"

/* Where a process stands. */
struct moment {
    const struct scope *scope;
    const struct process *ledger;
    const struct stepped_process *steps; /* the only source of step numbers; see its header */
    uint64_t time_us;
    bool in_scope;                             /* the scope has this instant */
    bool skips_small;                          /* no observer needs to hear of plain blocks */
    const struct process_observers *observers; /* hears of each block that is settled */
};

struct classified_block {
    const struct block *block;
    enum block_class class_id;
    bool is_freed;
    bool in_peak;    /* the peak so far; a higher one may follow, with another peak_serial */
    uint64_t end_us; /* of its free, or of its process */
};

/* A freed block that is persistent unless the rest of the run says otherwise. */
struct pending_block {
    struct block block;
    uint64_t lifetime_us;
    uint64_t peak_serial;       /* of the peak that it was part of, or 0 */
    uint32_t steps_begun_since; /* of steps, while it was live */
};

struct space_tracker {
    struct space_model model;
    uint64_t live_bytes;
    struct step_figures *step; /* the open one, if it is listed */
    bool has_events;
    uint64_t first_us, last_us;
    uint64_t peak_serial;     /* how often the peak has been raised */
    uint64_t peak_last_block; /* a live block is part of the peak if its id is at most this */
    struct size_counts sizes;
    struct tally skipped[CLASS_COUNT]; /* the plain blocks of the scope that observers skipped */
    ARRAY(struct pending_block) pending;
    size_t next_review;          /* at this many open cases */
    uint64_t last_made;          /* the id of the latest block that was seen */
    struct map incomplete_steps; /* those whose later part is missing */
};

/* For a space that appears late: it was empty when the scope's first step began. */
void space_start_peak(struct space_tracker *space, const struct step *first);

/* These two change the level. Call space_note_level() once the instant's changes are all in. */
void space_allocate(struct space_tracker *space, const struct block *block,
                    const struct moment *now);
void space_free(struct space_tracker *space, const struct block *block, const struct moment *now);
void space_note_level(struct space_tracker *space, const struct moment *now);

/* All three for each event, moving `now` along. Returns the highest level that it noted, or 0. */
uint64_t space_batch(struct space_tracker *space, const struct batch *batch, struct moment *now);

void space_open_step(struct space_tracker *space, uint32_t index);
void space_close_step(struct space_tracker *space);

/* Call before the open step is closed, if events are missing from here on. */
void space_mark_step_incomplete(struct space_tracker *space);

/* After missing events: catch up with the ledger, then restore each block that is live. */
void space_take_ledger(struct space_tracker *space, const struct space *totals,
                       const struct scope *scope);
void space_restore_block(struct space_tracker *space, const struct block *block);

/* At the process's end: catch up, settle the freed blocks, then each live one, then finish. After
 * that only `model` holds memory. */
void space_classify_freed(struct space_tracker *space, const struct space *totals,
                          const struct moment *now);
void space_classify_live(struct space_tracker *space, const struct block *block,
                         const struct moment *now);
void space_finish(struct space_tracker *space);
