/* Does what its arguments say, in order. It uses no stdio, so libc makes no blocks of its own.
 *
 *   step KIND      begins a step
 *   steps N        runs N steps, each with a temporary block of 1 MiB and a leak of 64 bytes
 *   flat-steps N   runs N steps, each with only a temporary block
 *   keep SIZE      makes a block and keeps it
 *   brief SIZE     makes a block and frees it
 *   pool NAME      declares a block of 1,000 bytes in that pool
 *   churn N        replaces the oldest of 10,000 live blocks, N times
 *   children N     forks N children in turn, which each keep 4 KiB
 *   sleep MS       sleeps so long
 *   signal N       raises that signal
 *   exit N         exits with that status
 *
 * Any other pair of words is ignored. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memtrace.h>

#define LIVE_SET 10000

static void *volatile kept;

static void run_steps(size_t count)
{
    while (count--) {
        memtrace_step_begin(NULL);
        free(malloc(1 << 20));
        kept = malloc(64);
    }
}

static void run_flat_steps(size_t count)
{
    while (count--) {
        memtrace_step_begin(NULL);
        free(malloc(100));
    }
}

static void churn(size_t count)
{
    static void *live[LIVE_SET];

    for (size_t i = 0; i < count; i++) {
        free(live[i % LIVE_SET]);
        live[i % LIVE_SET] = malloc(16 + i % 100);
    }
}

static void fork_children(size_t count)
{
    while (count--) {
        if (fork() == 0) {
            kept = malloc(4096);
            _exit(0);
        }
        wait(NULL);
    }
}

static void obey(const char *verb, const char *word)
{
    size_t number = strtoull(word, NULL, 10);

    if (strcmp(verb, "step") == 0)
        memtrace_step_begin(word);
    else if (strcmp(verb, "steps") == 0)
        run_steps(number);
    else if (strcmp(verb, "flat-steps") == 0)
        run_flat_steps(number);
    else if (strcmp(verb, "keep") == 0)
        kept = malloc(number);
    else if (strcmp(verb, "brief") == 0)
        free(malloc(number));
    else if (strcmp(verb, "pool") == 0)
        memtrace_pool_alloc(word, word, 1000);
    else if (strcmp(verb, "churn") == 0)
        churn(number);
    else if (strcmp(verb, "children") == 0)
        fork_children(number);
    else if (strcmp(verb, "sleep") == 0)
        usleep(1000 * (useconds_t)number);
    else if (strcmp(verb, "signal") == 0)
        raise((int)number);
    else if (strcmp(verb, "exit") == 0)
        exit((int)number);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2)
        obey(argv[i], argv[i + 1]);
    return 0;
}
