/* Numbers distinct sites from 0, in order of first use. All zeros is an empty table. */
#pragma once

#include "base/names.h"
#include "model/site.h"

struct site_table {
    ARRAY(struct site) sites;
    struct map by_hash;
};

uint32_t site_index(struct site_table *table, const struct site *site);
const struct site *site_at(const struct site_table *table, uint32_t index);
void site_table_clear(struct site_table *table);
