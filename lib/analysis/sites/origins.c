#include "analysis/sites/origins.h"

#include <stdlib.h>

#include "analysis/core/sample_weight.h"
#include "base/amounts.h"
#include "base/sorting.h"
#include "trace/format.h"

/* The samples are scaled to the true total of the blocks that have no stack. Beyond this factor
 * they say too little of those, and the rest stays unplaced. */
#define MOST_SCALE 2.0

/* The bytes at the peak, then a count and bytes for each class. */
#define AT_PEAK 0
#define FIGURES (1 + 2 * CLASS_COUNT)

struct cell {
    uint64_t key;
    uint64_t peak_serial; /* of the peak that figures[AT_PEAK] is part of */
    uint64_t figures[FIGURES];
};

/* The blocks without a stack that a cell's samples stand for. */
struct sample {
    uint64_t key;
    double unseen[FIGURES];
};

struct held_block {
    uint64_t id;
};

struct cell_key {
    struct origin origin;
    uint16_t space;
    bool was_passed_over; /* by the sampling */
};

_Static_assert(MAX_STACK_ENTRIES < 1 << 22 && MAX_SPACES <= 1 << 10, "cells would share a key");

static uint64_t pack_key(struct origin origin, uint16_t space, uint64_t size)
{
    bool was_passed_over = !origin.stack && space == HOST_SPACE && size < SMALL_BLOCK;

    return (uint64_t)origin.stack << 34 | (uint64_t)origin.range << 12 | (uint64_t)space << 2 |
           (uint64_t)was_passed_over << 1 | 1;
}

static struct cell_key unpack_key(uint64_t key)
{
    return (struct cell_key){
        .origin = {(uint32_t)(key >> 34), key >> 12 & ((1 << 22) - 1)},
        .space = key >> 2 & ((1 << 10) - 1),
        .was_passed_over = key & 2,
    };
}

/* A new peak may come with every block, so a cell's part in an old one goes when it is next met. */
static void start_peak(struct tallier *tallier, struct cell *cell, uint64_t serial)
{
    struct sample *sample = MAP_FIND(struct sample, &tallier->samples, cell->key);

    cell->peak_serial = serial;
    cell->figures[AT_PEAK] = 0;
    if (sample)
        sample->unseen[AT_PEAK] = 0;
}

static inline struct cell *cell_for(struct tallier *tallier, uint64_t key)
{
    if (!tallier->latest || tallier->latest->key != key)
        tallier->latest = MAP_INSERT(struct cell, &tallier->cells, key);
    return tallier->latest;
}

static inline void add_figure(struct tallier *tallier, struct cell *cell, size_t figure,
                              uint64_t amount, double weight)
{
    cell->figures[figure] += amount;
    if (weight > 1) {
        MAP_INSERT(struct sample, &tallier->samples, cell->key)->unseen[figure] +=
            (weight - 1) * (double)amount;
    }
}

void tallier_settle(struct tallier *tallier, const struct process_context *context,
                    const struct classified_block *classified)
{
    const struct block *block = classified->block;
    struct cell *cell = cell_for(tallier, pack_key(block->origin, block->space, block->size));
    uint32_t stack = block->origin.stack;
    double weight = stack ? sample_weight(&context->process->stacks, stack, block->size) : 1;

    if (classified->in_peak && !MAP_FIND(struct held_block, &tallier->held_already, block->id)) {
        uint64_t serial = context->spaces[block->space].peak_serial;

        if (cell->peak_serial != serial)
            start_peak(tallier, cell, serial);
        add_figure(tallier, cell, AT_PEAK, block->size, weight);
    }
    if (scope_has_step(context->now->scope, birth_step_of(block))) {
        add_figure(tallier, cell, 1 + 2 * (size_t)classified->class_id, 1, weight);
        add_figure(tallier, cell, 2 + 2 * (size_t)classified->class_id, block->size, weight);
    }
}

static void add_unheard(struct tallier *tallier, const struct space_tracker *host)
{
    struct cell *cell = cell_for(tallier, pack_key((struct origin){0}, HOST_SPACE, 0));

    for (size_t i = 0; i < CLASS_COUNT; i++) {
        cell->figures[1 + 2 * i] += host->unheard[i].count;
        cell->figures[2 + 2 * i] += host->unheard[i].bytes;
    }
}

static void forget_peaks(struct tallier *tallier, const struct process_context *context)
{
    MAP_FOR_EACH(struct cell, cell, &tallier->cells)
        start_peak(tallier, cell, 0);
    for (size_t i = 0; i < context->space_count; i++) {
        const struct space_tracker *space = &context->spaces[i];

        for (size_t j = 0; j < space->open_cases.count; j++)
            MAP_INSERT(struct held_block, &tallier->held_already,
                       space->open_cases.items[j].block.id);
    }
}

void tallier_take_holders(struct tallier *tallier, const struct process_context *context)
{
    const struct holders *holders = &context->process->holders;

    /* They are of the whole run's peak, which a narrower scope does not have. */
    if (!holders->list.count || !scope_is_whole(context->now->scope))
        return;
    forget_peaks(tallier, context);
    for (size_t i = 0; i < holders->list.count; i++) {
        const struct holder *holder = &holders->list.items[i];

        if (holder->space >= context->space_count || !holder->blocks.count)
            continue;

        uint64_t size = holder->blocks.bytes / holder->blocks.count;
        struct cell *cell = cell_for(tallier, pack_key(holder->origin, holder->space, size));
        cell->peak_serial = context->spaces[holder->space].peak_serial;
        add_figure(tallier, cell, AT_PEAK, holder->blocks.bytes,
                   sample_weight(&context->process->stacks, holder->origin.stack, size));
    }
}

