#include "analysis/steps/turns.h"

#include <stdlib.h>

#include "analysis/space_kind.h"

static uint32_t anchors_among(const struct turn_log *log, const uint64_t *signs, size_t count)
{
    uint32_t found = 0;

    for (size_t i = 0; i < count; i++) {
        if (!(log->filter[signs[i] >> 62] >> (signs[i] >> 56 & 63) & 1))
            continue;
        for (size_t anchor = 0; anchor < log->anchors.count; anchor++)
            found |= (uint32_t)(log->anchors.signs[anchor] == signs[i]) << anchor;
    }
    return found;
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

static void add_block(struct turn_log *log, struct turn *piece, const struct event *event)
{
    const struct block *block = &event->made;
    uint32_t stack = sure_stack(block);

    if (block->space != HOST_SPACE) {
        const char *space = event->process->ledger.spaces.items[block->space].name;
        unsigned purpose = purpose_of(&log->purposes, &event->process->stacks, stack);

        piece->in_model += (purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD)) != 0;
        piece->weights += (purpose & (PURPOSE_WEIGHT | PURPOSE_COPIED_WEIGHT)) != 0;
        piece->has_tensors = piece->has_tensors || kind_of_space(space) == SPACE_FRAMEWORK_POOL;
    }
    piece->allocations++;
    piece->bytes += block->size;
    piece->large_bytes += block->size >= LARGE_BLOCK ? block->size : 0;
    piece->sizes += sign_of(1, block->size);
    if (stack)
        piece->stacks |= UINT64_C(1) << (sign_of(2, stack) >> 58);
}

void turn_log_event(struct turn_log *log, const struct event *event)
{
    uint64_t signs[MOST_SIGNS], level = (uint64_t)log->level;
    struct turns *pieces = &log->pieces;

    for (size_t i = 0; !pieces->list.count && i < log->anchors.count; i++)
        log->filter[log->anchors.signs[i] >> 62] |= UINT64_C(1)
                                                    << (log->anchors.signs[i] >> 56 & 63);
    if (pieces->list.count)
        pieces->list.items[pieces->list.count - 1].duration_us += event->time_us - log->now_us;
    log->now_us = event->time_us;

    size_t count = lane_advance(&log->lane, event, signs);
    uint32_t anchors = anchors_among(log, signs, count);
    if (anchors || !pieces->list.count)
        begin_piece(log, anchors);

    struct turn *piece = &pieces->list.items[pieces->list.count - 1];
    piece->events++;
    if (event->kind != EVENT_ALLOC)
        level -= event->freed.size;
    if (event->kind != EVENT_FREE) {
        level += event->made.size;
        add_block(log, piece, event);
    }
    log->level = (int64_t)level;
    if (log->level > piece->high)
        piece->high = log->level;
    if (log->level <= piece->low) {
        piece->low = log->level;
        piece->low_at = log->lane.events;
    }
    if (height_over(piece->high, log->level) > piece->fall)
        piece->fall = height_over(piece->high, log->level);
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
    struct turn whole = {0};

    for (size_t i = 0; i < log->pieces.list.count; i++)
        join(&whole, &log->pieces.list.items[i]);
    return whole;
}
