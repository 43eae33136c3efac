#include "analysis/findings/segment_holders.h"

#include <stdlib.h>

#include "analysis/findings/stack_bytes.h"
#include "base/sorting.h"

/* Measuring walks all live blocks, so a program that fails in a loop gets it ever more rarely. */
#define MEASURED_FAILURES 16

struct segment {
    uint64_t start, size;
    uint64_t used_bytes, blocks;
};

struct segments {
    ARRAY(struct segment) list; /* by address */
};

static int by_start(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;

    return compare_numbers(a->start, b->start);
}

static int by_containing(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct segment *segment = item;

    return address < segment->start ? -1 : address - segment->start >= segment->size;
}

static struct segment *segment_of(const struct segments *segments, const struct block *block,
                                  uint16_t pool)
{
    if (block->space != pool || !segments->list.count)
        return NULL;
    return bsearch(&block->address, segments->list.items, segments->list.count,
                   sizeof(struct segment), by_containing);
}

static void measure(struct pins *pins, const struct process_context *context, uint16_t pool)
{
    const struct live_blocks *blocks = &context->process->blocks;
    struct segments segments = {0};
    struct segment *segment;

    FOR_EACH_LIVE(block, blocks) {
        if (block->address && context->spaces[block->space].model.kind == SPACE_DEVICE)
            ARRAY_PUSH(segments.list,
                       (struct segment){.start = block->address, .size = block->size});
    }
    if (segments.list.count)
        qsort(segments.list.items, segments.list.count, sizeof(struct segment), by_start);
    FOR_EACH_LIVE(block, blocks) {
        if ((segment = segment_of(&segments, block, pool))) {
            segment->used_bytes += block->size;
            segment->blocks++;
        }
    }
    map_clear(&pins->shares);
    FOR_EACH_LIVE(block, blocks) {
        if ((segment = segment_of(&segments, block, pool)) && segment->used_bytes < segment->size)
            shares_add(&pins->shares, block->origin.stack,
                       (double)(segment->size - segment->used_bytes) / (double)segment->blocks);
    }
    free(segments.list.items);
}

/* The device that the pool's name gives, or else the process's first. */
static size_t device_space_of(const struct process_context *context, uint16_t pool)
{
    int64_t ordinal = device_named_by(context->spaces[pool].model.name);

    for (size_t i = 0; i < context->space_count; i++) {
        const struct space_model *space = &context->spaces[i].model;
        if (space->kind == SPACE_DEVICE &&
            (ordinal == NO_DEVICE || device_named_by(space->name) == ordinal))
            return i;
    }
    return HOST_SPACE;
}

void pins_look(struct pins *pins, const struct process_context *context, const struct event *event)
{
    uint16_t pool = event->made.space;

    if (!pins->device_space && !(pins->device_space = device_space_of(context, pool)))
        return;

    uint64_t held = context->spaces[pins->device_space].live_bytes;
    bool is_due;
    if (event->kind == EVENT_FAILURE) {
        pins->failures++;
        is_due = pins->failures <= MEASURED_FAILURES || !(pins->failures & (pins->failures - 1));
    } else {
        is_due = !pins->failures && held >= LEAST_WASTED_BYTES &&
                 held / 2 >= context->spaces[pool].model.peak.bytes &&
                 held > pins->device_bytes + pins->device_bytes / 10;
    }
    if (is_due) {
        pins->device_bytes = held;
        measure(pins, context, pool);
    }
}

struct site pins_site(const struct pins *pins, const struct process_context *context)
{
    return largest_share(&pins->shares, context, 0);
}

void pins_clear(struct pins *pins)
{
    map_clear(&pins->shares);
    *pins = (struct pins){0};
}
