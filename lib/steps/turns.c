#include "steps/turns.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "model/space_kind.h"

static size_t filter_bit(uint64_t sign)
{
    return (sign >> 40) % FILTER_BITS;
}

static void fill_filter(struct turn_log *log)
{
    for (size_t i = 0; i < log->anchors.count; i++) {
        size_t bit = filter_bit(log->anchors.signs[i]);
        log->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static uint32_t anchors_with(const struct anchors *anchors, uint64_t sign)
{
    uint32_t found = 0;

    for (size_t i = 0; i < anchors->count; i++)
        found |= (uint32_t)(anchors->signs[i] == sign) << i;
    return found;
}

struct lookout {
    const struct turn_log *log;
    uint32_t found;
};

ALWAYS_INLINE void see_sign(void *viewer, uint64_t sign)
{
    struct lookout *lookout = viewer;

    if (RARELY(lookout->log->filter[filter_bit(sign) / 64] >> filter_bit(sign) % 64 & 1))
        lookout->found |= anchors_with(&lookout->log->anchors, sign);
}

/* Moves the lane past the event, and returns the anchors that it has. */
ALWAYS_INLINE uint32_t find_anchors(const struct turn_log *log, struct lane_state *lane,
                                    struct lane_event event)
{
    struct lookout lookout = {log, 0};

    lane_advance(lane, event, see_sign, &lookout);
    return lookout.found;
}

static struct turn *last_piece(const struct turn_log *log)
{
    return &log->pieces.list.items[log->pieces.list.count - 1];
}

static void pass_time(struct turn_log *log, uint64_t now_us)
{
    if (log->pieces.list.count)
        last_piece(log)->duration_us += now_us - log->now_us;
    log->now_us = now_us;
}

static void begin_piece(struct turn_log *log, uint64_t begin, uint32_t anchors)
{
    struct turn piece = {
        .begin = begin,
        .begin_level = log->level,
        .low = INT64_MAX,
        .high = log->level,
        .anchors = anchors,
    };

    ARRAY_PUSH(log->pieces.list, piece);
}

/* Returns the level after the event. */
ALWAYS_INLINE int64_t add_to_piece(struct turn *piece, int64_t level, struct lane_event event)
{
    level = (int64_t)((uint64_t)level - event.freed_size + event.made_size);
    piece->events++;
    if (event.makes) {
        piece->allocations++;
        piece->bytes += event.made_size;
        piece->large_bytes += event.made_size >= LARGE_BLOCK ? event.made_size : 0;
        piece->sizes += sign_of(1, event.made_size);
    }
    if (event.stack)
        piece->stacks |= UINT64_C(1) << (sign_of(2, event.stack) >> 58);
    piece->high = level > piece->high ? level : piece->high;
    piece->low_at = level <= piece->low ? piece->begin + piece->events : piece->low_at;
    piece->low = level < piece->low ? level : piece->low;
    raise_to(&piece->fall, (uint64_t)piece->high - (uint64_t)level);
    return level;
}

/* Returns the piece that the event is part of. */
static struct turn *follow(struct turn_log *log, struct lane_event event)
{
    if (!log->pieces.list.count)
        fill_filter(log);
    pass_time(log, event.time_us);

    uint32_t found = find_anchors(log, &log->lane, event);
    if (found || !log->pieces.list.count)
        begin_piece(log, log->lane.events - 1, found);
    log->level = add_to_piece(last_piece(log), log->level, event);
    return last_piece(log);
}

void turn_log_event(struct turn_log *log, const struct event *event)
{
    struct turn *piece = follow(log, lane_event_of(event));
    const struct block *block = &event->made;
    const struct process *ledger = &event->process->ledger;

    for (; log->spaces_seen < ledger->spaces.count; log->spaces_seen++) {
        log->is_beside_tensors |=
            kind_of_space(ledger->spaces.items[log->spaces_seen].name) == SPACE_FRAMEWORK_POOL;
    }
    if (event->kind == EVENT_FREE || block->space == HOST_SPACE)
        return;

    const char *space = ledger->spaces.items[block->space].name;
    unsigned purpose = purpose_of(&log->purposes, &event->process->stacks, block->origin.stack);
    piece->in_model += (purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD)) != 0;
    piece->weights += (purpose & (PURPOSE_WEIGHT | PURPOSE_COPIED_WEIGHT)) != 0;
    piece->has_tensors = piece->has_tensors || kind_of_space(space) == SPACE_FRAMEWORK_POOL;
}

/* Adds the events from `first` to the one before `end` to the last piece. */
static void extend_piece(struct turn_log *log, const struct burst *burst, size_t first, size_t end)
{
    struct turn piece = *last_piece(log);
    int64_t level = log->level;

    for (size_t i = first; i < end; i++) {
        if (burst_frees(burst, i))
            level = add_to_piece(&piece, level, plain_free(burst, i));
        else
            level = add_to_piece(&piece, level, plain_make(burst, i));
    }
    *last_piece(log) = piece;
    log->level = level;
}

void turn_log_burst(struct turn_log *log, const struct burst *burst)
{
    size_t added = 0;

    if (!log->pieces.list.count)
        follow(log, plain_event(burst, added++));

    struct lane_state lane = log->lane;
    for (size_t i = added; i < burst->count; i++) {
        uint32_t found = burst_frees(burst, i) ? find_anchors(log, &lane, plain_free(burst, i))
                                               : find_anchors(log, &lane, plain_make(burst, i));
        if (RARELY(found)) {
            extend_piece(log, burst, added, i);
            added = i;
            pass_time(log, burst->times_us[i]);
            begin_piece(log, lane.events - 1, found);
        }
    }
    log->lane = lane;
    extend_piece(log, burst, added, burst->count);
    pass_time(log, burst->times_us[burst->count - 1]);
}

void turn_log_clear(struct turn_log *log)
{
    free(log->pieces.list.items);
    purposes_clear(&log->purposes);
}

static void join(struct turn *turn, const struct turn *next)
{
    uint64_t across = height_over(turn->high, next->low);

    turn->events += next->events;
    turn->allocations += next->allocations;
    turn->in_model += next->in_model;
    turn->weights += next->weights;
    turn->has_tensors |= next->has_tensors;
    turn->bytes += next->bytes;
    turn->large_bytes += next->large_bytes;
    turn->duration_us += next->duration_us;
    turn->sizes += next->sizes;
    turn->stacks |= next->stacks;
    raise_to(&turn->fall, most_of(next->fall, across));
    turn->high = next->high > turn->high ? next->high : turn->high;
    if (next->low <= turn->low) {
        turn->low = next->low;
        turn->low_at = next->low_at;
    }
}

struct turns turns_of(const struct turn_log *log, size_t anchor)
{
    struct turns turns = {0};

    for (size_t i = 0; i < log->pieces.list.count; i++) {
        const struct turn *piece = &log->pieces.list.items[i];

        if (piece->anchors >> anchor & 1)
            ARRAY_PUSH(turns.list, *piece);
        else if (turns.list.count)
            join(&turns.list.items[turns.list.count - 1], piece);
    }
    return turns;
}

struct turn whole_lane(const struct turn_log *log)
{
    struct turn whole = {.has_tensors = log->is_beside_tensors};

    for (size_t i = 0; i < log->pieces.list.count; i++)
        join(&whole, &log->pieces.list.items[i]);
    return whole;
}