/* Moves one figure's worth of the blocks that were passed over to the samples, in whole numbers. */
struct transfer {
    uint64_t available;
    double wanted;
    uint64_t amount;
    double wanted_so_far;
    uint64_t given, taken;
};

static void plan_transfers(const struct tallier *tallier, const uint64_t *keys,
                           struct transfer transfers[FIGURES])
{
    for (size_t at = 0; at < tallier->cells.count; at++) {
        const struct cell *cell = MAP_FIND(struct cell, &tallier->cells, keys[at]);
        struct cell_key key = unpack_key(cell->key);
        const struct sample *sample = MAP_FIND(struct sample, &tallier->samples, cell->key);

        for (size_t i = 0; key.space == HOST_SPACE && i < FIGURES; i++) {
            transfers[i].available += key.was_passed_over ? cell->figures[i] : 0;
            transfers[i].wanted += sample ? sample->unseen[i] : 0;
        }
    }
    for (size_t i = 0; i < FIGURES; i++) {
        struct transfer *transfer = &transfers[i];
        double most = MOST_SCALE * transfer->wanted;

        transfer->amount =
            most < (double)transfer->available ? (uint64_t)most : transfer->available;
    }
}

/* The last to ask has wanted_so_far equal to wanted, since the sums run in one order. */
static uint64_t give(struct transfer *transfer, double wanted)
{
    uint64_t before = transfer->given;

    if (!transfer->amount)
        return 0;
    transfer->wanted_so_far += wanted;

    double due = (double)transfer->amount * (transfer->wanted_so_far / transfer->wanted);
    transfer->given = due < (double)transfer->amount ? (uint64_t)due : transfer->amount;
    return transfer->given - before;
}

static uint64_t take(struct transfer *transfer, uint64_t held)
{
    uint64_t left = transfer->amount - transfer->taken;
    uint64_t taken = held < left ? held : left;

    transfer->taken += taken;
    return taken;
}

static struct share share_of(const uint64_t figures[FIGURES])
{
    struct share share = {.at_peak_bytes = figures[AT_PEAK]};

    for (size_t i = 0; i < CLASS_COUNT; i++) {
        share.classes[i] = (struct tally){figures[1 + 2 * i], figures[2 + 2 * i]};
        tally_add(&share.allocations, share.classes[i]);
    }
    return share;
}

static struct holding holding_of(const struct tallier *tallier, const struct cell *cell,
                                 struct transfer transfers[FIGURES])
{
    struct cell_key key = unpack_key(cell->key);
    const struct sample *sample =
        key.space == HOST_SPACE ? MAP_FIND(struct sample, &tallier->samples, cell->key) : NULL;
    uint64_t figures[FIGURES];

    for (size_t i = 0; i < FIGURES; i++) {
        figures[i] = cell->figures[i];
        if (sample)
            figures[i] += give(&transfers[i], sample->unseen[i]);
        else if (key.was_passed_over)
            figures[i] -= take(&transfers[i], figures[i]);
    }

    struct holding holding = {key.origin, share_of(cell->figures), share_of(figures), 0};
    holding.estimated.peak_is_estimated = figures[AT_PEAK] != cell->figures[AT_PEAK];
    holding.estimated.totals_are_estimated =
        memcmp(figures + 1, cell->figures + 1, sizeof(figures) - sizeof(*figures)) != 0;
    return holding;
}

/* The space's totals also cover events that are no longer in the trace. */
static void add_unexplained(struct holdings *holdings, const struct space_model *space)
{
    struct share sum = {0};

    for (size_t i = 0; i < holdings->list.count; i++)
        share_add(&sum, &holdings->list.items[i].counted);

    struct share rest = {
        .at_peak_bytes = excess_of(space->peak.bytes, sum.at_peak_bytes),
        .allocations = {excess_of(space->allocations.count, sum.allocations.count),
                        excess_of(space->allocations.bytes, sum.allocations.bytes)},
    };
    ARRAY_PUSH(holdings->list, (struct holding){.counted = rest, .estimated = rest});
}

struct holdings *tallier_finish(struct tallier *tallier, const struct process_context *context,
                                const struct process_model *process)
{
    struct holdings *spaces = must_calloc(process->spaces.count, sizeof(*spaces));
    struct transfer transfers[FIGURES] = {0};

    if (context->space_count)
        add_unheard(tallier, &context->spaces[HOST_SPACE]);

    uint64_t *keys = must_calloc(tallier->cells.count, sizeof(*keys));
    size_t count = 0;
    MAP_FOR_EACH(struct cell, cell, &tallier->cells) {
        keys[count++] = cell->key;
        if (cell->peak_serial != context->spaces[unpack_key(cell->key).space].peak_serial)
            start_peak(tallier, cell, 0);
    }
    /* Else the rounding of estimates would depend on the order in which blocks were settled. */
    sort_u64(keys, count);
    plan_transfers(tallier, keys, transfers);
    for (size_t i = 0; i < count; i++) {
        const struct cell *cell = MAP_FIND(struct cell, &tallier->cells, keys[i]);
        struct holding holding = holding_of(tallier, cell, transfers);

        if (!share_is_empty(&holding.counted))
            ARRAY_PUSH(spaces[unpack_key(cell->key).space].list, holding);
    }
    for (size_t i = 0; i < process->spaces.count; i++)
        add_unexplained(&spaces[i], &process->spaces.items[i]);
    free(keys);
    map_clear(&tallier->cells);
    map_clear(&tallier->samples);
    map_clear(&tallier->held_already);
    return spaces;
}
