/* malloc_loop PAIRS LIVE [THREADS]: each thread makes PAIRS blocks and keeps LIVE of them. Once it
 * has that many, each new one replaces one at random.
 *
 * Sizes run from 8 bytes to 4 KiB, and each doubling is half as common as the one before, as in an
 * interpreter. Nothing repeats, so a tracer cannot compress its way out. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "seconds.h"

#define MOST_THREADS 1024

static uint64_t pairs, live;
static pthread_barrier_t all_threads;

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

static size_t draw_size(uint32_t bits)
{
    size_t least = (size_t)8 << __builtin_ctz(bits | 1 << 8);

    return least + ((bits >> 16) & (least - 1) & ~(size_t)7);
}

/* The barriers keep every thread and its blocks alive together, however few the cores. */
static void *churn(void *seed)
{
    uint64_t state = *(const uint64_t *)seed;
    char **blocks = calloc(live, sizeof(*blocks));

    if (!blocks)
        abort();
    pthread_barrier_wait(&all_threads);
    for (uint64_t pair = 0; pair < pairs; pair++) {
        uint64_t bits = next_random(&state);
        char **slot = &blocks[pair < live ? pair : (bits >> 32) * live >> 32];

        free(*slot);
        *slot = malloc(draw_size((uint32_t)bits));
        if (!*slot)
            abort();
        **slot = 1;
    }
    pthread_barrier_wait(&all_threads);
    for (uint64_t index = 0; index < live; index++)
        free(blocks[index]);
    free(blocks);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[MOST_THREADS];
    static uint64_t seeds[MOST_THREADS];
    uint64_t count = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;

    pairs = argc > 2 ? strtoull(argv[1], NULL, 10) : 0;
    live = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    if (argc > 4 || !pairs || !live || live > UINT32_MAX || !count || count > MOST_THREADS) {
        fputs("usage: malloc_loop PAIRS LIVE [THREADS]\n", stderr);
        return 2;
    }
    for (uint64_t index = 0; index < count; index++)
        seeds[index] = 0x9e3779b97f4a7c15 * (index + 1);
    pthread_barrier_init(&all_threads, NULL, (unsigned)count);

    double start = seconds();
    for (uint64_t index = 1; index < count; index++) {
        if (pthread_create(&threads[index], NULL, churn, &seeds[index]) != 0)
            abort();
    }
    churn(&seeds[0]);
    for (uint64_t index = 1; index < count; index++)
        pthread_join(threads[index], NULL);
    printf("loop_seconds=%.6f\n", seconds() - start);
    return 0;
}
