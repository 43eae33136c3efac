/* The depth at an address is the number of blocks that cover it minus the number of segments that
 * do, so a gap is a stretch of negative depth. The addresses at which the depth changes are kept in
 * a treap. Each node has a summary of its subtree, with the sizes of the stretches of lowest depth,
 * so the root's summary describes all gaps. */
#include "analysis/devices/gaps.h"

#include <stdlib.h>

#include "base/memory.h"

struct depth_change {
    uint64_t address;
    int64_t rise;         /* how much the depth changes at this address */
    int64_t segment_ends; /* keeps the node, and so splits a gap, even if `rise` is 0 */
};

/* Describes the stretches between the nodes of a subtree, from address `first` to address `last`.
 * Depths are relative to the depth just before `first`. */
struct depth_summary {
    uint64_t first, last;
    int64_t rise;
    int64_t lowest;
    struct gap_sizes at_lowest; /* zero if the subtree has only one node */
};

struct gap_node {
    struct depth_change change;
    struct gap_node *children[2];
    uint32_t priority;
    bool stale; /* its summary, and those of its ancestors, must be made again */
    struct depth_summary summary;
};

static void add_stretches(struct depth_summary *summary, int64_t depth, struct gap_sizes sizes)
{
    struct gap_sizes *lowest = &summary->at_lowest;

    if (!sizes.total)
        return;
    if (!lowest->total || depth < summary->lowest) {
        summary->lowest = depth;
        *lowest = sizes;
    } else if (depth == summary->lowest) {
        lowest->total += sizes.total;
        lowest->largest = sizes.largest > lowest->largest ? sizes.largest : lowest->largest;
    }
}

static struct depth_summary join_summaries(struct depth_summary left,
                                           const struct depth_summary *right)
{
    uint64_t between = right->first - left.last;

    add_stretches(&left, left.rise, (struct gap_sizes){between, between});
    add_stretches(&left, left.rise + right->lowest, right->at_lowest);
    left.last = right->last;
    left.rise += right->rise;
    return left;
}

/* Changes are applied many at a time and share most of their paths to the root, so summaries are
 * only recomputed when they are read. */
static const struct depth_summary *summary_of(struct gap_node *node)
{
    uint64_t address = node->change.address;

    if (!node->stale)
        return &node->summary;
    node->stale = false;
    node->summary =
        (struct depth_summary){.first = address, .last = address, .rise = node->change.rise};
    if (node->children[0])
        node->summary = join_summaries(*summary_of(node->children[0]), &node->summary);
    if (node->children[1])
        node->summary = join_summaries(node->summary, summary_of(node->children[1]));
    return &node->summary;
}

static struct gap_node *mark_stale(struct gap_node *node)
{
    node->stale = true;
    return node;
}

static struct gap_node *merge_trees(struct gap_node *left, struct gap_node *right)
{
    if (!left || !right)
        return left ? left : right;
    if (left->priority > right->priority) {
        left->children[1] = merge_trees(left->children[1], right);
        return mark_stale(left);
    }
    right->children[0] = merge_trees(left, right->children[0]);
    return mark_stale(right);
}

/* Returns whether the sum has become zero. */
static bool add_change(struct depth_change *sum, const struct depth_change *change)
{
    sum->rise += change->rise;
    sum->segment_ends += change->segment_ends;
    return !sum->rise && !sum->segment_ends;
}

static struct gap_node *apply_change(struct gap_node *node, const struct depth_change *change,
                                     uint32_t priority)
{
    if (!node) {
        node = must_calloc(1, sizeof(*node));
        node->change = *change;
        node->priority = priority;
        return mark_stale(node);
    }
    if (change->address == node->change.address) {
        if (!add_change(&node->change, change))
            return mark_stale(node);
        struct gap_node *rest = merge_trees(node->children[0], node->children[1]);
        free(node);
        return rest;
    }

    int side = change->address > node->change.address;
    struct gap_node *child = node->children[side] =
        apply_change(node->children[side], change, priority);
    if (!child || child->priority <= node->priority)
        return mark_stale(node);
    node->children[side] = child->children[!side];
    child->children[!side] = mark_stale(node);
    return mark_stale(child);
}

static void note_change(struct gaps *gaps, struct depth_change change)
{
    struct depth_change *sum = MAP_INSERT(struct depth_change, &gaps->changes, change.address);

    if (add_change(sum, &change))
        MAP_REMOVE(&gaps->changes, sum);
}

void gaps_count_segment(struct gaps *gaps, struct device_span span, bool joins, int sign)
{
    note_change(gaps, (struct depth_change){span.start, -sign, joins ? 0 : sign});
    note_change(gaps, (struct depth_change){span.end, sign, joins ? 0 : sign});
}

void gaps_count_block(struct gaps *gaps, struct device_span span, int sign)
{
    note_change(gaps, (struct depth_change){span.start, sign, 0});
    note_change(gaps, (struct depth_change){span.end, -sign, 0});
}

struct gap_sizes gaps_measure(struct gaps *gaps)
{
    MAP_FOR_EACH(struct depth_change, change, &gaps->changes) {
        /* Knuth's linear congruential generator. */
        gaps->random = gaps->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        gaps->root = apply_change(gaps->root, change, gaps->random >> 32);
    }
    /* A map that stayed large would make every later measurement slow. */
    map_clear(&gaps->changes);
    if (!gaps->root || summary_of(gaps->root)->lowest >= 0)
        return (struct gap_sizes){0};
    return gaps->root->summary.at_lowest;
}

static void free_nodes(struct gap_node *node)
{
    if (!node)
        return;
    free_nodes(node->children[0]);
    free_nodes(node->children[1]);
    free(node);
}

void gaps_clear(struct gaps *gaps)
{
    free_nodes(gaps->root);
    map_clear(&gaps->changes);
    *gaps = (struct gaps){0};
}
