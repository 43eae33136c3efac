/* The depth at an address is the blocks over it less the segments under it, so a gap is a stretch
 * of negative depth. The addresses where the depth changes lie in a treap, each node of which knows
 * the lowest stretches of its subtree. */
#include "analysis/devices/gaps.h"

#include <stdlib.h>

#include "base/memory.h"

struct change {
    uint64_t address;
    int64_t rise;  /* of the depth */
    int64_t walls; /* ends of segments that no gap crosses */
};

/* The stretches between some edges in a row. Depths count from the one before the first edge. */
struct profile {
    uint64_t first, last;
    int64_t rise;
    int64_t lowest;
    struct gap_sizes at_lowest; /* zero if there is only one edge */
};

struct edge {
    struct change change;
    struct edge *sides[2];
    uint32_t priority;
    bool stale; /* its profile is, and so are those of the edges above it */
    struct profile profile;
};

static void add_stretches(struct profile *profile, int64_t depth, struct gap_sizes sizes)
{
    struct gap_sizes *lowest = &profile->at_lowest;

    if (!sizes.total)
        return;
    if (!lowest->total || depth < profile->lowest) {
        profile->lowest = depth;
        *lowest = sizes;
    } else if (depth == profile->lowest) {
        lowest->total += sizes.total;
        lowest->largest = sizes.largest > lowest->largest ? sizes.largest : lowest->largest;
    }
}

static struct profile joined(struct profile left, const struct profile *right)
{
    uint64_t between = right->first - left.last;

    add_stretches(&left, left.rise, (struct gap_sizes){between, between});
    add_stretches(&left, left.rise + right->lowest, right->at_lowest);
    left.last = right->last;
    left.rise += right->rise;
    return left;
}

/* Changes come in batches that share most of their paths, so profiles are made once, afterwards. */
static const struct profile *profile_of(struct edge *edge)
{
    uint64_t address = edge->change.address;

    if (!edge->stale)
        return &edge->profile;
    edge->stale = false;
    edge->profile = (struct profile){.first = address, .last = address, .rise = edge->change.rise};
    if (edge->sides[0])
        edge->profile = joined(*profile_of(edge->sides[0]), &edge->profile);
    if (edge->sides[1])
        edge->profile = joined(edge->profile, profile_of(edge->sides[1]));
    return &edge->profile;
}

static struct edge *touched(struct edge *edge)
{
    edge->stale = true;
    return edge;
}

static struct edge *merged(struct edge *left, struct edge *right)
{
    if (!left || !right)
        return left ? left : right;
    if (left->priority > right->priority) {
        left->sides[1] = merged(left->sides[1], right);
        return touched(left);
    }
    right->sides[0] = merged(left, right->sides[0]);
    return touched(right);
}

/* Returns whether nothing is left of it. */
static bool absorb(struct change *sum, const struct change *change)
{
    sum->rise += change->rise;
    sum->walls += change->walls;
    return !sum->rise && !sum->walls;
}

static struct edge *changed(struct edge *edge, const struct change *change, uint32_t priority)
{
    if (!edge) {
        edge = must_calloc(1, sizeof(*edge));
        edge->change = *change;
        edge->priority = priority;
        return touched(edge);
    }
    if (change->address == edge->change.address) {
        if (!absorb(&edge->change, change))
            return touched(edge);
        struct edge *rest = merged(edge->sides[0], edge->sides[1]);
        free(edge);
        return rest;
    }

    int side = change->address > edge->change.address;
    struct edge *child = edge->sides[side] = changed(edge->sides[side], change, priority);
    if (!child || child->priority <= edge->priority)
        return touched(edge);
    edge->sides[side] = child->sides[!side];
    child->sides[!side] = touched(edge);
    return touched(child);
}

static void note_change(struct gaps *gaps, struct change change)
{
    struct change *sum = MAP_INSERT(struct change, &gaps->changes, change.address);

    if (absorb(sum, &change))
        MAP_REMOVE(&gaps->changes, sum);
}

void gaps_count_segment(struct gaps *gaps, struct extent extent, bool joins, int sign)
{
    note_change(gaps, (struct change){extent.start, -sign, joins ? 0 : sign});
    note_change(gaps, (struct change){extent.end, sign, joins ? 0 : sign});
}

void gaps_count_block(struct gaps *gaps, struct extent extent, int sign)
{
    note_change(gaps, (struct change){extent.start, sign, 0});
    note_change(gaps, (struct change){extent.end, -sign, 0});
}

struct gap_sizes gaps_measure(struct gaps *gaps)
{
    MAP_FOR_EACH(struct change, change, &gaps->changes) {
        /* Knuth's linear congruential generator. */
        gaps->random = gaps->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        gaps->root = changed(gaps->root, change, gaps->random >> 32);
    }
    /* A map that stayed large would make every later measurement slow. */
    map_clear(&gaps->changes);
    if (!gaps->root || profile_of(gaps->root)->lowest >= 0)
        return (struct gap_sizes){0};
    return gaps->root->profile.at_lowest;
}

static void free_edges(struct edge *edge)
{
    if (!edge)
        return;
    free_edges(edge->sides[0]);
    free_edges(edge->sides[1]);
    free(edge);
}

void gaps_clear(struct gaps *gaps)
{
    free_edges(gaps->root);
    map_clear(&gaps->changes);
    *gaps = (struct gaps){0};
}
