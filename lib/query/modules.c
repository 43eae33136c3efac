#include "query/modules.h"

#include <stdlib.h>

#include "base/sorting.h"

#define FEWEST_REPEATS 3 /* among siblings of several classes */
#define SMALL_DIVISOR 50 /* a group with less than one part in this many of the peak is small */
#define NO_NODE UINT32_MAX

/* ---- Folding */

/* A node of a tree of module paths. A parent comes before its children. */
struct path_node {
    uint32_t parent, first_child, next_sibling; /* or NO_NODE */
    uint32_t model;                             /* 0 in the node for tensors of no module */
    const char *name;                           /* not terminated */
    size_t length;
    const char *class_name;
    uint32_t folded;  /* in the whole tree: the folded tree's node for it */
    uint32_t repeats; /* in the folded tree, as are the rest */
    bool is_fold, has_mixed_classes;
    struct module_row own, total;
};

struct path_tree {
    ARRAY(struct path_node) nodes;
    struct map by_key;
};

struct numbered {
    uint64_t key;
    uint32_t number;
};

struct folding {
    struct path_tree whole, folded;
};

/* Finds or adds a child of `node.parent`. Children of one name differ if their `variant` does. */
static uint32_t child_of(struct path_tree *tree, struct path_node node, uint64_t variant)
{
    uint64_t key = hash_numbers((uint64_t)node.parent << 32 | node.model,
                                hash_bytes(node.name, node.length), variant);
    struct numbered *entry = MAP_INSERT(struct numbered, &tree->by_key, key);

    if (!entry->number) {
        node.first_child = node.next_sibling = NO_NODE;
        if (node.parent != NO_NODE) {
            node.next_sibling = tree->nodes.items[node.parent].first_child;
            tree->nodes.items[node.parent].first_child = (uint32_t)tree->nodes.count;
        }
        ARRAY_PUSH(tree->nodes, node);
        entry->number = (uint32_t)tree->nodes.count;
    }
    return entry->number - 1;
}

static uint32_t node_of(struct path_tree *whole, const struct module_id *module)
{
    struct path_node node = {
        .parent = NO_NODE, .model = module->model, .name = "", .class_name = module->model_class};
    uint32_t at = child_of(whole, node, 0);

    for (const char *rest = module->path; rest && *rest;
         rest += node.length + !!rest[node.length]) {
        node = (struct path_node){
            .parent = at, .model = module->model, .name = rest, .length = strcspn(rest, ".")};
        at = child_of(whole, node, 0);
    }
    if (module->class_name)
        whole->nodes.items[at].class_name = module->class_name;
    return at;
}

static bool is_numbered(const struct path_node *node)
{
    return node->length && strspn(node->name, "0123456789") == node->length;
}

/* Siblings of one variant are folded together. A block that holds no tensor itself has no known
 * class, so all that have submodules count as one variant. */
static uint64_t variant_of(const struct path_node *node)
{
    return node->first_child != NO_NODE ? 1 : 2 + (uintptr_t)node->class_name;
}

static uint32_t *sibling_count(struct map *counts, uint32_t parent, uint64_t variant)
{
    return &MAP_INSERT(struct numbered, counts, hash_numbers(parent, variant, 0))->number;
}

static void add_bytes(struct module_row *sum, const struct module_row *part)
{
    sum->at_peak_bytes += part->at_peak_bytes;
    sum->mapped_bytes += part->mapped_bytes;
    for (enum role role = 0; role < ROLE_COUNT; role++)
        sum->role_bytes[role] += part->role_bytes[role];
}

