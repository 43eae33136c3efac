/* Training loops with no markers, and programs that only look like one.
 * Usage: loops STEPS [WORD...], where the words pick the shape of the loop. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LAYERS 6
#define MOST_TIME_STEPS 40
#define WIDTH 16384
#define LEAK 24000
#define EPOCH 10
#define SLOTS 64
#define MOST_SCRATCH_BLOCKS 500

static char **words;
static void *volatile sink;

static bool asked(const char *word)
{
    for (char **at = words; *at; at++) {
        if (strcmp(*at, word) == 0)
            return true;
    }
    return false;
}

static size_t random_below(size_t limit)
{
    static uint64_t state = 88172645463325252ULL;

    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state % limit;
}

__attribute__((noinline)) static void *make(size_t size)
{
    sink = malloc(size);
    return sink;
}

static size_t layer_size(size_t layer, size_t batch)
{
    return batch * WIDTH * (asked("same") || asked("recurrent") ? 1 : layer + 1);
}

__attribute__((noinline)) static void forward(void **kept, size_t layers, size_t batch)
{
    for (size_t i = 0; i < layers; i++) {
        void *scratch = asked("scratch") ? make(batch * 5000) : NULL;

        kept[i] = make(layer_size(i, batch));
        free(scratch);
    }
}

__attribute__((noinline)) static void backward(void **kept, size_t layers, size_t batch)
{
    for (size_t i = layers; i--;) {
        if (!asked("in-place"))
            free(make(layer_size(i, batch)));
        free(kept[i]);
    }
}

__attribute__((noinline)) static void train_step(size_t step, size_t steps)
{
    void *kept[MOST_TIME_STEPS];
    size_t batch = asked("ragged") ? 8 + random_below(200) : 8;
    size_t layers = asked("recurrent") ? 12 + random_below(MOST_TIME_STEPS - 12) : LAYERS;
    void *input = asked("bare") ? NULL : make(batch * 1000);

    forward(kept, layers, batch);
    if (asked("killed") && step + 1 == steps)
        raise(SIGKILL);
    for (size_t i = 0; asked("warm-up") && step == 0 && i < 3 * LAYERS; i++)
        free(make(100000 + i));
    if (asked("outlier") && step == steps / 2)
        free(make(64 << 20));
    backward(kept, layers, batch);
    free(input);
    sink = NULL;
}

static void evaluate(void)
{
    for (size_t i = 0; i < 3; i++) {
        void *input = make(8 * 1000), *hidden = make(layer_size(0, 8));

        free(make(32 << 20));
        free(hidden);
        free(input);
    }
}

static void train(size_t steps)
{
    void *weights[LAYERS];

    for (size_t i = 0; i < LAYERS; i++)
        weights[i] = make(layer_size(i, 8));
    for (size_t step = 0; step < steps; step++) {
        if (asked("log"))
            free(make(6000));
        train_step(step, steps);
        if (asked("leak"))
            make(LEAK);
        if (asked("epochs") && (step + 1) % EPOCH == 0)
            evaluate();
    }
    for (size_t i = 0; i < LAYERS; i++)
        free(weights[i]);
}

static void churn(size_t calls, size_t sizes)
{
    static void *slots[SLOTS];

    for (size_t i = 0; i < calls; i++) {
        void **slot = &slots[random_below(SLOTS)];
        bool refills = !*slot || asked("full");

        free(*slot);
        *slot = refills ? make(1024 * (1 + random_below(sizes))) : NULL;
    }
}

/* Keeps a block in each turn, beside little or much scratch space. */
static void keep_many(size_t turns, size_t size, size_t scratch_blocks, size_t scratch_size)
{
    void *scratch[MOST_SCRATCH_BLOCKS];

    for (size_t turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < scratch_blocks; i++)
            scratch[i] = make(scratch_size + i);
        if (size)
            make(size);
        for (size_t i = 0; i < scratch_blocks; i++)
            free(scratch[i]);
    }
    if (asked("joined"))
        make(turns * size + 1);
    for (size_t turn = 0; asked("backward") && turn < turns; turn++)
        free(make(size + turn + 1));
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;

    words = argv;
    if (asked("churn"))
        churn(count, asked("few") ? 4 : 1000);
    else if (asked("little-scratch"))
        keep_many(count, LEAK, 2, 40);
    else if (asked("many-blocks"))
        keep_many(count, LEAK, MOST_SCRATCH_BLOCKS, 100);
    else if (asked("long") || asked("long-leak"))
        keep_many(count, asked("long") ? 0 : 200, 2, 5000);
    else if (asked("load"))
        keep_many(count, 200000, 1, 100000);
    else if (asked("list"))
        for (size_t i = 0; i < 2 * count; i++)
            make(i % 2 ? 8192 : 48);
    else
        train(count);
    return 0;
}
