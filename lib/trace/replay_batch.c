/* The replay's fast path, for batches of small events. It stops before anything unusual, including
 * any damage, and leaves that to section_apply_op(). */
#include "base/amounts.h"
#include "base/sorting.h"
#include "trace/replay.h"

/* A batch's position in its section. It is a separate copy so that it can stay in registers. */
struct batch_cursor {
    const uint32_t *size, *distance;
    uint64_t blocks_to_origin;
    uint64_t last_block;
};

/* Takes the next block's origin, unless that has a stack. */
static bool take_range(struct section_reader *section, uint32_t *range)
{
    struct cursor column = section->columns[COLUMN_ORIGINS];
    uint64_t blocks = section->blocks_to_origin;
    struct origin origin = next_origin(&column, &blocks, &section->replay->process.stacks);

    if (column.failed || origin.stack)
        return false;
    section->columns[COLUMN_ORIGINS].at = column.at;
    section->blocks_to_origin = blocks;
    *range = origin.range;
    return true;
}

/* Returns false if the next block is large or has a stack. */
ALWAYS_INLINE bool take_small(struct section_reader *section, struct batch_cursor *at,
                              uint32_t *size, uint32_t *range)
{
    *size = *at->size;
    *range = 0;
    if (RARELY(*size >= SMALL_BLOCK))
        return false;
    if (RARELY(at->blocks_to_origin <= 1)) {
        uint32_t found;

        section->blocks_to_origin = at->blocks_to_origin;
        if (!take_range(section, &found))
            return false;
        *range = found;
        at->blocks_to_origin = section->blocks_to_origin + 1;
    }
    at->blocks_to_origin--;
    at->size++;
    at->last_block++;
    return true;
}

static struct batch_cursor cursor_of(const struct section_reader *section)
{
    return (struct batch_cursor){section->sizes.next, section->distances.next,
                                 section->blocks_to_origin,
                                 section->replay->process.ledger.last_block};
}

static void move_to(struct section_reader *section, struct batch_cursor at, size_t ops)
{
    section->columns[COLUMN_OPS].at += ops;
    section->times.next += ops;
    section->sizes.next = at.size;
    section->distances.next = at.distance;
    section->blocks_to_origin = at.blocks_to_origin;
    section->replay->process.ledger.last_block = at.last_block;
}

static size_t skim_events(struct section_reader *section, struct batch *batch, size_t most)
{
    struct live_blocks *kept = &section->replay->process.blocks;
    struct skim *skim = section->replay->skim;
    const uint8_t *ops = section->columns[COLUMN_OPS].at;
    struct batch_cursor at = cursor_of(section);
    size_t i = 0;

    for (uint32_t size, range; i < most; i++) {
        if (ops[i] == OP_FREE) {
            uint32_t distance = *at.distance;
            uint64_t id = at.last_block - distance;

            size = skim_size_of(skim, at.last_block, distance);
            if (RARELY(distance >= STILL_PACKED) ||
                (RARELY(skim_may_keep(skim, id, size)) && live_find(kept, id)))
                break;
            at.distance++;
        } else {
            if (RARELY(ops[i] != OP_ALLOC_HOST || !take_small(section, &at, &size, &range)))
                break;
            skim_note_size(skim, at.last_block, size);
        }
        batch->sizes[i] = size;
    }
    move_to(section, at, i);
    return i;
}

/* What ledger_make() and ledger_free() would change at each event, added up for a whole batch. */
struct host_change {
    uint64_t level, highest, made_bytes;
};

static void enter_change(struct job *job, struct process *ledger, const struct batch *batch,
                         size_t count, struct host_change change)
{
    struct space *host = &ledger->spaces.items[HOST_SPACE];
    struct job_space *shared = &job->spaces.items[host->job_space];
    uint64_t made = ledger->last_block - batch->block_before;
    uint64_t of_others = shared->live_bytes - host->live.bytes;

    ledger->events += count;
    host->last_us = batch->times_us[count - 1];
    host->allocations.count += made;
    host->allocations.bytes += change.made_bytes;
    host->live.count += made - (count - made);
    host->live.bytes = change.level;
    shared->live_bytes = of_others + change.level;
    if (made)
        raise_to(&shared->peak_bytes, of_others + change.highest);
}

