#include "torch_nodes.h"

#include <string.h>

#include "base/memory.h"
#include "record/stacks/hash.h"
#include "record/state.h"
#include "record/wiping.h"

/* A ring holds a thread's latest nodes. If there are more threads than rings, they share. */
#define RINGS 8
#define RING_BITS 17
#define MAX_TRIALS 64

/* The first fields of a Node, which follow those of its base class. */
struct node_fields {
    uint64_t sequence_number, topological_number;
    bool has_parent;
    uint64_t thread;
};

/* The base is std::enable_shared_from_this or, in later releases, c10::intrusive_ptr_target. */
static const uint8_t possible_offsets[] = {24, 16};

/* It is 0 until the fields at one of those have matched a node that was seen being made. */
static _Atomic uint8_t offset;

/* An entry is a node's tag << 32 | its module. */
static void *_Atomic rings[RINGS];

static uint64_t tag_of(uint64_t thread, uint64_t sequence_number)
{
    return hash_next(hash_next(0, thread), sequence_number) >> 32 | 1;
}

static size_t place_of(uint64_t thread, uint64_t sequence_number)
{
    return (hash_slot(thread / RINGS, RING_BITS) + sequence_number) % (1 << RING_BITS);
}

void torch_node_made(uint64_t thread, uint64_t sequence_number, uint32_t module)
{
    _Atomic uint64_t *ring = rings[thread % RINGS];

    if (unlikely(!ring)) {
        ring = kept_on_fork(&rings[thread % RINGS], sizeof(*ring) << RING_BITS);

        /* Otherwise the process would grow a little in each step, which looks like a leak. */
        for (size_t place = 0; ring && place < 1 << RING_BITS; place += 4096 / sizeof(*ring))
            atomic_fetch_or(&ring[place], 0);
    }
    if (ring)
        atomic_store_explicit(&ring[place_of(thread, sequence_number)],
                              tag_of(thread, sequence_number) << 32 | module, memory_order_relaxed);
}

/* Returns the node's entry, or 0. PyTorch's queues order this load after the store. */
static uint64_t entry_of(struct node_fields node)
{
    _Atomic uint64_t *ring = rings[node.thread % RINGS];
    uint64_t entry = ring ? atomic_load_explicit(&ring[place_of(node.thread, node.sequence_number)],
                                                 memory_order_relaxed)
                          : 0;

    return entry >> 32 == tag_of(node.thread, node.sequence_number) ? entry : 0;
}

static struct node_fields fields_at(const char *node, size_t at)
{
    struct node_fields fields;

    memcpy(&fields, node + at, sizeof(fields));
    return fields;
}

static uint32_t find_layout(const void *node)
{
    static _Atomic unsigned trials;

    for (size_t index = 0; index < COUNT_OF(possible_offsets); index++) {
        struct node_fields fields = fields_at(node, possible_offsets[index]);
        uint64_t entry = entry_of(fields);

        if (entry) {
            offset = possible_offsets[index];
            return (uint32_t)entry;
        }
        if (fields.sequence_number == UINT64_MAX) /* AccumulateGrad, which takes no number */
            return 0;
    }
    if (trials < MAX_TRIALS && ++trials == MAX_TRIALS)
        append_record(
            SPOOL_NOTICE, (uint64_t[]){false},
            "memtrace cannot read autograd's graph in this version of PyTorch, so the "
            "tensors of the backward pass have no module. Their bytes are still counted.");
    return 0;
}

uint32_t torch_node_module(const void *node)
{
    size_t at = offset;

    return likely(at) ? (uint32_t)entry_of(fields_at(node, at)) : find_layout(node);
}
