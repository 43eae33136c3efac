/* The malloc family at its edges. Everything happens in one step, in which libc allocates nothing,
 * so that small blocks can be counted too. It prints what the allocator answered. */
#include <malloc.h>
#include <memtrace.h>
#include <pthread.h>
#include <stdint.h>

#include "own_ledger.h"

#define SENTINEL 12345

/* Volatile, so that the compiler has no opinion on them. */
static volatile size_t sizes[] = {0, 1, 100, 4096, 300000};
static volatile size_t alignments[] = {0, 1, 3, 8, 24, 64, 4096, 1 << 20};
static volatile size_t too_much = SIZE_MAX / 2 - 4096;

static size_t failures;

static void *note(const char *call, void *block, size_t size)
{
    char line[80];
    int length = snprintf(line, sizeof(line), "%s %zu: %d\n", call, size, block ? 0 : errno);

    REQUIRE(write(STDOUT_FILENO, line, (size_t)length) == length);
    if (block)
        count_block(size);
    else
        failures++;
    errno = SENTINEL;
    return block;
}

static void release(void *block, size_t size)
{
    if (block)
        count_free(size);
    free(block);
}

static void try_alignment(size_t alignment, size_t size)
{
    void *block = NULL;

    release(note("aligned_alloc", aligned_alloc(alignment, size), size), size);
    release(note("memalign", memalign(alignment, size), size), size);
    errno = posix_memalign(&block, alignment, size);
    REQUIRE(errno || (uintptr_t)block % alignment == 0);
    release(note("posix_memalign", block, size), size);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): what is left live is part of the ledger

SCENARIO(aligned)
{
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t size = sizes[i];

        for (size_t j = 0; j < LENGTH(alignments); j++)
            try_alignment(alignments[j], size);
        note("valloc", valloc(size), size);
        note("pvalloc", pvalloc(size), size);
    }
}

SCENARIO(resized)
{
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t size = sizes[i];
        void *block = note("realloc", realloc(NULL, size), size);

        count_free(size);
        block = note("reallocarray", reallocarray(block, 3, size + 1), 3 * (size + 1));
        count_free(3 * (size + 1));
        block = realloc(block, sizes[0]);
        if (block)
            count_block(0);
        note("calloc", calloc(size, 2), 2 * size);
        note("malloc", malloc(size), size);
    }
}

SCENARIO(oversized)
{
    char *volatile block = note("malloc", strdup("intact"), 7);

    REQUIRE(!note("malloc", malloc(too_much), too_much));
    REQUIRE(!note("calloc", calloc(too_much, 1), too_much));
    REQUIRE(!note("calloc", calloc(too_much, 8), SIZE_MAX));
    REQUIRE(!note("realloc", realloc(block, too_much), too_much));
    REQUIRE(!note("reallocarray", reallocarray(block, too_much, 8), SIZE_MAX));
    REQUIRE(!note("aligned_alloc", aligned_alloc(64, too_much), too_much));
    REQUIRE(strcmp(block, "intact") == 0);
}

// NOLINTEND(clang-analyzer-unix.Malloc)

/* Untraced, an older libc has neither. */
void free_sized(void *block, size_t size) __attribute__((weak));
void free_aligned_sized(void *block, size_t alignment, size_t size) __attribute__((weak));

SCENARIO(sized_frees)
{
    void *plain = note("malloc", malloc(100), 100);
    void *wide = note("aligned_alloc", aligned_alloc(64, 128), 128);

    count_free(100);
    count_free(128);
    free_sized ? free_sized(plain, 100) : free(plain);
    free_aligned_sized ? free_aligned_sized(wide, 64, 128) : free(wide);
}

static void *kept(void *block)
{
    REQUIRE(block && errno == SENTINEL);
    return block;
}

/* Makes seven blocks and frees them. */
static void call_every_hook(void)
{
    void *blocks[6] = {0};

    errno = SENTINEL;
    blocks[0] = kept(realloc(kept(malloc(64)), 64));
    blocks[1] = kept(calloc(1, 64));
    blocks[2] = kept(aligned_alloc(64, 64));
    blocks[3] = kept(memalign(64, 64));
    blocks[4] = kept(valloc(64));
    REQUIRE(posix_memalign(&blocks[5], 64, 64) == 0);
    memtrace_range_push("range");
    memtrace_pool_alloc("pool", blocks[0], 1);
    memtrace_pool_free("pool", blocks[0]);
    memtrace_range_pop();
    for (size_t i = 0; i < LENGTH(blocks); i++)
        free(blocks[i]);
    REQUIRE(errno == SENTINEL);
}

static void *call_from_thread(void *unused)
{
    call_every_hook();
    return unused;
}

static void call_first_of_all(int argc, char **argv)
{
    if (argc > 1 && strncmp(argv[1], "keep_errno", strlen("keep_errno")) == 0)
        call_every_hook();
}

__attribute__((used,
               section(".preinit_array"))) static void (*run_first)(int,
                                                                    char **) = call_first_of_all;

/* In a new thread, in a child that ran no fork handler, and then until the spool is full. */
SCENARIO(keep_errno)
{
    pthread_t thread;

    pthread_create(&thread, NULL, call_from_thread, NULL);
    pthread_join(thread, NULL);

    pid_t child = _Fork();
    if (child == 0) {
        call_every_hook();
        _exit(0);
    }
    reap(child, 0);
    pause_for_test();
    for (size_t i = number(argument); i--;)
        call_every_hook();
}

void *mallocx(size_t size, int flags) __attribute__((weak));
void *rallocx(void *block, size_t size, int flags) __attribute__((weak));
size_t xallocx(void *block, size_t size, size_t extra, int flags) __attribute__((weak));
void dallocx(void *block, int flags) __attribute__((weak));
void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

#define MALLOCX_ALIGN_256 8
#define MALLOCX_ZERO 0x40

SCENARIO(jemalloc_calls)
{
    char *block = note("mallocx", mallocx(1000, MALLOCX_ALIGN_256 | MALLOCX_ZERO), 1000);

    REQUIRE((uintptr_t)block % 256 == 0 && block[999] == 0);
    block[0] = 'x';
    count_free(1000);
    block = note("rallocx", rallocx(block, 5000, 0), 5000);
    REQUIRE(block[0] == 'x' && xallocx(block, 1 << 30, 0, 0) < 1 << 30);
    REQUIRE(xallocx(block, 4999, 0, 0) >= 4999);
    count_free(5000);
    count_block(4999);
    release(block, 4999);

    dallocx(note("malloc", malloc(10), 10), 0);
    count_free(10);
    sdallocx(note("mallocx", mallocx(20, 0), 20), 20, 0);
    count_free(20);
    note("mallocx", mallocx(30, 0), 30);
}

/* Shows which allocator serves the program. */
SCENARIO(usable_sizes)
{
    for (size_t i = 1; i < LENGTH(sizes); i++) {
        void *block = note("malloc", malloc(sizes[i]), sizes[i]);

        release(note("usable", malloc(malloc_usable_size(block)), malloc_usable_size(block)),
                malloc_usable_size(block));
        release(block, sizes[i]);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(aligned),    ROW(resized),        ROW(oversized),    ROW(sized_frees),
        ROW(keep_errno), ROW(jemalloc_calls), ROW(usable_sizes),
    };

    (void)argc;
    memtrace_step_begin(NULL);
    play(argv + 1, scenarios, LENGTH(scenarios));
    memtrace_step_end();
    print_ledger();
    printf("failures %zu\n", failures);
    return 0;
}
