#include "address_table.h"

#include "record/stacks/hash.h"
#include "record/wiping.h"

#define FIRST_BITS 10
#define LAST_BITS 20

/* Entries publish no other memory, so their accesses are relaxed. One whose number is 0 has been
 * taken, and keeps its place until the table grows or is cleared. */
struct address_slots {
    unsigned bits;
    size_t used;
    struct address_entry {
        _Atomic uintptr_t address;
        _Atomic uint32_t number;
    } entries[];
};

#define LOAD(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define STORE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

/* Returns the address's entry, or the empty one where it belongs. */
static struct address_entry *entry_of(struct address_slots *slots, uintptr_t address)
{
    size_t index = hash_slot(address, slots->bits);

    for (uintptr_t found; (found = LOAD(slots->entries[index].address)) && found != address;)
        index = (index + 1) & (((size_t)1 << slots->bits) - 1);
    return &slots->entries[index];
}

uint32_t address_table_get(struct address_table *table, uintptr_t address)
{
    struct address_slots *slots = table->slots;

    return slots ? LOAD(entry_of(slots, address)->number) : 0;
}

uint32_t address_table_take(struct address_table *table, uintptr_t address)
{
    struct address_slots *slots = table->slots;
    struct address_entry *entry = slots ? entry_of(slots, address) : NULL;
    uint32_t number = entry && LOAD(entry->address) == address ? LOAD(entry->number) : 0;

    if (number)
        STORE(entry->number, 0);
    return number;
}

static void put(struct address_slots *slots, uintptr_t address, uint32_t number)
{
    struct address_entry *entry = entry_of(slots, address);

    slots->used += !LOAD(entry->address);
    STORE(entry->address, address);
    STORE(entry->number, number);
}

static bool grow(struct address_table *table)
{
    struct address_slots *old = table->slots;
    unsigned bits = old ? old->bits + 1 : FIRST_BITS;
    void *_Atomic memory = NULL;

    if (bits > LAST_BITS || !kept_on_fork(&memory, sizeof(*old) + (sizeof(*old->entries) << bits)))
        return false;

    struct address_slots *slots = memory;
    slots->bits = bits;
    for (size_t i = 0; old && i < (size_t)1 << old->bits; i++) {
        if (LOAD(old->entries[i].number))
            put(slots, LOAD(old->entries[i].address), LOAD(old->entries[i].number));
    }
    table->slots = slots;
    return true;
}

bool address_table_add(struct address_table *table, uintptr_t address, uint32_t number)
{
    struct address_slots *slots = table->slots;
    bool has_room = slots && slots->used < (size_t)1 << (slots->bits - 1);

    if (address_table_get(table, address) || (!has_room && !grow(table)))
        return false;
    put(table->slots, address, number);
    return true;
}

void address_table_clear(struct address_table *table)
{
    struct address_slots *slots = table->slots;

    if (!slots)
        return;
    for (size_t i = 0; i < (size_t)1 << slots->bits; i++) {
        STORE(slots->entries[i].number, 0);
        STORE(slots->entries[i].address, 0);
    }
    slots->used = 0;
}
