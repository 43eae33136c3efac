/* Applies one process's section of a frame to its ledger, op by op.
 *
 * A process is in sync as long as every one of its sections has been read. Once one is missing or
 * invalid, its events are skipped until a checkpoint restores its live blocks. */
#pragma once

#include "base/bytes.h"
#include "trace/format.h"
#include "trace/late_ranks.h"
#include "trace/reader.h"
#include "trace/skim.h"
#include "trace/state.h"
#include "trace/unpack.h"

enum replay_mode {
    REPLAY_LOST,
    REPLAY_RESTORING, /* a checkpoint's blocks are arriving */
    REPLAY_IN_SYNC,
};

struct replay {
    struct replayed_process process;
    enum replay_mode mode;
    bool begun;
    uint64_t next_section;
    uint64_t last_frame; /* counts from 1 */
    uint64_t blocks_awaited;
    struct skim *skim; /* set while skimming, from the first event that is in sync */
    /* Events that a state note has caused, and that the reader has not given yet. */
    bool begin_is_pending, resume_is_pending, end_is_pending;
};

struct section_reader {
    struct replay *replay;
    struct cursor columns[COLUMN_COUNT];
    struct unpacked sizes, distances;
    struct op_times times;
    uint64_t time_us; /* of the next op */
    uint64_t address;
    const uint8_t *prefetched_to; /* in the column of ops, or NULL */
    uint64_t gpu_mark;            /* for the next event */
    uint32_t thread;
    /* The blocks up to and including the next with an origin; 0 if not yet read. */
    uint64_t blocks_to_origin;
    struct cursor origins; /* for the next NOTE_BLOCKS */
};

/* What the sections of one trace share. */
struct replay_context {
    struct job *job;
    struct late_ranks late_ranks;
    bool after_wrap; /* a process whose start is missing lost it by overwriting, not by damage */
    bool has_invalid_records; /* a section passed its checksum, yet could not be applied */
    bool gives_job_pss;
    bool skims;
    uint64_t description_bytes; /* of all processes so far */
    char *text;
    struct buffer numbers, times; /* room for the unpacked columns */
};

/* Unpacks the columns of a frame's sections. That lasts until the next frame's are unpacked. */
void sections_unpack(struct replay_context *context, struct section_reader *sections, size_t count);

/* Sets the time of the next op. Returns false at the end of the section. */
bool section_advance(struct replay_context *context, struct section_reader *section);

/* Applies the next op. Returns true if that filled in an event. */
bool section_apply_op(struct replay_context *context, struct section_reader *section,
                      struct event *event);

/* Applies the next ops, as long as they are small events that come before `until_us`. */
void section_take_batch(struct replay_context *context, struct section_reader *section,
                        uint64_t until_us, uint64_t most, struct batch *batch);

/* These apply the body of a note for section_apply_op(), and fail the cursor if it is invalid. The
 * last returns true if it filled in an event. */
void replay_state(struct replay_context *context, struct replay *replay, struct cursor *note);
void replay_blocks(struct replay *replay, struct cursor *note, struct cursor *origins);
bool replay_event_note(struct replay_context *context, struct section_reader *section, uint64_t op,
                       struct cursor *note, struct event *event);

static inline bool op_frees(enum op op)
{
    return op == OP_FREE || op == OP_REPLACE_HOST || op == OP_REPLACE;
}

static inline struct block *block_at_distance(struct replayed_process *process, uint64_t distance)
{
    return live_find_behind(&process->blocks, process->ledger.last_block, distance);
}

static inline struct origin next_origin(struct cursor *column, uint64_t *blocks_to_origin,
                                        const struct stack_table *stacks)
{
    if (!*blocks_to_origin)
        *blocks_to_origin = cursor_has_more(column) ? get_u32(column) + 1ULL : UINT64_MAX;
    return --*blocks_to_origin ? (struct origin){0} : get_origin(column, stacks);
}

void replay_lose_sync(struct replay *replay);
void replay_free(struct job *job, struct replay *replay);
