/* A plugin that brings its own jemalloc, reduced to two calls. */
#include "own_ledger.h"

void *mallocx(size_t size, int flags);
void sdallocx(void *block, size_t size, int flags);
void plugin_main(char **words);

static char arena[LEDGER_FLOOR];
static void *returned;

void *mallocx(size_t size, int flags)
{
    return size <= sizeof(arena) && !flags ? arena : NULL;
}

void sdallocx(void *block, size_t size, int flags)
{
    (void)size, (void)flags;
    returned = block;
}

void plugin_main(char **words)
{
    void *block = mallocx(LEDGER_FLOOR, 0);

    (void)words;
    count_block(LEDGER_FLOOR);
    sdallocx(block, LEDGER_FLOOR, 0);
    count_free(LEDGER_FLOOR);
    REQUIRE(block == arena && returned == arena);
    print_ledger();
}
