/* Allocates from known lines, as its standard input says, and makes no block of its own.
 *
 *   m SITE SLOT SIZE   allocate        r SLOT SIZE   reallocate      f SLOT   free
 *   s                  begin a step    c COUNT       churn           k        die by SIGKILL
 *   w                  stop, to be killed
 *
 * A comment names each line that the tests look for. */
#include <memtrace.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char script[8 << 20];
static void *volatile slots[1 << 16];

__attribute__((always_inline)) static inline void inlined(size_t slot, size_t size)
{
    slots[slot] = malloc(size); /* site 1 */
}

__attribute__((noinline)) static void wrapper(size_t slot, size_t size)
{
    slots[slot] = calloc(1, size); /* site 2 */
}

/* NOLINTNEXTLINE(misc-no-recursion): a line that is on the stack several times */
__attribute__((noinline)) static void recurse(size_t slot, size_t size, int depth)
{
    if (depth)
        recurse(slot, size, depth - 1); /* recursion */
    else
        slots[slot] = aligned_alloc(1, size); /* site 4 */
    slots[slot] = slots[slot];
}

__attribute__((noinline)) static void copy_text(size_t slot, size_t size)
{
    static char text[1 << 20];

    memset(text, 'x', size - 1);
    text[size - 1] = '\0';
    slots[slot] = strdup(text); /* site 5 */
}

__attribute__((noinline)) static void make(size_t site, size_t slot, size_t size)
{
    if (site == 0)
        slots[slot] = reallocarray(NULL, 1, size); /* site 0 */
    else if (site == 1)
        inlined(slot, size); /* call of site 1 */
    else if (site == 2)
        wrapper(slot, size); /* call of site 2 */
    else if (site == 3)
        wrapper(slot ^ 1, size); /* call of site 3 */
    else if (site == 4)
        recurse(slot, size, 3);
    else
        copy_text(slot, size);
    slots[slot] = slots[slot];
}

/* Random sizes, so that the trace grows. */
__attribute__((noinline)) static void churn(size_t count)
{
    static uint64_t state;

    while (count--) {
        state = state * 6364136223846793005 + 1442695040888963407;
        void *volatile block = malloc(1 + (state >> 54)); /* churn */
        free(block);
    }
}

static size_t number(char **at)
{
    return strtoul(*at, at, 10);
}

int main(void)
{
    ssize_t got;

    for (size_t size = 0; (got = read(0, script + size, sizeof(script) - 1 - size)) > 0;)
        size += (size_t)got;
    for (char *at = script; *at;) {
        char command = *at++;

        if (command == 'm') {
            size_t site = number(&at), slot = number(&at);
            make(site, site == 3 ? slot ^ 1 : slot, number(&at)); /* call of make */
        } else if (command == 'r') {
            size_t slot = number(&at);
            slots[slot] = realloc(slots[slot], number(&at)); /* realloc */
        } else if (command == 'f') {
            free(slots[number(&at)]);
        } else if (command == 's') {
            memtrace_step_begin(NULL);
        } else if (command == 'c') {
            churn(number(&at));
        } else if (command == 'k') {
            raise(SIGKILL);
        } else if (command == 'w') {
            raise(SIGSTOP);
        }
    }
    return 0;
}
