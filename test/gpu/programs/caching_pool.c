/* A small caching allocator over cudaMalloc, which declares its blocks to memtrace. Like PyTorch's,
 * it gives back its empty segments and asks once more before it fails.
 *
 * The scenarios expect a device of 256 MiB. At each failure the pool prints its own account: the
 * request, the bytes in use, the free bytes and the largest gap. */
#include <memtrace.h>
#include <stdbool.h>

#include "check.h"

#define MIB ((size_t)1 << 20)
#define SEGMENT_MIB 32 /* the least */
#define MAX_SEGMENT_MIB 256
#define MAX_SEGMENTS 16
#define POOL "cache"

static struct segment {
    char *start; /* NULL in an unused entry */
    size_t mib;
    bool used[MAX_SEGMENT_MIB];
} segments[MAX_SEGMENTS];

struct tensor {
    struct segment *segment; /* NULL after a failure */
    size_t first, mib;
};

static size_t gap_at(const struct segment *segment, size_t first)
{
    size_t end = first;

    while (end < segment->mib && !segment->used[end])
        end++;
    return end - first;
}

static struct tensor find_gap(size_t mib)
{
    for (struct segment *segment = segments; segment < segments + MAX_SEGMENTS; segment++) {
        for (size_t first = 0; first < segment->mib; first++) {
            if (gap_at(segment, first) >= mib)
                return (struct tensor){segment, first, mib};
        }
    }
    return (struct tensor){0};
}

static bool grow(size_t mib)
{
    struct segment *segment = segments;
    void *start;

    while (segment->start)
        segment++;
    mib = mib > SEGMENT_MIB ? mib : SEGMENT_MIB;
    if (cudaMalloc(&start, mib * MIB) != cudaSuccess)
        return false;
    *segment = (struct segment){.start = start, .mib = mib};
    return true;
}

static void release_empty_segments(void)
{
    for (struct segment *segment = segments; segment < segments + MAX_SEGMENTS; segment++) {
        if (segment->start && gap_at(segment, 0) == segment->mib) {
            CHECK(cudaFree(segment->start) == cudaSuccess);
            *segment = (struct segment){0};
        }
    }
}

static void print_account(size_t request)
{
    size_t used = 0, unused = 0, largest = 0;

    for (const struct segment *segment = segments; segment < segments + MAX_SEGMENTS; segment++) {
        for (size_t i = 0; i < segment->mib; i++) {
            *(segment->used[i] ? &used : &unused) += 1;
            largest = gap_at(segment, i) > largest ? gap_at(segment, i) : largest;
        }
    }
    printf("%zu %zu %zu %zu\n", request * MIB, used * MIB, unused * MIB, largest * MIB);
}

static struct tensor make(size_t mib)
{
    if (!find_gap(mib).segment && !grow(mib)) {
        release_empty_segments();
        grow(mib);
    }

    struct tensor tensor = find_gap(mib);
    if (!tensor.segment) {
        memtrace_pool_alloc(POOL, NULL, mib * MIB);
        print_account(mib);
        return tensor;
    }
    memset(tensor.segment->used + tensor.first, true, mib);
    memtrace_pool_alloc(POOL, tensor.segment->start + tensor.first * MIB, mib * MIB);
    return tensor;
}

static void drop(struct tensor tensor)
{
    CHECK(tensor.segment);
    memtrace_pool_free(POOL, tensor.segment->start + tensor.first * MIB);
    memset(tensor.segment->used + tensor.first, false, tensor.mib);
}

/* A library takes 12 MiB, and the weights fill one segment. */
static void start(void)
{
    void *workspace;

    CHECK(cudaMalloc(&workspace, 12 * MIB) == cudaSuccess);
    make(32);
}

/* Each of five segments keeps one small block in its middle, and a sixth is empty. */
static void fail_by_fragmentation(void)
{
    struct tensor before[5], after[5];

    memtrace_step_begin(NULL);
    for (size_t i = 0; i < 5; i++) {
        before[i] = make(12 + i);
        make(1);
        after[i] = make(19 - i);
    }
    drop(make(32));
    for (size_t i = 0; i < 5; i++) {
        drop(before[i]);
        drop(after[i]);
    }
    memtrace_step_begin(NULL);
    CHECK(!make(60).segment);
}

static void fail_by_leaking(void)
{
    do
        memtrace_step_begin(NULL);
    while (make(1).segment);
}

static void fragments(void)
{
    start();
    fail_by_fragmentation();
}

static void leaks(void)
{
    start();
    fail_by_leaking();
}

static void fails_twice(void)
{
    fragments();
    fail_by_leaking();
}

static void recovers(void)
{
    start();
    memtrace_step_begin(NULL);
    drop(make(150));
    drop(make(160));
}

/* Enough events to wrap a small ring, with an empty segment from before them. */
static void runs_long(void)
{
    start();
    drop(make(100));
    drop(make(101));
    for (int step = 0; step < 3000; step++) {
        memtrace_step_begin(NULL);
        for (int i = 0; i < 50; i++)
            free(malloc((size_t)random() % 100000));
        drop(make(1 + (size_t)random() % 50));
    }
    make(90);
    CHECK(!make(150).segment);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fragments", fragments}, {"leaks", leaks},         {"fails_twice", fails_twice},
        {"recovers", recovers},   {"runs_long", runs_long}, {0},
    };

    return run_scenario(scenarios, argc, argv);
}
