/* What is known about each code address that has been on a stack. Call these while muted. */
#pragma once

#include "base/memory.h"
#include "record/stacks/rules.h"
#include "record/state.h"

/* This fills one cache line. Only its atomic members ever change. If different code is loaded at
 * the address, it gets a new entry. */
struct code {
    uintptr_t address;
    struct code *_Atomic callers[2]; /* the first callers that were seen; set once, with release */
    const struct loaded_module *module; /* or NULL */
    _Atomic uint32_t generation;        /* the last in which its module was seen to be loaded */
    struct frame_rule rule;
    bool is_memtrace, follows_frame_pointer;
};

/* A hash table with open addressing. The thread that adds an entry stores it with release, and
 * readers load it with acquire. */
struct code_table {
    unsigned shift;
    uint32_t mask, count;
    struct code *_Atomic slots[];
};

/* A number that changes whenever a library may have been unloaded. Read it once for each walk. */
uint32_t code_generation(void);

/* Call these around dlclose(). They need no muting. */
void code_unloading_begins(void);
void code_unloading_ends(void);

/* The slow path of code_at(). `known` is the address's entry from an earlier generation, or NULL.
 * This may wait for another thread that is in this function, but never for a lock that the program
 * can hold. It keeps errno, and returns NULL if there is no room. */
struct code *learn_code(uintptr_t address, struct code *known, uint32_t generation);

/* Maps libunwind now, and not when a rule first needs it. */
void load_unwinder(void);

struct frame frame_of_code(const struct code *code);

/* Returns the slot that holds the address, or else the empty slot where it belongs. */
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

/* The address must come from this thread's stack, so that its code cannot be unloaded meanwhile. */
static inline struct code *code_at(uintptr_t address, uint32_t generation)
{
    struct code_table *table = atomic_load_explicit(&recorder->stacks.code, memory_order_acquire);
    struct code *code = NULL;

    if (likely(table))
        code_slot(table, address, &code);
    return likely(code && is_current(code, generation)) ? code
                                                        : learn_code(address, code, generation);
}

/* Like code_at(), for the caller of `callee`. A walk spends most of its time on cache misses. A
 * remembered caller needs no lookup in the table, and its entry usually lies next to the
 * callee's. */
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
