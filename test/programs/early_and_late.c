/* Allocates before libc is set up, and frees after main. libearly_preload.so may be preloaded. */
#include <dlfcn.h>
#include <fcntl.h>

#include "own_ledger.h"

static size_t *earliest, *for_handler, *for_destructor;

static void free_in_handler(void)
{
    free(for_handler);
}

static void preinit(void)
{
    earliest = take(1);
    keep(2);
}

__attribute__((used, section(".preinit_array"))) static void (*run_first)(void) = preinit;

__attribute__((constructor)) static void construct(void)
{
    for_handler = take(3);
    for_destructor = take(4);
}

__attribute__((destructor)) static void destruct(void)
{
    free(for_destructor);
}

static void use_other_preload(void **block, const int *wrapped_calls)
{
    count_block(LEDGER_FLOOR); /* freed by its destructor */
    count_free(LEDGER_FLOOR);
    count_block(LEDGER_FLOOR);
    count_free(LEDGER_FLOOR);
    free(*block);
    close(open("/dev/null", O_RDONLY));
    churn(20000); /* the spool grows */
    dprintf(STDOUT_FILENO, "wrapped calls %d\n", *wrapped_calls);
}

int main(int argc, char **argv)
{
    int errno_at_start = errno;
    void **block = dlsym(RTLD_DEFAULT, "block_for_main");

    dprintf(STDOUT_FILENO, "errno %d\n", errno_at_start);
    if (block)
        use_other_preload(block, dlsym(RTLD_DEFAULT, "wrapped_calls"));

    count_free(*earliest);
    earliest = realloc(earliest, 2 * LEDGER_FLOOR);
    REQUIRE(earliest && *earliest == LEDGER_FLOOR + 1);
    *earliest = 2 * LEDGER_FLOOR;
    count_block(*earliest);
    give(earliest);

    count_free(*for_handler);
    count_free(*for_destructor);
    atexit(free_in_handler);
    print_ledger();
    if (argc > 1)
        execv(argv[1], argv + 1);
    return 0;
}
