/* The replay's fast path. It stops before whatever is unusual, and leaves that, with all damage, to
 * section_apply_op(). */
#include <endian.h>

#include "base/amounts.h"
#include "trace/feed.h"
#include "trace/replay.h"

#define NO_VALUE UINT32_MAX

/* Where a burst stands in its section, apart from it so that it can stay in registers. */
struct place {
    const uint8_t *op, *run, *step, *size, *distance;
    uint64_t time_us, run_left;
};

struct peeked {
    uint32_t value;
    const uint8_t *next;
};

static size_t bytes_left(const struct cursor *column)
{
    return (size_t)(column->end - column->at);
}

/* A varint of up to four bytes, with no branch on its length. One that is longer, or is not all
 * before `end`, reads as NO_VALUE. */
ALWAYS_INLINE struct peeked peek_varint(const uint8_t *at, const uint8_t *end)
{
    uint32_t bytes;
    _Static_assert(sizeof(bytes) <= COLUMN_SLACK, "it may be read past a column's end");

    if (RARELY(at == end))
        return (struct peeked){NO_VALUE, at};
    memcpy(&bytes, at, sizeof(bytes));
    bytes = le32toh(bytes);

    uint32_t last_bits = ~bytes & 0x80808080;
    if (RARELY(!last_bits || __builtin_ctz(last_bits) / 8 >= end - at))
        return (struct peeked){NO_VALUE, at};
    bytes &= last_bits ^ (last_bits - 1);
    bytes = (bytes & 0x7F007F) | (bytes >> 1 & 0x3F803F80);
    return (struct peeked){(bytes & 0x3FFF) | (bytes >> 2 & 0xFFFC000),
                           at + __builtin_ctz(last_bits) / 8 + 1};
}

/* Opens the next run if this one is over. Runs are short and uneven, so that is no branch. */
ALWAYS_INLINE bool enter_run(struct place *place, uint64_t until_us)
{
    uint64_t opens = !place->run_left;
    uint64_t run = *place->run & -opens, step = *place->step & -opens;

    if (RARELY((run | step) >= 0x80 || !(place->run_left + run) ||
               place->time_us + step >= until_us))
        return false;
    place->run += opens;
    place->step += opens;
    place->run_left += run;
    place->time_us += step;
    return true;
}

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

ALWAYS_INLINE bool take_make(struct job *job, struct section_reader *section, struct place *place,
                             struct plain_event *event, bool skims)
{
    struct replayed_process *process = &section->replay->process;
    struct peeked size = peek_varint(place->size, section->columns[COLUMN_SIZES].end);
    uint32_t range = 0;

    if (RARELY(size.value >= SMALL_BLOCK))
        return false;
    if (section->blocks_to_origin > 1)
        section->blocks_to_origin--;
    else if (RARELY(!take_range(section, &range)))
        return false;
    place->size = size.next;
    event->size = size.value;
    if (skims) {
        note_young(section->replay, ++process->ledger.last_block, size.value);
        return true;
    }

    struct block *block = live_add(&process->blocks, process->ledger.last_block + 1);
    *block = (struct block){.size = size.value, .origin.range = range};
    ledger_make(job, &process->ledger, block, place->time_us);
    return true;
}

ALWAYS_INLINE bool take_free(struct job *job, struct section_reader *section, struct place *place,
                             struct plain_event *event, bool skims)
{
    struct replayed_process *process = &section->replay->process;
    struct peeked distance = peek_varint(place->distance, section->columns[COLUMN_DISTANCES].end);

    if (RARELY(distance.value == NO_VALUE))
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
    };
    struct plain_event *event = events;

    for (; event < events + most && enter_run(&place, until_us); event++) {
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
    return (size_t)(event - events);
}

/* Starts loading the blocks that the next ops will free. Returns how many ops that covers. */
static size_t prefetch_frees(const struct section_reader *section)
{
    const struct replayed_process *process = &section->replay->process;
    const struct cursor *ops = &section->columns[COLUMN_OPS];
    struct cursor distances = section->columns[COLUMN_DISTANCES];
    size_t count = least_of(bytes_left(ops), MOST_IN_BURST);
    uint64_t last_block = process->ledger.last_block;

    for (size_t i = 0; i < count; i++) {
        if (ops->at[i] > OP_REPLACE)
            return i + 1;
        if (op_frees(ops->at[i])) {
            struct peeked distance = peek_varint(distances.at, distances.end);

            live_prefetch(&process->blocks, last_block, distance.value);
            distances.at = distance.next;
        }
        last_block += ops->at[i] != OP_FREE;
    }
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

/* So many ops can be read without a look at the ends of their columns of ops and times. */
static uint64_t ops_at_hand(const struct section_reader *section)
{
    const struct cursor *columns = section->columns;
    uint64_t runs =
        least_of(bytes_left(&columns[COLUMN_TIME_RUNS]), bytes_left(&columns[COLUMN_TIME_STEPS]));

    return least_of(bytes_left(&columns[COLUMN_OPS]), section->run_left + runs);
}

static bool can_burst(const struct replay_context *context, const struct section_reader *section)
{
    const struct replay *replay = section->replay;

    return replay->mode == REPLAY_IN_STEP && !section->gpu_mark &&
           replay->process.ledger.last_block < INT64_MAX &&
           (!context->skims || replay->young_sizes);
}

void section_take_burst(struct replay_context *context, struct section_reader *section,
                        uint64_t until_us, uint64_t most, struct burst *burst)
{
    most = least_of(least_of(most, MOST_IN_BURST), ops_at_hand(section));
    burst->block_before = section->replay->process.ledger.last_block;
    if (!can_burst(context, section)) {
        burst->count = 0;
    } else if (context->skims) {
        burst->count = take_events(context->job, section, until_us, burst->events, most, true);
    } else {
        most = least_of(most, look_ahead(section));
        burst->count = take_events(context->job, section, until_us, burst->events, most, false);
    }
}
