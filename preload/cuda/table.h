/* An ordered map from numbers to values of one type, in memory of its own that no malloc sees. A
 * zeroed table is empty. A value stays where it is until it is removed. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table {
    struct table_node *root, *spare;
    struct table_slab *slabs;
};

/* The value of this key, zeroed if it is new. Without memory, it records a loss and gives NULL. */
#define TABLE_PUT(table, key, type) ((type *)table_put(table, key, sizeof(type)))
void *table_put(struct table *table, uint64_t key, size_t value_size);

/* Each gives NULL if there is no such value. */
void *table_get(const struct table *table, uint64_t key);
void *table_at_least(const struct table *table, uint64_t key);
void *table_at_most(const struct table *table, uint64_t key);

uint64_t table_key(const void *value);

/* The value can still be read until the next put. */
void table_remove(struct table *table, uint64_t key);
void table_clear(struct table *table);

/* In order of key. The body may remove the value that it is given. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declaration */
#define TABLE_FOR_EACH(type, value, table)                                                         \
    for (type *value = table_at_least(table, 0); value;                                            \
         value = table_at_least(table, table_key(value) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */
