/* The replay's fast path. It stops before whatever is unusual, and leaves that, with all damage, to
 * section_apply_op(). */
#include <endian.h>

#include "trace/replay.h"

/* Where a burst stands in its section, apart from it so that it can stay in registers. */
struct place {
    const uint8_t *op, *run, *step, *size, *distance;
    uint64_t time_us, run_left, blocks_to_origin;
};

struct peeked {
    uint32_t value;
    const uint8_t *next;
};

/* A varint of up to three bytes, with no branch on its length. A longer one reads as UINT32_MAX. */
ALWAYS_INLINE struct peeked peek_varint(const uint8_t *at)
{
    uint32_t bytes;

    memcpy(&bytes, at, sizeof(bytes));
    bytes = le32toh(bytes);

    uint32_t last_bits = ~bytes & 0x808080;
    bytes &= last_bits ^ (last_bits - 1);
    return (struct peeked){
        .value = last_bits ? (bytes & 0x7F) | (bytes >> 1 & 0x3F80) | (bytes >> 2 & 0x1FC000)
                           : UINT32_MAX,
        .next = at + __builtin_ctz(last_bits | 1U << 31) / 8 + 1,
    };
}

/* Opens the next run if this one is over. Runs are short and uneven, so that is no branch. */
ALWAYS_INLINE bool enter_run(struct place *place, const struct cursor *columns, uint64_t until_us)
{
    uint64_t opens = !place->run_left;
    uint64_t run = *place->run & -opens, step = *place->step & -opens;

    if (RARELY((run | step) >= 0x80 || !(place->run_left + run) ||
               place->time_us + step >= until_us ||
               place->run + opens > columns[COLUMN_TIME_RUNS].end ||
               place->step + opens > columns[COLUMN_TIME_STEPS].end))
        return false;
    place->run += opens;
    place->step += opens;
    place->run_left += run;
    place->time_us += step;
    return true;
}

ALWAYS_INLINE bool take_make(struct job *job, struct section_reader *section, struct place *place,
                             struct plain_event *event, bool skims)
{
    struct replayed_process *process = &section->replay->process;
    struct peeked size = peek_varint(place->size);

    if (RARELY(size.value >= SMALL_BLOCK || size.next > section->columns[COLUMN_SIZES].end ||
               place->blocks_to_origin <= 1))
        return false;
    place->size = size.next;
    place->blocks_to_origin--;
    event->size = size.value;
    if (skims) {
        note_young(section->replay, ++process->ledger.last_block, size.value);
        return true;
    }

    struct block *block = live_add(&process->blocks, process->ledger.last_block + 1);
    *block = (struct block){.size = size.value};
    ledger_make(job, &process->ledger, block, place->time_us);
    return true;
}

ALWAYS_INLINE bool take_free(struct job *job, struct section_reader *section, struct place *place,
                             struct plain_event *event, bool skims)
{
    struct replayed_process *process = &section->replay->process;
    struct peeked distance = peek_varint(place->distance);

    if (RARELY(distance.value == UINT32_MAX ||
               distance.next > section->columns[COLUMN_DISTANCES].end))
        return false;

    struct block *block = live_find(&process->blocks, process->ledger.last_block - distance.value);
    if (RARELY(skims ? block != NULL : !block || !is_plain(block)))
        return false;
    place->distance = distance.next;
    if (skims) {
        event->size = young_size(section->replay, distance.value);
        return true;
    }
    event->size = (uint32_t)block->size;
    event->freed = *block;
    ledger_free(job, &process->ledger, block, place->time_us);
    live_remove(&process->blocks, block);
    return true;
}

ALWAYS_INLINE size_t take_events(struct job *job, struct section_reader *section, uint64_t until_us,
                                 struct plain_event *events, size_t most, bool skims)
{
    struct cursor *columns = section->columns;
    struct place place = {
        .op = columns[COLUMN_OPS].at,
        .run = columns[COLUMN_TIME_RUNS].at,
        .step = columns[COLUMN_TIME_STEPS].at,
        .size = columns[COLUMN_SIZES].at,
        .distance = columns[COLUMN_DISTANCES].at,
        .time_us = section->time_us,
        .run_left = section->run_left,
        .blocks_to_origin = section->blocks_to_origin,
    };
    struct plain_event *event = events;

    for (; event < events + most && enter_run(&place, columns, until_us); event++) {
        event->is_free = *place.op == OP_FREE;
        if (RARELY(*place.op > OP_ALLOC_HOST) ||
            !(event->is_free ? take_free(job, section, &place, event, skims)
                             : take_make(job, section, &place, event, skims)))
            break;
        event->time_us = place.time_us;
        place.op++;
        place.run_left--;
    }
    columns[COLUMN_OPS].at = place.op;
    columns[COLUMN_TIME_RUNS].at = place.run;
    columns[COLUMN_TIME_STEPS].at = place.step;
    columns[COLUMN_SIZES].at = place.size;
    columns[COLUMN_DISTANCES].at = place.distance;
    section->time_us = place.time_us;
    section->run_left = place.run_left;
    section->blocks_to_origin = place.blocks_to_origin;
    return (size_t)(event - events);
}

/* Starts loading the blocks that the next burst will free. */
ALWAYS_INLINE void prefetch_frees(const struct section_reader *section)
{
    const struct replayed_process *process = &section->replay->process;
    struct cursor ops = section->columns[COLUMN_OPS],
                  distances = section->columns[COLUMN_DISTANCES];
    uint64_t last_block = process->ledger.last_block;

    if (ops.end - ops.at < MOST_IN_BURST || distances.end - distances.at < 4L * MOST_IN_BURST)
        return;
    for (size_t i = 0; i < MOST_IN_BURST && ops.at[i] <= OP_ALLOC_HOST; i++) {
        if (ops.at[i] == OP_FREE) {
            struct peeked distance = peek_varint(distances.at);

            live_prefetch(&process->blocks, last_block - distance.value);
            distances.at = distance.next;
        } else {
            last_block++;
        }
    }
}

void section_take_burst(struct replay_context *context, struct section_reader *section,
                        uint64_t until_us, uint64_t most, struct burst *burst)
{
    const struct cursor *columns = section->columns;
    const struct replay *replay = section->replay;
    size_t count = (size_t)(columns[COLUMN_OPS].end - columns[COLUMN_OPS].at);

    count = count < most ? count : most;
    count = count < MOST_IN_BURST ? count : MOST_IN_BURST;
    burst->block_before = replay->process.ledger.last_block;
    if (replay->mode != REPLAY_IN_STEP || section->gpu_mark || !columns[COLUMN_DISTANCES].at ||
        replay->process.ledger.last_block >= INT64_MAX || (context->skims && !replay->young_sizes))
        burst->count = 0;
    else if (context->skims)
        burst->count = take_events(context->job, section, until_us, burst->events, count, true);
    else
        burst->count = take_events(context->job, section, until_us, burst->events, count, false);
    if (burst->count == MOST_IN_BURST && !context->skims)
        prefetch_frees(section);
}
