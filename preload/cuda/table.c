/* A treap. A node's priority is a hash of its key, so the depth is logarithmic for any keys. */
#include "table.h"

#include <string.h>

#include "shared_state.h"
#include "spool/system.h"

#define SLAB_SIZE (64 * 1024)

/* The value follows. */
struct table_node {
    struct table_node *lower, *higher;
    uint64_t key;
};

/* The nodes follow. */
struct table_slab {
    struct table_slab *next;
    size_t used;
};

static uint64_t priority(uint64_t key)
{
    key = (key ^ key >> 31) * UINT64_C(0x9E3779B97F4A7C15);
    return (key ^ key >> 29) * UINT64_C(0x9E3779B97F4A7C15);
}

static struct table_node *new_node(struct table *table, size_t value_size)
{
    size_t size = (sizeof(struct table_node) + value_size + 7) / 8 * 8;
    struct table_node *node = table->spare;

    if (node) {
        table->spare = node->lower;
        return memset(node, 0, size);
    }
    if (!table->slabs || table->slabs->used + size > SLAB_SIZE) {
        struct table_slab *slab = memory_for_tables(SLAB_SIZE);
        if (!slab)
            return NULL;
        *slab = (struct table_slab){.next = table->slabs, .used = sizeof(*slab)};
        table->slabs = slab;
    }
    node = (struct table_node *)((char *)table->slabs + table->slabs->used);
    table->slabs->used += size;
    return node;
}

static struct table_node **link_towards(struct table_node *node, uint64_t key)
{
    return key < node->key ? &node->lower : &node->higher;
}

void *table_put(struct table *table, uint64_t key, size_t value_size)
{
    void *known = table_get(table, key);
    if (known)
        return known;

    struct table_node *node = new_node(table, value_size), **link = &table->root;
    if (!node)
        return NULL;
    node->key = key;
    while (*link && priority((*link)->key) > priority(key))
        link = link_towards(*link, key);

    /* The subtree that was at this link is split between the new node's two sides. */
    struct table_node *rest = *link, **lower = &node->lower, **higher = &node->higher;
    for (*link = node; rest; rest = *link_towards(rest, key)) {
        if (rest->key < key) {
            *lower = rest;
            lower = &rest->higher;
        } else {
            *higher = rest;
            higher = &rest->lower;
        }
    }
    *lower = *higher = NULL;
    return node + 1;
}

void *table_at_least(const struct table *table, uint64_t key)
{
    struct table_node *best = NULL;

    for (struct table_node *node = table->root; node;) {
        if (node->key >= key)
            best = node;
        node = node->key >= key ? node->lower : node->higher;
    }
    return best ? best + 1 : NULL;
}

void *table_at_most(const struct table *table, uint64_t key)
{
    struct table_node *best = NULL;

    for (struct table_node *node = table->root; node; node = *link_towards(node, key)) {
        if (node->key <= key)
            best = node;
    }
    return best ? best + 1 : NULL;
}

void *table_get(const struct table *table, uint64_t key)
{
    void *value = table_at_most(table, key);
    return value && table_key(value) == key ? value : NULL;
}

uint64_t table_key(const void *value)
{
    return ((const struct table_node *)value - 1)->key;
}

void table_remove(struct table *table, uint64_t key)
{
    struct table_node **link = &table->root;

    while (*link && (*link)->key != key)
        link = link_towards(*link, key);
    if (!*link)
        return;

    struct table_node *node = *link, *lower = node->lower, *higher = node->higher;
    while (lower && higher) {
        if (priority(lower->key) > priority(higher->key)) {
            *link = lower;
            link = &lower->higher;
            lower = *link;
        } else {
            *link = higher;
            link = &higher->lower;
            higher = *link;
        }
    }
    *link = lower ? lower : higher;
    node->lower = table->spare;
    table->spare = node;
}

void table_clear(struct table *table)
{
    for (struct table_slab *slab = table->slabs, *next; slab; slab = next) {
        next = slab->next;
        sys_unmap(slab, SLAB_SIZE);
    }
    *table = (struct table){0};
}
