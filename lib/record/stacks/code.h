/* What is known about each code address that has been on a stack. Call these while muted. */
#pragma once

#include "base/memory.h"
#include "record/stacks/rules.h"
#include "record/state.h"

/* One cache line. Only its atomic members ever change: new code at the address gets a new entry. */
struct code {
    uintptr_t address;
    struct code *_Atomic callers[2]; /* the first that were met, set once with release */
    const struct module *module;     /* or NULL */
    _Atomic uint32_t generation;     /* the last in which its module was seen to be loaded */
    struct frame_rule rule;
    bool is_memtrace, follows_frame_pointer;
};

/* Open addressing. Entries are stored with release by the thread that learns them. */
struct code_table {
    unsigned shift;
    uint32_t mask, count;
    struct code *_Atomic slots[];
};

/* Changes whenever a library may have been unloaded. Take it once for a walk. */
uint32_t code_generation(void);

/* Call these around dlclose(). They need no muting. */
void code_unloading_begins(void);
void code_unloading_ends(void);

/* `known` is the entry from an earlier generation, or NULL. This may wait for another thread that
 * learns, but for nothing that the program can hold. It keeps errno, and returns NULL if there is
 * no room. */
struct code *learn_code(uintptr_t address, struct code *known, uint32_t generation);

/* Maps libunwind now, and not when a rule first needs it. */
void load_unwinder(void);

struct frame frame_of_code(const struct code *code);

/* The slot that holds the address, or the empty one that would. */
static inline struct code *_Atomic *code_slot(struct code_table *table, uintptr_t address,
                                              struct code **found)
{
    size_t index = address * UINT64_C(0x9E3779B97F4A7C15) >> table->shift;

    while ((*found = atomic_load_explicit(&table->slots[index], memory_order_acquire)) &&
           unlikely((*found)->address != address))
        index = (index + 1) & table->mask;
    return &table->slots[index];
}

static inline bool is_current(const struct code *code, uint32_t generation)
{
    return atomic_load_explicit(&code->generation, memory_order_relaxed) == generation;
}

/* The address must be on this thread's stack. */
static inline struct code *code_at(uintptr_t address, uint32_t generation)
{
    struct code_table *table = atomic_load_explicit(&recorder->stacks.code, memory_order_acquire);
    struct code *code = NULL;

    if (likely(table))
        code_slot(table, address, &code);
    return likely(code && is_current(code, generation)) ? code
                                                        : learn_code(address, code, generation);
}

/* The same, for the caller of `callee`. A walk spends most of its time on cache misses, and a usual
 * caller costs none in the table and mostly lies next to its callee. */
static inline struct code *caller_at(struct code *callee, uintptr_t address, uint32_t generation)
{
    struct code *_Atomic *hint = callee->callers, *code;

    for (; hint < callee->callers + COUNT_OF(callee->callers); hint++) {
        code = atomic_load_explicit(hint, memory_order_acquire);
        if (unlikely(!code)) {
            code = code_at(address, generation);
            atomic_store_explicit(hint, code, memory_order_release);
            return code;
        }
        if (code->address == address && is_current(code, generation))
            return code;
    }
    return code_at(address, generation);
}
