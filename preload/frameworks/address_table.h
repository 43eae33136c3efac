/* A table from addresses to nonzero numbers, in memory that is mapped for it.
 *
 * One thread at a time may change a table. Any thread may call address_table_take() meanwhile,
 * because the memory is never unmapped, but it can miss an entry while the table grows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct address_table {
    struct address_slots *_Atomic slots;
};

/* These return 0 for an address that is absent. The second also removes it. */
uint32_t address_table_get(struct address_table *table, uintptr_t address);
uint32_t address_table_take(struct address_table *table, uintptr_t address);

/* Returns false, and changes nothing, if the address has a number already or the table is full,
 * which it is at about half a million addresses. */
bool address_table_add(struct address_table *table, uintptr_t address, uint32_t number);

void address_table_clear(struct address_table *table);
