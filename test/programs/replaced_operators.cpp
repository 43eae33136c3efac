/* Replaces only the two base operators, on which the standard builds the others. With "header" they
 * put a header before each block; with "slab" they hand out parts of one large block. */
#include <new>

#include "own_ledger.h"

static const std::size_t header_size = 16;
static char *slab;
static int news, deletes;

void *operator new(std::size_t size)
{
    news++;
    if (slab)
        return slab;
    count_block(size + header_size);

    auto *block = static_cast<std::size_t *>(malloc(size + header_size));
    REQUIRE(block);
    *block = size + header_size;
    return reinterpret_cast<char *>(block) + header_size;
}

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

__attribute__((noinline)) void operator delete(void *block) noexcept
{
    deletes++;
    if (!slab)
        give(reinterpret_cast<std::size_t *>(static_cast<char *>(block) - header_size));
}

int main(int argc, char **argv)
{
    const std::size_t size = LEDGER_FLOOR;

    if (argc > 1 && strcmp(argv[1], "slab") == 0)
        slab = reinterpret_cast<char *>(take(1000));
    // NOLINTBEGIN(clang-analyzer-unix.MismatchedDeallocator): the operators above do match
    operator delete(operator new(size));
    operator delete(operator new(size), size);
    operator delete[](operator new[](size));
    operator delete[](operator new[](size, std::nothrow), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    // NOLINTEND(clang-analyzer-unix.MismatchedDeallocator)
    dprintf(STDOUT_FILENO, "%d news, %d deletes\n", news, deletes);
    print_ledger();
}
