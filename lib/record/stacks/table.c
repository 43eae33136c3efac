/* The children of each node form a binary trie over their hashes. It only grows, so one
 * compare-and-swap adds a node. Most nodes have one child, which is found in one step, and the
 * nodes lie side by side, so a short process touches few pages. */
#include "record/stacks/table.h"

#include <string.h>

#include "record/stacks/hash.h"
#include "record/wiping.h"

#define EXTENT_NODES (1 << 12)

/* The last ids are reserved for operators, because the report needs those to tell the roles of
 * tensors. */
#define MAX_IDS_FOR_CALLS (SPOOL_MAX_IDS - SPOOL_MAX_IDS / 16)

#define KIND_TEXT FRAME_KINDS

struct trie_node {
    uint64_t number;
    uint32_t name, file, kind;
    /* Each is set once, with release, after the node that it names has been filled in and
     * published. find_link() loads them with acquire. */
    _Atomic uint32_t children, siblings[2];
};

/* A forked child finds these wiped, and fills them again. */
static void *_Atomic extents[SPOOL_MAX_IDS / EXTENT_NODES];

static struct trie_node *node_of(uint32_t id)
{
    struct trie_node *extent =
        atomic_load_explicit(&extents[id / EXTENT_NODES], memory_order_relaxed);

    return extent + id % EXTENT_NODES;
}

static uint32_t take_id(uint32_t kind)
{
    struct stack_roots *roots = &recorder->stacks;
    uint32_t limit =
        kind == FRAME_NATIVE || kind == FRAME_PYTHON ? MAX_IDS_FOR_CALLS : SPOOL_MAX_IDS;
    uint32_t id = atomic_load(&roots->last_id) + 1;

    if (id < limit)
        id = atomic_fetch_add(&roots->last_id, 1) + 1;
    if (id < limit &&
        wiped_on_fork(&extents[id / EXTENT_NODES], EXTENT_NODES * sizeof(struct trie_node)))
        return id;
    if (!atomic_exchange(&roots->is_full, true))
        append_record(SPOOL_NOTICE, (uint64_t[]){false},
                      "There was no room for more call stacks, so allocations from new places have "
                      "no line of code. Record fewer steps with MEMTRACE_MAX_STEPS.");
    return 0;
}

/* Follows the frame's hash down the trie from `link`. Returns the link to the frame's node, or else
 * the empty link where it belongs. */
static inline _Atomic uint32_t *find_link(_Atomic uint32_t *link, const struct frame *frame,
                                          uint32_t *found)
{
    uint64_t hash = hash_mix(frame->number ^ (uint64_t)frame->name << 32, 0x9E3779B97F4A7C15);

    for (; (*found = atomic_load_explicit(link, memory_order_acquire)); hash >>= 1) {
        struct trie_node *node = node_of(*found);

        if (node->number == frame->number && node->name == frame->name &&
            node->file == frame->file && node->kind == frame->kind)
            break;
        link = &node->siblings[hash & 1];
    }
    return link;
}

/* Adds a node whose record is already in the spool. If another thread has added an equal frame
 * first, that thread's id is returned. */
static uint32_t insert(_Atomic uint32_t *root, const struct frame *frame, uint32_t id)
{
    struct trie_node *node = node_of(id);
    uint32_t found;

    node->number = frame->number;
    node->name = frame->name;
    node->file = frame->file;
    node->kind = frame->kind;
    for (;;) {
        _Atomic uint32_t *link = find_link(root, frame, &found);

        if (found)
            return found;
        if (atomic_compare_exchange_strong(link, &found, id))
            return id;
    }
}

uint32_t stack_push(uint32_t parent, struct frame frame)
{
    uint32_t id;

    if (parent == STACK_LOST)
        return STACK_LOST;

    _Atomic uint32_t *root = parent ? &node_of(parent)->children : &recorder->stacks.frames;
    find_link(root, &frame, &id);
    if (likely(id))
        return id;

    id = stack_epoch() ? take_id(frame.kind) : 0;
    uint64_t fields[] = {(uint64_t)id << 32 | parent, frame.kind,
                         (uint64_t)frame.name << 32 | frame.file, frame.number};
    return id && append_record(SPOOL_FRAME, fields, NULL) ? insert(root, &frame, id) : STACK_LOST;
}

/* A text is identified by a 128-bit hash, so that the library need not keep a copy of it. */
static struct frame fingerprint(const char *text, size_t length)
{
    uint64_t a = 0x243F6A8885A308D3 + length, b = 0x13198A2E03707344;

    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;

        if (length - at >= 8)
            memcpy(&word, text + at, 8);
        else
            memcpy(&word, text + at, length - at);
        a = hash_mix(a ^ word, 0x9E3779B97F4A7C15);
        b = hash_mix(b + word, 0xD1B54A32D192ED03) + a;
    }
    return (struct frame){a, (uint32_t)b, (uint32_t)(b >> 32), KIND_TEXT};
}

uint32_t stack_text_id(const char *text, size_t length)
{
    length = strnlen(text, length < SPOOL_MAX_TEXT ? length : SPOOL_MAX_TEXT);

    struct frame key = fingerprint(text, length);
    uint32_t id;

    find_link(&recorder->stacks.texts, &key, &id);
    if (id || !stack_epoch())
        return id;
    id = take_id(KIND_TEXT);
    return id && append_record_with(SPOOL_TEXT, (uint64_t[]){id}, text, length)
               ? insert(&recorder->stacks.texts, &key, id)
               : 0;
}
