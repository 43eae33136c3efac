/* malloc_loop PAIRS LIVE: keeps LIVE blocks, and replaces one at random PAIRS times.
 *
 * Sizes run from 8 bytes to 4 KiB, and each doubling is half as common as the one before, as in an
 * interpreter. Nothing repeats, so a tracer cannot compress its way out. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    uint64_t pairs = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    uint64_t live = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    uint64_t state = 0x9e3779b97f4a7c15;

    if (!pairs || !live || live > UINT32_MAX) {
        fputs("usage: malloc_loop PAIRS LIVE\n", stderr);
        return 2;
    }
    char **blocks = calloc(live, sizeof(*blocks));
    if (!blocks)
        abort();

    double start = seconds();
    for (uint64_t pair = 0; pair < pairs; pair++) {
        uint64_t bits = next_random(&state);
        char **slot = &blocks[(bits >> 32) * live >> 32];

        free(*slot);
        *slot = malloc(draw_size((uint32_t)bits));
        if (!*slot)
            abort();
        **slot = 1;
    }
    printf("loop_seconds=%.6f\n", seconds() - start);

    for (uint64_t index = 0; index < live; index++)
        free(blocks[index]);
    free(blocks);
    return 0;
}
