/* A loop of equal steps with one trouble, or none. A comment marks each line that is to blame.
 *
 * usage: troubles TROUBLE STEPS [marked] */
#include <memtrace.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define MOST_STEPS 100000
#define NODES 400

static const char *trouble;
static void *kept[MOST_STEPS];
static size_t kept_count;
static void *volatile sink;

static bool has(const char *name)
{
    return strcmp(trouble, name) == 0;
}

__attribute__((noinline)) static void log_metrics(size_t step)
{
    if (has("leak"))
        kept[kept_count++] = malloc(24000); /* leak */
    if (has("small-leak"))
        kept[kept_count++] = malloc(200); /* small-leak */
    if (has("realloc"))
        kept[0] = realloc(kept[0], (step + 1) * 8 * KIB); /* realloc */
    if (has("thirds") && step % 3 == 0)
        kept[kept_count++] = malloc(96 * KIB); /* thirds */
    for (int i = 0; has("nodes") && i < NODES; i++)
        sink = malloc(64 + (size_t)i); /* nodes */
    if (has("cache") && step < 20)
        kept[kept_count++] = malloc(24000);
    if (has("sawtooth")) {
        while (step % 10 == 0 && kept_count)
            free(kept[--kept_count]);
        kept[kept_count++] = malloc(MIB); /* sawtooth */
    }
}

__attribute__((noinline)) static void train(size_t step)
{
    void *batch = malloc(256 * KIB), *hidden = malloc(4 * MIB), *label = malloc(48), *extra = NULL;

    if (has("spike") && step == 0)
        extra = malloc(20 * MIB); /* spike */
    if (has("outlier") && step == 37)
        extra = malloc(30 * MIB); /* outlier */
    if (has("refusal") && step == 41)
        extra = malloc((size_t)1 << 50); /* refusal */
    free(malloc(MIB));
    free(extra);
    free(label);
    free(hidden);
    free(batch);
}

__attribute__((noinline)) static void evaluate(void)
{
    memtrace_step_begin("eval");
    for (int batch = 0; batch < 12; batch++)
        kept[kept_count++] = malloc(MIB); /* evaluation */
    while (kept_count)
        free(kept[--kept_count]);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    size_t steps = strtoul(argv[2], NULL, 10);
    void *weights = malloc(2 * MIB);

    trouble = argv[1];
    for (size_t step = 0; step < steps && step < MOST_STEPS; step++) {
        if (argc > 3)
            memtrace_step_begin(NULL);
        train(step);
        log_metrics(step);
        if (has("evaluation") && step % 25 == 24)
            evaluate();
    }
    while (kept_count)
        free(kept[--kept_count]);
    free(weights);
    return 0;
}