static size_t apply_events(struct job *job, struct section_reader *section, struct batch *batch,
                           size_t most)
{
    struct process *ledger = &section->replay->process.ledger;
    struct live_blocks *live = &section->replay->process.blocks;
    struct peak *peak = &ledger->spaces.items[HOST_SPACE].peak;
    struct host_change change = {.level = ledger->spaces.items[HOST_SPACE].live.bytes};
    const uint8_t *ops = batch->ops;
    struct batch_cursor at = cursor_of(section);
    size_t i = 0;

    for (uint32_t size, range; i < most; i++) {
        if (ops[i] == OP_FREE) {
            uint32_t distance = *at.distance;
            struct block *block = live_find_behind(live, at.last_block, distance);

            if (RARELY(distance >= STILL_PACKED || !block || !is_small_stackless(block)))
                break;
            size = (uint32_t)block->size;
            batch->freed[i] = *block;
            peak->freed_bytes[least_of(ledger->step_count - block->steps_before, 2)] +=
                size & -(uint64_t)(block->id <= peak->last_block);
            change.level -= size;
            live_remove(live, block);
            at.distance++;
        } else {
            if (RARELY(ops[i] != OP_ALLOC_HOST || !take_small(section, &at, &size, &range)))
                break;

            struct block *block = live_add(live, at.last_block);
            *block = (struct block){
                .id = at.last_block,
                .size = size,
                .born_us = batch->times_us[i],
                .origin.range = range,
                .steps_before = ledger->step_count,
                .in_step = ledger->in_step,
            };
            change.level += size;
            change.made_bytes += size;
            raise_to(&change.highest, change.level);
            if (is_new_peak(change.level, peak->bytes, true))
                *peak = peak_set_by(block, change.level, ledger);
        }
        batch->sizes[i] = size;
    }
    move_to(section, at, i);
    if (i)
        enter_change(job, ledger, batch, i, change);
    return i;
}

/* Starts loading the blocks that the next ops will free. Returns how many ops that covers. */
static size_t prefetch_frees(const struct section_reader *section)
{
    const struct replayed_process *process = &section->replay->process;
    const struct cursor *ops = &section->columns[COLUMN_OPS];
    const uint32_t *distances = section->distances.next;
    size_t count = least_of(cursor_left(ops), MOST_IN_BATCH), frees = 0;
    uint64_t last_block = process->ledger.last_block, ids[MOST_IN_BATCH];

    /* Any op may be a free, so stop where the distances might run out. */
    size_t readable = least_of(count, (size_t)(section->distances.end - distances));
    for (size_t i = 0; i < readable; i++) {
        ids[frees] = last_block - distances[frees];
        if (ops->at[i] <= OP_ALLOC_HOST) {
            frees += ops->at[i] == OP_FREE;
            last_block += ops->at[i] == OP_ALLOC_HOST;
        } else if (ops->at[i] <= OP_REPLACE) {
            frees += op_frees(ops->at[i]);
            last_block++;
        }
    }
    live_prefetch(&process->blocks, ids, frees, last_block);
    return count;
}

/* Returns how many of the next ops have had their blocks prefetched. */
static size_t look_ahead(struct section_reader *section)
{
    const uint8_t *op = section->columns[COLUMN_OPS].at;

    if (!section->prefetched_to || op >= section->prefetched_to)
        section->prefetched_to = op + prefetch_frees(section);
    return (size_t)(section->prefetched_to - op);
}

/* How many of the next ops, up to `most`, come before this time. */
static size_t ops_before(const struct section_reader *section, uint64_t until_us, uint64_t most)
{
    const struct op_times *times = &section->times;
    size_t count = least_of(least_of(most, (size_t)(times->end - times->next)),
                            cursor_left(&section->columns[COLUMN_OPS]));

    if (!count || times->next[count - 1] < until_us)
        return count;
    return count_below(times->next, count, until_us);
}

static bool can_batch(const struct replay_context *context, const struct section_reader *section)
{
    const struct replay *replay = section->replay;

    return replay->mode == REPLAY_IN_SYNC && !section->gpu_mark &&
           replay->process.ledger.last_block < INT64_MAX &&
           replay->process.ledger.spaces.items[HOST_SPACE].allocations.count &&
           (!context->skims || replay->skim);
}

void section_take_batch(struct replay_context *context, struct section_reader *section,
                        uint64_t until_us, uint64_t most, struct batch *batch)
{
    most = ops_before(section, until_us, least_of(most, MOST_IN_BATCH));
    batch->ops = section->columns[COLUMN_OPS].at;
    batch->times_us = section->times.next;
    batch->block_before = section->replay->process.ledger.last_block;
    if (!most || batch->ops[0] > OP_ALLOC_HOST || !can_batch(context, section))
        batch->count = 0;
    else if (context->skims)
        batch->count = skim_events(section, batch, most);
    else
        batch->count =
            apply_events(context->job, section, batch, least_of(most, look_ahead(section)));
}
