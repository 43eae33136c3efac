/* How one space changed over time, at a size that does not follow the number of events.
 * docs/figures.md defines the figures. */
#pragma once

#include "model/model.h"

/* The live bytes from one instant on. Every figure is exact. */
struct level {
    uint64_t time_us, bytes;
    /* Less than `bytes` in all if the fate of some blocks is in a part that is missing. */
    uint64_t class_bytes[CLASS_COUNT];
};

/* Levels in the order in which they were reached; several may share a microsecond. Where there are
 * too many, time is cut into equal slices, and each keeps its highest, its lowest and its last. So
 * a staircase through them reaches every peak and every floor. */
struct timeline {
    ARRAY(struct level) levels;
    uint64_t begin_us, end_us;
    uint64_t slice_us; /* 0: it has every level */
};

/* A stretch whose events are missing. */
struct blank {
    uint64_t begin_us, end_us;
};

struct sized_blocks {
    uint64_t size, count;
};

/* One step, seen closely. */
struct step_detail {
    uint32_t index; /* of one of the process's steps */
    struct timeline timeline;
    /* The blocks that were live at any time during it, smallest first. */
    ARRAY(struct sized_blocks) blocks[CLASS_COUNT];
};

struct history {
    /* From the process's start, or the first that is kept, to its end; or over the steps in scope.
     */
    struct timeline timeline;
    ARRAY(struct blank) blanks;
    /* The step that was asked for, if the process has it. Otherwise a typical step of each kind,
     * that of kind train or else of the commonest kind first. The spaces of a process that share a
     * clock agree. */
    ARRAY(struct step_detail) details;
    /* As the space's curves, but each point counts the bytes of the blocks up to its size. */
    struct cdf curves_by_bytes[CURVE_COUNT];
    /* Of the blocks that were freed: each point's size is microseconds, rounded up to 3 digits. */
    struct cdf lifetimes;
};

/* The process's step of this index, or NULL. */
const struct step *step_numbered(const struct process_model *process, uint64_t index);

/* Swaps in all that depends on a clock, from a history of the same blocks on another clock. */
void history_take_times(struct history *history, struct history *other);

/* Takes NULL too. */
void history_free(struct history *history);
