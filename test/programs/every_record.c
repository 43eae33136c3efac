/* One call of each kind, in an order that test/e2e/test_format.py knows. It uses no stdio. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memtrace.h>

#define MAPPED (192 << 10)

static volatile size_t too_much = SIZE_MAX / 2 + 1;

int main(void)
{
    void *weights = malloc(1000);

    memtrace_step_begin(NULL);
    memtrace_range_push("forward");

    void *activations = malloc(300);
    void *grown = realloc(activations, 5000);
    if (!grown || malloc(too_much))
        abort();
    memtrace_pool_alloc("arena", (void *)0x7000, 64);
    memtrace_range_pop();
    free(grown);
    memtrace_step_end();
    usleep(50000);

    memtrace_step_begin("eval");
    memtrace_pool_free("arena", (void *)0x7000);

    char *mapped = mmap(NULL, MAPPED, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(mapped + MAPPED / 3, MAPPED / 3);
    free(weights);
    return 7;
}
