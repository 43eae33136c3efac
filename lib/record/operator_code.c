#include "record/operator_code.h"

#include <stdlib.h>
#include <string.h>

#include "record/stacks/hash.h"
#include "record/stacks/table.h"
#include "record/stacks/walk.h"
#include "record/wiping.h"

#define RECENT_BITS 12
#define MAX_NAME_BYTES 128

/* An answer packs a frame's index and the id of a name into one number below this limit. */
#define ANSWERS ((uint64_t)MAX_NATIVE_FRAMES * SPOOL_MAX_IDS)

static struct operator_code *functions;
static const char *name_prefix;
static _Atomic size_t function_count; /* stored last, with release; readers use acquire */
static _Atomic uint32_t version;
static atomic_bool is_reached;

static int compare_starts(const void *left, const void *right)
{
    const struct operator_code *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

void adopt_operator_code(struct operator_code *list, size_t count, const char *prefix)
{
    qsort(list, count, sizeof(*list), compare_starts);

    /* A linker can fold identical functions into one, which then identifies no operator. */
    for (size_t index = 1; index < count; index++) {
        if (list[index].start == list[index - 1].start)
            list[index].size = list[index - 1].size = 0;
    }
    functions = list;
    name_prefix = prefix;
    atomic_store_explicit(&function_count, count, memory_order_release);
    version++;
}

void name_operator_code(struct operator_code *function, size_t name_length)
{
    if (!atomic_exchange(&function->name_length, (uint32_t)name_length))
        version++;
}

uint32_t operator_code_version(void)
{
    return atomic_load_explicit(&version, memory_order_acquire);
}

static int compare_with_address(const void *address, const void *element)
{
    const struct operator_code *function = element;

    if ((uintptr_t)address < function->start)
        return -1;
    return (uintptr_t)address - function->start >= function->size;
}

struct operator_code *operator_code_at(uintptr_t address)
{
    size_t count = atomic_load_explicit(&function_count, memory_order_acquire);

    /* Most frames lie in other libraries. */
    if (!count || address < functions[0].start ||
        address >= functions[count - 1].start + functions[count - 1].size)
        return NULL;
    return bsearch((void *)address, functions, count, sizeof(*functions), compare_with_address);
}

bool stacks_reach_operator_code(void)
{
    return atomic_load_explicit(&is_reached, memory_order_relaxed);
}

static uint32_t name_of(const struct operator_code *function)
{
    size_t prefix = strlen(name_prefix), length = function->name_length;
    char name[MAX_NAME_BYTES];

    if (!length || prefix + length > sizeof(name))
        return 0;
    memcpy(mempcpy(name, name_prefix, prefix), function->text, length);
    return stack_text_id(name, prefix + length);
}

static uint64_t search(const struct native_stack *stack)
{
    for (size_t index = 0; index < stack->depth; index++) {
        const struct operator_code *function = operator_code_at(stack->frames[index].code->address);

        if (function) {
            if (!stacks_reach_operator_code())
                is_reached = true;
            return index * SPOOL_MAX_IDS + name_of(function);
        }
    }
    return 0;
}

/* Answers are cached by the stack's hash. The hash's lower bits choose an entry, which holds its
 * upper bits and the answer. */
struct running_operator operator_in(const struct native_stack *stack)
{
    static void *_Atomic recent;
    uint32_t known_version = operator_code_version();

    if (!known_version || !stack->depth)
        return (struct running_operator){0};

    _Atomic uint64_t *table = wiped_on_fork(&recent, sizeof(*table) << RECENT_BITS);
    if (unlikely(!table))
        return (struct running_operator){0};

    uint64_t hash = hash_next(stack->frames[stack->depth - 1].hash, known_version);
    uint64_t tag = hash & -ANSWERS;
    _Atomic uint64_t *entry = &table[hash % (1 << RECENT_BITS)];
    uint64_t answer = atomic_load_explicit(entry, memory_order_acquire) ^ tag;

    if (unlikely(answer >= ANSWERS)) {
        answer = search(stack);
        atomic_store_explicit(entry, tag | answer, memory_order_release);
    }
    return (struct running_operator){answer % SPOOL_MAX_IDS,
                                     stack->frames[answer / SPOOL_MAX_IDS].stack_pointer};
}
