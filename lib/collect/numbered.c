#include "collect/numbered.h"

#include <stdlib.h>

#define DIGIT_BITS 10
#define DIGITS (1 << DIGIT_BITS)

void numbered_add_all(struct numbered_blocks *blocks, const struct block_table *table)
{
    FOR_EACH_BLOCK(live, table)
        ARRAY_PUSH(blocks->list, (struct numbered_block){live->block.id, live});
}

void numbered_add_marked(struct numbered_blocks *blocks, const struct block_table *table)
{
    FOR_EACH_MARKED_BLOCK(live, table)
        ARRAY_PUSH(blocks->list, (struct numbered_block){live->block.id, live});
}

static void sort_by_digit(const struct numbered_block *from, struct numbered_block *to,
                          size_t count, uint64_t least, unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[((from[i].id - least) >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[((from[i].id - least) >> shift) % DIGITS]++] = from[i];
}

/* A radix sort, since qsort() takes seconds for millions. A growing heap is in order already. */
void numbered_sort(struct numbered_blocks *blocks)
{
    struct numbered_block *from = blocks->list.items;
    size_t count = blocks->list.count;
    uint64_t least = UINT64_MAX, most = 0;
    bool is_sorted = true;

    for (size_t i = 0; i < count; i++) {
        is_sorted &= from[i].id >= most;
        least = from[i].id < least ? from[i].id : least;
        most = from[i].id > most ? from[i].id : most;
    }
    if (is_sorted)
        return;

    struct numbered_block *to = must_realloc(NULL, count, sizeof(*to));
    for (unsigned shift = 0; shift < 64 && (most - least) >> shift; shift += DIGIT_BITS) {
        struct numbered_block *spare = from;

        sort_by_digit(from, to, count, least, shift);
        from = to;
        to = spare;
    }
    if (from != blocks->list.items) {
        blocks->list.items = from;
        blocks->list.capacity = count;
    }
    free(to);
}

void numbered_clear(struct numbered_blocks *blocks)
{
    free(blocks->list.items);
    *blocks = (struct numbered_blocks){0};
}