static void fold_node(struct folding *folding, struct path_node *node, struct map *counts)
{
    struct path_node copy = {
        .parent = NO_NODE, .model = node->model, .name = node->name, .length = node->length};

    if (node->parent != NO_NODE)
        copy.parent = folding->whole.nodes.items[node->parent].folded;
    if (is_numbered(node)) {
        uint32_t alike = *sibling_count(counts, node->parent, variant_of(node));

        copy.is_fold = alike >= FEWEST_REPEATS ||
                       (alike > 1 && (node->first_child != NO_NODE ||
                                      alike == *sibling_count(counts, node->parent, 0)));
    }
    if (copy.is_fold) {
        copy.name = "*";
        copy.length = 1;
    }
    node->folded = child_of(&folding->folded, copy, copy.is_fold ? variant_of(node) : 0);

    struct path_node *folded = &folding->folded.nodes.items[node->folded];
    folded->repeats++;
    if (node->class_name) {
        folded->has_mixed_classes |= folded->class_name && folded->class_name != node->class_name;
        folded->class_name = node->class_name;
    }
    add_bytes(&folded->own, &node->own);
    add_bytes(&folded->total, &node->own);
}

static struct folding folding_of(const struct tensors *tensors)
{
    struct folding folding = {0};
    struct path_tree *whole = &folding.whole;
    struct map counts = {0};

    for (size_t i = 0; i < tensors->modules.count; i++) {
        uint32_t at = node_of(whole, &tensors->modules.items[i].module);

        add_bytes(&whole->nodes.items[at].own, &tensors->modules.items[i]);
    }
    /* Small tensors may have lost their module, so the node for none must exist. */
    for (size_t i = 0; i < tensors->rows.count; i++)
        node_of(whole, &tensors->rows.items[i].module);
    for (size_t i = 0; i < whole->nodes.count; i++) {
        const struct path_node *node = &whole->nodes.items[i];

        if (is_numbered(node)) {
            ++*sibling_count(&counts, node->parent, variant_of(node));
            ++*sibling_count(&counts, node->parent, 0);
        }
    }
    for (size_t i = 0; i < whole->nodes.count; i++)
        fold_node(&folding, &whole->nodes.items[i], &counts);
    for (size_t i = folding.folded.nodes.count; i--;) {
        const struct path_node *node = &folding.folded.nodes.items[i];

        if (node->parent != NO_NODE)
            add_bytes(&folding.folded.nodes.items[node->parent].total, &node->total);
    }
    map_clear(&counts);
    return folding;
}

static void folding_clear(struct folding *folding)
{
    free(folding->whole.nodes.items);
    free(folding->folded.nodes.items);
    map_clear(&folding->whole.by_key);
    map_clear(&folding->folded.by_key);
}

static uint32_t folded_node_of(struct folding *folding, const struct tensor_row *row)
{
    uint32_t at = node_of(&folding->whole, &row->module);

    return folding->whole.nodes.items[at].folded;
}

/* The caller frees it. It is NULL for the node of no module. */
static char *path_of(const struct path_node *nodes, uint32_t index)
{
    size_t size = 0;

    if (!nodes[index].model)
        return NULL;
    for (uint32_t at = index; nodes[at].parent != NO_NODE; at = nodes[at].parent)
        size += nodes[at].length + 1;

    char *path = must_calloc(size + 1, 1);
    for (uint32_t at = index; nodes[at].parent != NO_NODE; at = nodes[at].parent) {
        size -= nodes[at].length + 1;
        memcpy(path + size, nodes[at].name, nodes[at].length);
        if (size)
            path[size - 1] = '.';
    }
    return path;
}

/* ---- The tree */

struct unlisted_node {
    uint32_t index, depth;
    uint64_t bytes;
};

static int smallest_first(const void *left, const void *right)
{
    const struct unlisted_node *a = left, *b = right;
    int order = compare_numbers(a->bytes, b->bytes);

    return order ? order : compare_numbers(b->index, a->index);
}

static struct unlisted_node unlisted(const struct path_node *nodes, uint32_t index, uint32_t depth)
{
    const struct module_row *total = &nodes[index].total;

    return (struct unlisted_node){index, depth, total->at_peak_bytes + total->mapped_bytes};
}

