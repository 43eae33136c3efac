/* phases X [OPTION]... PHASE...
 *
 * Holds 1 MiB throughout, and goes through the phases in each of three steps. The phase "A,B,C,D"
 * holds blocks of A, B x, C x^2 and D x^3 bytes at once; later factors may be left out. It prints
 * the most that it held. Options:
 *
 *   pieces  the second block comes as x blocks of B bytes
 *   epoch   there are 64 / x + 1 steps
 *   bare    the steps are not marked, and there are five more
 *   pool    the blocks are only declared, as pool:model
 *   touch   it writes to the blocks, and holds them long enough to be sampled
 *   half    the same, but only to the first half of each
 *   layers  the second block comes as 40 blocks, each from a call of its own */
#include <memtrace.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BLOCKS 65536
#define TEN_TIMES(call) call, call, call, call, call, call, call, call, call, call

static bool in_pieces, by_epoch, is_bare, in_pool, in_layers;
static size_t touched_part; /* one in so many, or 0 */
static struct {
    void *address;
    size_t size;
} blocks[MOST_BLOCKS];
static size_t count, live, peak;

static __attribute__((noinline)) void hold(size_t size)
{
    if (!size)
        return;
    if (count == MOST_BLOCKS)
        exit(2);

    void *address = in_pool ? &blocks[count] : malloc(size);
    if (!address)
        exit(1);
    if (in_pool)
        memtrace_pool_alloc("model", address, size);
    else if (touched_part)
        memset(address, 1, size / touched_part);
    blocks[count].address = address;
    blocks[count++].size = size;
    live += size;
    peak = live > peak ? live : peak;
}

static void release_down_to(size_t kept)
{
    while (count > kept) {
        live -= blocks[--count].size;
        if (in_pool)
            memtrace_pool_free("model", blocks[count].address);
        else
            free(blocks[count].address);
    }
}

static void hold_layers(size_t size)
{
    TEN_TIMES((hold(size), hold(size), hold(size), hold(size)));
}

static void go_through(char *phase, size_t x)
{
    size_t factors[4] = {0};

    for (size_t i = 0; i < 4 && *phase; i++) {
        factors[i] = strtoull(phase, &phase, 10);
        phase += *phase == ',';
    }
    hold(factors[0]);
    if (in_layers)
        hold_layers(factors[1] * x / 40);
    for (size_t i = 0; !in_layers && i < (in_pieces ? x : 1); i++)
        hold(factors[1] * (in_pieces ? 1 : x));
    hold(factors[2] * x * x);
    hold(factors[3] * x * x * x);
    if (touched_part)
        usleep(150000);
    release_down_to(1);
}

int main(int argc, char **argv)
{
    size_t x = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    int first = 2;

    if (!x)
        return 2;
    for (; first<argc && * argv[first]> '9'; first++) {
        in_pieces |= strcmp(argv[first], "pieces") == 0;
        by_epoch |= strcmp(argv[first], "epoch") == 0;
        is_bare |= strcmp(argv[first], "bare") == 0;
        in_pool |= strcmp(argv[first], "pool") == 0;
        in_layers |= strcmp(argv[first], "layers") == 0;
        if (strcmp(argv[first], "touch") == 0 || strcmp(argv[first], "half") == 0)
            touched_part = *argv[first] == 'h' ? 2 : 1;
    }
    hold(1 << 20);

    size_t steps = (by_epoch ? 64 / x + 1 : 3) + (is_bare ? 5 : 0);
    for (size_t step = 0; step < steps; step++) {
        if (!is_bare)
            memtrace_step_begin(NULL);
        for (int i = first; i < argc; i++)
            go_through(argv[i], x);
        if (!is_bare)
            memtrace_step_end();
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("%zu\n", peak);
    return 0;
}
