#include "analysis/sites/site_table.h"

#include <stdlib.h>

struct site_entry {
    uint64_t hash;
    uint32_t index_plus_1;
};

uint32_t site_index(struct site_table *table, const struct site *site)
{
    for (uint64_t hash = site_hash(site);; hash += 2) {
        struct site_entry *entry = MAP_INSERT(struct site_entry, &table->by_hash, hash);

        if (!entry->index_plus_1) {
            ARRAY_PUSH(table->sites, *site);
            entry->index_plus_1 = (uint32_t)table->sites.count;
        }
        if (same_site(&table->sites.items[entry->index_plus_1 - 1], site))
            return entry->index_plus_1 - 1;
    }
}

const struct site *site_at(const struct site_table *table, uint32_t index)
{
    return &table->sites.items[index];
}

void site_table_clear(struct site_table *table)
{
    free(table->sites.items);
    map_clear(&table->by_hash);
}
