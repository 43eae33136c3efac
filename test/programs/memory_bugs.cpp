// Each argument is a bug that a sanitizer should find. Any other runs cleanly.
#include <climits>
#include <thread>

#include "own_ledger.h"

static void *volatile kept;
static volatile int shared;

static bool is(const char *word, const char *name)
{
    return strcmp(word, name) == 0;
}

__attribute__((noinline)) static void leak()
{
    kept = malloc(1234);
    kept = nullptr;
}

// What the last calls left on the stack would pass for a pointer to the block.
__attribute__((noinline)) static void clear_stack()
{
    volatile char bytes[1 << 14];

    for (volatile char &byte : bytes)
        byte = 0;
}

// NOLINTBEGIN(clang-analyzer-unix.*): the bugs are meant
int main(int, char **argv)
{
    churn(50);
    print_ledger();
    if (is(argv[1], "overflow")) {
        kept = malloc(16);
        static_cast<volatile char *>(kept)[16] = 1;
    } else if (is(argv[1], "use_after_free")) {
        kept = malloc(16);
        free(kept);
        *static_cast<volatile char *>(kept) = 1;
    } else if (is(argv[1], "mismatch")) {
        kept = new char[16];
        free(kept);
    } else if (is(argv[1], "leak")) {
        leak();
        clear_stack();
    } else if (is(argv[1], "race")) {
        std::thread other([] { shared = 1; });
        shared = 2;
        other.join();
    } else if (is(argv[1], "signed_overflow")) {
        shared = INT_MAX;
        shared = shared + 1;
    } else {
        kept = new int[9];
        delete[] static_cast<int *>(kept);
    }
    return 0;
}
// NOLINTEND(clang-analyzer-unix.*)
