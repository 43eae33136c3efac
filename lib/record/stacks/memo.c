#include "record/stacks/memo.h"

#include <errno.h>
#include <string.h>

#include "spool/system.h"

#define SLOT_BITS 12
#define MAX_WORDS (1 << 16)

/* One key has several entries if stacks differ only in native frames that have the same total
 * size. */
#define MAX_PROBES 16
#define MAX_ENTRIES (1 << (SLOT_BITS - 1))
#define VALUE_BITS 48
#define VALUE_MASK ((UINT64_C(1) << VALUE_BITS) - 1)

struct memo {
    uint32_t count, used;
    struct memo_slot {
        uint16_t tag, start; /* of the entry in `words`, or 0 */
    } slots[1 << SLOT_BITS];
    uint64_t words[MAX_WORDS];
};

/* Each check packs a word's distance from the stack pointer (upper bits) and its expected value
 * (lower bits). The checks are in the order of a walk, so each reads only a word that a walk would
 * have read too. */
struct memo_entry {
    uint64_t key;
    struct captured_stack calls;
    uint64_t check_count;
    uint64_t checks[];
};

#define HEAD_WORDS (sizeof(struct memo_entry) / sizeof(uint64_t))

static size_t slot_of(uint64_t key, unsigned probe)
{
    return (key + probe) % (1 << SLOT_BITS);
}

static uint16_t tag_of(uint64_t key)
{
    return (uint16_t)(key >> SLOT_BITS);
}

static inline bool holds(const struct memo_entry *entry, const uintptr_t *stack)
{
    const uint64_t *end = entry->checks + entry->check_count;

#pragma GCC unroll 4
    for (const uint64_t *check = entry->checks; check < end; check++) {
        if (unlikely((stack[*check >> VALUE_BITS] & ADDRESS_MASK) != (*check & VALUE_MASK)))
            return false;
    }
    return true;
}

bool memo_recall(const struct memo *memo, uint64_t key, const struct registers *start,
                 struct captured_stack *calls)
{
    for (unsigned probe = 0; memo && probe < MAX_PROBES; probe++) {
        struct memo_slot slot = memo->slots[slot_of(key, probe)];
        const struct memo_entry *entry = (const void *)&memo->words[slot.start];

        if (!slot.start)
            break;
        if (slot.tag == tag_of(key) && entry->key == key &&
            holds(entry, (const uintptr_t *)start->stack_pointer)) {
            *calls = entry->calls;
            return true;
        }
    }
    return false;
}

void memo_clear(struct memo *memo)
{
    if (!memo)
        return;
    memset(memo->slots, 0, sizeof(memo->slots));
    memo->count = memo->used = 0;
}

/* Returns false for a word that lies too far away, such as on another stack. */
static bool add_check(struct memo_entry *entry, uintptr_t stack_pointer, const uintptr_t *word,
                      uintptr_t value)
{
    uint64_t distance = ((uintptr_t)word - stack_pointer) / sizeof(*word);

    value &= ADDRESS_MASK;
    entry->checks[entry->check_count++] = distance << VALUE_BITS | value;
    return distance >> (64 - VALUE_BITS) == 0 && value <= VALUE_MASK;
}

static bool list_checks(struct memo_entry *entry, const struct native_stack *native)
{
    const struct native_frame *frame = &native->frames[native->depth - 1];
    uintptr_t base = frame->stack_pointer;

    while (frame-- != native->frames) {
        if (!is_verifiable(frame) ||
            !add_check(entry, base, frame->saved_return_address, frame->return_address))
            return false;
        if (frame->needs_frame_pointer && frame->saved_frame_pointer &&
            !add_check(entry, base, frame->saved_frame_pointer, frame->frame_pointer))
            return false;
    }
    return true;
}

static struct memo_slot *free_slot(struct memo *memo, uint64_t key)
{
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        if (!memo->slots[slot_of(key, probe)].start)
            return &memo->slots[slot_of(key, probe)];
    }
    return NULL;
}

static struct memo *memo_at(struct memo **place)
{
    static atomic_bool has_failed; /* retrying would cost a system call for each block */
    int saved = errno;

    if (!*place && !has_failed && !(*place = sys_map_memory(sizeof(**place))))
        has_failed = true;
    errno = saved;
    return *place;
}

void memo_keep(struct memo **place, uint64_t key, const struct native_stack *native,
               const struct captured_stack *calls)
{
    struct memo *memo = native->is_reusable ? memo_at(place) : NULL;

    if (!memo)
        return;
    if (memo->count == MAX_ENTRIES || memo->used + HEAD_WORDS + 2 * native->depth >= MAX_WORDS)
        memo_clear(memo);

    struct memo_slot *slot = free_slot(memo, key);
    uint16_t start = (uint16_t)(memo->used + 1);
    struct memo_entry *entry = (void *)&memo->words[start];

    *entry = (struct memo_entry){key, *calls, 0};
    if (slot && list_checks(entry, native)) {
        *slot = (struct memo_slot){tag_of(key), start};
        memo->used += HEAD_WORDS + entry->check_count;
        memo->count++;
    }
}