static struct module_node listed(const struct path_node *nodes, struct unlisted_node next)
{
    const struct path_node *node = &nodes[next.index];
    struct module_node result = {
        .path = path_of(nodes, next.index),
        .class_name = node->has_mixed_classes ? NULL : node->class_name,
        .model = node->model,
        .depth = next.depth,
        .repeats = node->repeats,
        .own_bytes = node->own.at_peak_bytes,
        .at_peak_bytes = node->total.at_peak_bytes,
        .mapped_bytes = node->total.mapped_bytes,
    };

    result.name = result.path ? result.path + strlen(result.path) - node->length : NULL;
    memcpy(result.role_bytes, node->total.role_bytes, sizeof(result.role_bytes));
    return result;
}

static void count_descendants(struct module_tree *tree)
{
    struct module_node *nodes = tree->nodes.items;

    for (size_t i = tree->nodes.count; i--;) {
        size_t end = i + 1;

        while (end < tree->nodes.count && nodes[end].depth > nodes[i].depth)
            end += nodes[end].descendants + 1;
        nodes[i].descendants = end - i - 1;
    }
}

struct module_tree module_tree_of(const struct tensors *tensors)
{
    struct folding folding = folding_of(tensors);
    const struct path_node *nodes = folding.folded.nodes.items;
    struct unlisted_node *stack = must_calloc(folding.folded.nodes.count + 1, sizeof(*stack));
    struct module_tree tree = {0};
    size_t count = 0;

    for (uint32_t i = 0; i < folding.folded.nodes.count; i++) {
        if (nodes[i].parent == NO_NODE && unlisted(nodes, i, 0).bytes)
            stack[count++] = unlisted(nodes, i, 0);
    }
    qsort(stack, count, sizeof(*stack), smallest_first);
    while (count) {
        struct unlisted_node next = stack[--count];
        size_t first = count;

        ARRAY_PUSH(tree.nodes, listed(nodes, next));
        for (uint32_t at = nodes[next.index].first_child; at != NO_NODE;
             at = nodes[at].next_sibling)
            stack[count++] = unlisted(nodes, at, next.depth + 1);
        qsort(stack + first, count - first, sizeof(*stack), smallest_first);
    }
    count_descendants(&tree);
    free(stack);
    folding_clear(&folding);
    return tree;
}

void module_tree_clear(struct module_tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++)
        free(tree->nodes.items[i].path);
    free(tree->nodes.items);
}

/* ---- Groups of tensors */

static int largest_group_first(const void *left, const void *right)
{
    const struct tensor_group *a = left, *b = right;
    int order = compare_numbers(b->blocks.bytes, a->blocks.bytes);

    return order ? order : compare_numbers((uintptr_t)a->main, (uintptr_t)b->main);
}

static uint64_t shape_key(const struct tensor_row *row)
{
    return hash_numbers((uintptr_t)row->shape, (uintptr_t)row->dtype, 0);
}

static unsigned use_of(const struct tensor_row *row)
{
    return row->role * TENSOR_KINDS + row->kind;
}

struct tensor_groups tensors_folded(const struct tensors *tensors)
{
    struct folding folding = folding_of(tensors);
    struct tensor_groups groups = {0};
    struct map by_key = {0};

    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];
        uint32_t node = folded_node_of(&folding, row);
        uint64_t key =
            hash_numbers(hash_numbers(node, use_of(row), shape_key(row)), (uintptr_t)row->op,
                         hash_numbers(site_hash(&row->site), site_hash(&row->inner), 0));
        struct numbered *entry = MAP_INSERT(struct numbered, &by_key, key);

        if (!groups.list.items || !entry->number) {
            ARRAY_PUSH(groups.list, (struct tensor_group){
                                        .path = path_of(folding.folded.nodes.items, node),
                                        .main = row,
                                    });
            entry->number = (uint32_t)groups.list.count;
        }
        tally_add(&groups.list.items[entry->number - 1].blocks, row->blocks);
        tally_add(&groups.list.items[entry->number - 1].main_blocks, row->blocks);
    }
    if (groups.list.count)
        qsort(groups.list.items, groups.list.count, sizeof(struct tensor_group),
              largest_group_first);
    map_clear(&by_key);
    folding_clear(&folding);
    return groups;
}

