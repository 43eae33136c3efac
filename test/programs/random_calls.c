/* Makes seeded random calls to the whole malloc family and the C API, and writes down what each
 * did. test/e2e/oracle.py reads that ledger. It uses no stdio, so libc makes no blocks of its own.
 *
 * Usage: random_calls LEDGER SEED STEPS CALLS
 *
 * CALLS is about the number in each step. With no steps, it is a quarter of all calls. */
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <memtrace.h>

#define SPACES 3 /* the host and two pools */
#define SLOTS 256

enum what {
    MADE = 1,
    FREED,
    REPLACED,
    FAILED,
    BEGAN,
    ENDED
};

struct entry {
    uint64_t what;
    uint64_t space; /* with BEGAN, an index into kinds */
    uint64_t slot, size;
};

static const char *const pools[SPACES] = {NULL, "arena", "late"};
static const char *const kinds[] = {NULL, "train", "eval", "warm up"};
/* Volatile, or the compiler would warn of the very requests that are meant to fail. */
static volatile size_t too_much = SIZE_MAX / 2 + 1, odd_alignment = 24;

static void *blocks[SPACES][SLOTS];
static char pool_memory[SLOTS]; /* the two pools share addresses, but not blocks */
static uint64_t random_state;
static int ledger;

static uint64_t below(uint64_t limit)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (random_state >> 24) % limit;
}

static void note(enum what what, size_t space, size_t slot, size_t size)
{
    struct entry entry = {what, space, slot, size};

    if (write(ledger, &entry, sizeof(entry)) != sizeof(entry))
        abort();
}

static size_t random_size(void)
{
    uint64_t kind = below(20);

    if (kind == 0)
        return 0;
    return kind < 10 ? (size_t)1 << below(14) : below((uint64_t)1 << (1 + below(18)));
}

/* NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): a size of 0 is meant */

/* Sets *size to the bytes that it asked for. */
static void *allocate(size_t *size)
{
    size_t alignment = (size_t)8 << below(8), count = 1 + below(4), each = *size / count;
    void *block = NULL;

    switch (below(9)) {
    case 0:
        *size = count * each;
        return calloc(count, each);
    case 1:
        return realloc(NULL, *size);
    case 2:
        *size = count * each;
        return reallocarray(NULL, count, each);
    case 3:
        return posix_memalign(&block, alignment, *size) == 0 ? block : NULL;
    case 4:
        *size -= *size % alignment;
        return aligned_alloc(alignment, *size);
    case 5:
        return memalign(alignment, *size);
    case 6:
        return valloc(*size);
    case 7:
        return pvalloc(*size);
    default:
        return malloc(*size);
    }
}

static void make(size_t space, size_t slot, size_t size)
{
    if (space) {
        blocks[space][slot] = size < too_much ? &pool_memory[slot] : NULL;
        memtrace_pool_alloc(pools[space], blocks[space][slot], size);
    } else {
        blocks[space][slot] = allocate(&size);
    }
    note(blocks[space][slot] ? MADE : FAILED, space, slot, size);
}

static void resize(size_t slot, size_t size)
{
    size_t count = 1 + below(3), each = size / count;
    void *old = blocks[0][slot];
    void *block = count == 1 ? realloc(old, each) : reallocarray(old, count, each);

    if (block || !each)
        blocks[0][slot] = block;
    note(block ? REPLACED : each ? FAILED : FREED, 0, slot, count * each);
}

/* NOLINTEND(clang-analyzer-optin.portability.UnixAPI) */

static void release(size_t space, size_t slot)
{
    if (space)
        memtrace_pool_free(pools[space], blocks[space][slot]);
    else
        free(blocks[space][slot]);
    blocks[space][slot] = NULL;
    note(FREED, space, slot, 0);
}

/* Calls that change nothing. A request that overflows is listed as the largest size there is. */
static void misuse(void)
{
    void *block = NULL;

    switch (below(5)) {
    case 0:
        block = calloc(too_much, 4);
        note(FAILED, 0, 0, SIZE_MAX);
        break;
    case 1:
        block = reallocarray(NULL, too_much, 2);
        note(FAILED, 0, 0, SIZE_MAX);
        break;
    case 2:
        if (posix_memalign(&block, odd_alignment, 100) != 0)
            note(FAILED, 0, 0, 100);
        break;
    case 3:
        memtrace_pool_free(pools[1], &ledger);
        break;
    default:
        free(NULL);
    }
    if (block)
        abort();
}

static void call_once(size_t spaces)
{
    size_t space = below(2) ? 0 : below(spaces);
    /* Low slots come up often and high ones seldom, which gives lifetimes of every length. */
    size_t slot = below((uint64_t)2 << below(8));
    size_t size = below(60) ? random_size() : too_much + 4096 * (1 + below(1000));

    if (below(100) == 0)
        misuse();
    else if (!blocks[space][slot])
        make(space, slot, size);
    else if (space == 0 && below(3) == 0)
        resize(slot, size);
    else
        release(space, slot);
}

static void call_often(uint64_t calls, size_t spaces)
{
    while (calls--)
        call_once(spaces);
}

static void run_step(uint64_t calls, size_t spaces)
{
    size_t kind = below(sizeof(kinds) / sizeof(kinds[0]));

    memtrace_step_begin(kinds[kind]);
    note(BEGAN, kind, 0, 0);
    call_often(below(8) ? below(2 * calls) : 0, spaces);
    /* A second end has no step to end. */
    for (uint64_t ends = below(3); ends; ends--) {
        memtrace_step_end();
        note(ENDED, 0, 0, 0);
        call_often(below(calls / 2 + 1), spaces);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5 || (ledger = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600)) < 0)
        return 2;
    random_state = strtoull(argv[2], NULL, 10) * UINT64_C(0x9E3779B97F4A7C15);
    uint64_t steps = strtoull(argv[3], NULL, 10), calls = strtoull(argv[4], NULL, 10);

    call_often(calls, steps ? SPACES - 1 : SPACES);
    if (!steps)
        call_often(3 * calls, SPACES);
    for (uint64_t step = 0; step < steps; step++)
        run_step(calls, step < steps / 2 ? SPACES - 1 : SPACES);
    return 0;
}
