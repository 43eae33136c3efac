#include "analysis/steps/turns.h"

#include <stdlib.h>

#include "analysis/space_kind.h"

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

ALWAYS_INLINE void see_sign(void *viewer, uint64_t sign)
{
    struct turn_log *log = viewer;

    if (!(log->filter[filter_bit(sign) / 64] >> filter_bit(sign) % 64 & 1))
        return;
    for (size_t anchor = 0; anchor < log->anchors.count; anchor++)
        log->found |= (uint32_t)(log->anchors.signs[anchor] == sign) << anchor;
}

static void begin_piece(struct turn_log *log, uint32_t anchors)
{
    struct turn piece = {
        .begin = log->lane.events - 1,
        .begin_level = log->level,
        .low = INT64_MAX,
        .high = log->level,
        .anchors = anchors,
    };

    ARRAY_PUSH(log->pieces.list, piece);
}

/* Returns the piece that the event is part of. */
ALWAYS_INLINE struct turn *follow(struct turn_log *log, struct lane_event event)
{
    struct turns *pieces = &log->pieces;

    if (pieces->list.count)
        pieces->list.items[pieces->list.count - 1].duration_us += event.time_us - log->now_us;
    else
        fill_filter(log);
    log->now_us = event.time_us;
    log->found = 0;
    lane_advance(&log->lane, event, see_sign, log);
    if (log->found || !pieces->list.count)
        begin_piece(log, log->found);

    struct turn *piece = &pieces->list.items[pieces->list.count - 1];
    int64_t level = (int64_t)((uint64_t)log->level - event.freed_size + event.made_size);
    piece->events++;
    if (event.makes) {
        piece->allocations++;
        piece->bytes += event.made_size;
        piece->large_bytes += event.made_size >= LARGE_BLOCK ? event.made_size : 0;
        piece->sizes += sign_of(1, event.made_size);
    }
    if (event.stack)
        piece->stacks |= UINT64_C(1) << (sign_of(2, event.stack) >> 58);
    log->level = level;
    piece->high = level > piece->high ? level : piece->high;
    piece->low_at = level <= piece->low ? log->lane.events : piece->low_at;
    piece->low = level < piece->low ? level : piece->low;

    uint64_t fall = (uint64_t)piece->high - (uint64_t)level;
    piece->fall = fall > piece->fall ? fall : piece->fall;
    return piece;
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

void turn_log_burst(struct turn_log *log, const struct burst *burst)
{
    for (const struct plain_event *at = burst->events; at < burst->events + burst->count; at++) {
        if (at->is_free)
            follow(log, plain_free(at));
        else
            follow(log, plain_make(at));
    }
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
    turn->fall = next->fall > turn->fall ? next->fall : turn->fall;
    turn->fall = across > turn->fall ? across : turn->fall;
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