void tensor_groups_clear(struct tensor_groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++)
        free(groups->list.items[i].path);
    free(groups->list.items);
}

/* ---- Explaining the peak
 *
 * It begins with one part for each role in each model, which explains everything and tells little.
 * The largest parts are then split into their submodules, for as long as the parts that will be
 * shown still hold four fifths of what they held at first, and no split hides more than a third
 * of its part. */

struct peak_part {
    uint32_t node;
    unsigned use;
    bool is_own;   /* without the node's submodules */
    bool is_final; /* it will not be split */
    uint64_t bytes;
};

struct peak_parts {
    ARRAY(struct peak_part) list;
};

struct summed {
    uint64_t key;
    struct tally blocks;
    const struct tensor_row *largest;
};

struct explanation {
    const struct path_node *nodes;
    struct map sums;
    size_t limit;
    uint64_t least_bytes;
};

static struct summed *sum_of(struct explanation *state, uint32_t node, unsigned use, bool is_own)
{
    return MAP_INSERT(struct summed, &state->sums, hash_numbers(node, use, is_own));
}

static void add_part(struct peak_parts *parts, struct explanation *state, uint32_t node,
                     unsigned use, bool is_own)
{
    uint64_t bytes = sum_of(state, node, use, is_own)->blocks.bytes;

    if (bytes >= state->least_bytes)
        ARRAY_PUSH(parts->list, (struct peak_part){node, use, is_own, is_own, bytes});
}

static int largest_part_first(const void *left, const void *right)
{
    const struct peak_part *a = left, *b = right;
    int order = compare_numbers(b->bytes, a->bytes);

    order = order ? order : compare_numbers(a->node, b->node);
    return order ? order : compare_numbers(a->use, b->use);
}

/* Keeps the parts that would be shown, largest first, and returns their bytes. */
static uint64_t keep_largest(struct peak_parts *parts, size_t limit)
{
    uint64_t bytes = 0;

    if (parts->list.count)
        qsort(parts->list.items, parts->list.count, sizeof(struct peak_part), largest_part_first);
    if (parts->list.count > limit)
        parts->list.count = limit;
    for (size_t i = 0; i < parts->list.count; i++)
        bytes += parts->list.items[i].bytes;
    return bytes;
}

static struct peak_parts with_part_split(const struct peak_parts *parts, size_t index,
                                         struct explanation *state)
{
    const struct peak_part *part = &parts->list.items[index];
    struct peak_parts split = {0};

    for (size_t i = 0; i < parts->list.count; i++) {
        if (i != index)
            ARRAY_PUSH(split.list, parts->list.items[i]);
    }
    add_part(&split, state, part->node, part->use, true);
    for (uint32_t at = state->nodes[part->node].first_child; at != NO_NODE;
         at = state->nodes[at].next_sibling)
        add_part(&split, state, at, part->use, false);
    return split;
}

static void refine(struct peak_parts *parts, struct explanation *state)
{
    uint64_t shown = keep_largest(parts, state->limit), enough = shown / 5 * 4;

    for (size_t i = 0; i < parts->list.count;) {
        if (parts->list.items[i].is_final) {
            i++;
            continue;
        }

        struct peak_parts split = with_part_split(parts, i, state);
        bool has_rest = split.list.count >= parts->list.count;
        uint64_t after = keep_largest(&split, state->limit);
        if (has_rest && after >= enough && after + parts->list.items[i].bytes / 3 >= shown) {
            shown = after;
            free(parts->list.items);
            *parts = split;
            i = 0;
        } else {
            free(split.list.items);
            parts->list.items[i].is_final = true;
        }
    }
}

static bool is_in_part(const struct path_node *nodes, uint32_t node, const struct peak_part *part)
{
    while (!part->is_own && node != part->node && node != NO_NODE)
        node = nodes[node].parent;
    return node == part->node;
}

static const struct site *line_of(const struct tensor_row *row)
{
    return site_is_known(&row->inner) ? &row->inner : &row->site;
}

/* With a `site`, the group has only the part's tensors from that line. */
static struct tensor_group group_of(const struct tensors *tensors, const uint32_t *row_nodes,
                                    const struct path_node *nodes, const struct peak_part *part,
                                    const struct site *site)
{
    struct tensor_group group = {.path = path_of(nodes, part->node)};
    struct map shapes = {0};

    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];

        if (use_of(row) != part->use || !is_in_part(nodes, row_nodes[i], part) ||
            (site && !same_site(site, line_of(row))))
            continue;

        struct summed *shape = MAP_INSERT(struct summed, &shapes, shape_key(row));
        shape->largest = shape->largest ? shape->largest : row;
        tally_add(&shape->blocks, row->blocks);
        tally_add(&group.blocks, row->blocks);
        if (shape->blocks.bytes >= group.main_blocks.bytes) {
            group.main = shape->largest;
            group.main_blocks = shape->blocks;
        }
    }
    map_clear(&shapes);
    return group;
}

/* Tensors of no module have only their line in common, so each large line gets a group. */
static void add_groups_by_line(struct tensor_groups *groups, const struct tensors *tensors,
                               const uint32_t *row_nodes, const struct explanation *state,
                               const struct peak_part *part)
{
    struct map lines = {0};

    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];

        if (use_of(row) != part->use || row_nodes[i] != part->node)
            continue;

        struct summed *line = MAP_INSERT(struct summed, &lines, site_hash(line_of(row)));
        bool was_small = line->blocks.bytes < state->least_bytes;
        tally_add(&line->blocks, row->blocks);
        if (was_small && line->blocks.bytes >= state->least_bytes)
            ARRAY_PUSH(groups->list,
                       group_of(tensors, row_nodes, state->nodes, part, line_of(row)));
    }
    map_clear(&lines);
}

struct tensor_groups peak_explained(const struct tensors *tensors, size_t limit)
{
    struct folding folding = folding_of(tensors);
    const struct path_node *nodes = folding.folded.nodes.items;
    struct explanation state = {.nodes = nodes, .limit = limit};
    uint32_t *row_nodes = must_calloc(tensors->rows.count + 1, sizeof(*row_nodes));
    struct peak_parts parts = {0};
    struct tensor_groups groups = {0};
    uint64_t peak_bytes = 0;

    for (size_t i = 0; i < tensors->rows.count; i++) {
        const struct tensor_row *row = &tensors->rows.items[i];

        row_nodes[i] = folded_node_of(&folding, row);
        peak_bytes += row->blocks.bytes;
        tally_add(&sum_of(&state, row_nodes[i], use_of(row), true)->blocks, row->blocks);
        for (uint32_t at = row_nodes[i]; at != NO_NODE; at = nodes[at].parent)
            tally_add(&sum_of(&state, at, use_of(row), false)->blocks, row->blocks);
    }
    state.least_bytes = peak_bytes / SMALL_DIVISOR + 1;
    for (uint32_t i = 0; i < folding.folded.nodes.count; i++) {
        for (unsigned use = 0; nodes[i].parent == NO_NODE && use < ROLE_COUNT * TENSOR_KINDS; use++)
            add_part(&parts, &state, i, use, false);
    }
    refine(&parts, &state);
    for (size_t i = 0; i < parts.list.count; i++) {
        const struct peak_part *part = &parts.list.items[i];

        if (nodes[part->node].model)
            ARRAY_PUSH(groups.list, group_of(tensors, row_nodes, nodes, part, NULL));
        else
            add_groups_by_line(&groups, tensors, row_nodes, &state, part);
    }
    if (groups.list.count)
        qsort(groups.list.items, groups.list.count, sizeof(struct tensor_group),
              largest_group_first);
    while (groups.list.count > limit)
        free(groups.list.items[--groups.list.count].path);
    free(parts.list.items);
    free(row_nodes);
    map_clear(&state.sums);
    folding_clear(&folding);
    return groups;
}
