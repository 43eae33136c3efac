/* For programs that count their own blocks, in C or C++. Each is at least LEDGER_FLOOR bytes, which
 * is more than libc and libstdc++ ever ask for here, so --min-size shows these blocks alone. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEDGER_FLOOR 80000
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* On stdout, so that it shows when stderr is closed, and without a buffer that a fork could copy.
 */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (dprintf(STDOUT_FILENO, "%s:%d: not %s (errno %d)\n", __FILE__, __LINE__,       \
                            #condition, errno),                                                    \
                    _exit(99)))

static struct ledger {
    size_t count, bytes, live_count, live_bytes;
} ledger;

static inline void count_block(size_t size)
{
    __atomic_add_fetch(&ledger.count, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&ledger.bytes, size, __ATOMIC_RELAXED);
    __atomic_add_fetch(&ledger.live_count, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&ledger.live_bytes, size, __ATOMIC_RELAXED);
}

static inline void count_free(size_t size)
{
    __atomic_sub_fetch(&ledger.live_count, 1, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&ledger.live_bytes, size, __ATOMIC_RELAXED);
}

/* A counted block that holds its own size. */
static inline size_t *take(size_t extra)
{
    size_t *block = (size_t *)malloc(LEDGER_FLOOR + extra);

    REQUIRE(block);
    *block = LEDGER_FLOOR + extra;
    count_block(*block);
    return block;
}

static inline void give(size_t *block)
{
    count_free(*block);
    free(block);
}

/* A counted block that is never freed. */
static inline void keep(size_t extra)
{
    static size_t *last;
    __atomic_store_n(&last, take(extra), __ATOMIC_RELAXED);
}

static inline void churn(size_t blocks)
{
    for (size_t i = 0; i < blocks; i++)
        give(take(i % 97));
}

/* For a forked child, which starts with no blocks. */
static inline void reset_ledger(void)
{
    memset(&ledger, 0, sizeof(ledger));
}

/* One write, with no allocation. */
static inline void print_ledger(void)
{
    char line[128];
    int length = snprintf(line, sizeof(line), "ledger %zu %zu %zu %zu\n", ledger.count,
                          ledger.bytes, ledger.live_count, ledger.live_bytes);

    REQUIRE(write(STDOUT_FILENO, line, (size_t)length) == length);
}

/* Lets the test act while the program stands still. The end of stdin also ends the wait. */
static inline void pause_for_test(void)
{
    char byte;

    REQUIRE(write(STDOUT_FILENO, "paused\n", 7) == 7);
    REQUIRE(read(STDIN_FILENO, &byte, 1) >= 0);
}

static inline void reap(pid_t child, int expected_code)
{
    int status;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == expected_code);
}

struct scenario {
    const char *name;
    void (*play)(const char *argument);
};

/* Plays each NAME or NAME=ARGUMENT of the command line in turn. */
static inline void play(char **words, const struct scenario *scenarios, size_t count)
{
    for (; *words; words++) {
        size_t length = strcspn(*words, "="), i = 0;

        while (i < count &&
               (strncmp(scenarios[i].name, *words, length) != 0 || scenarios[i].name[length]))
            i++;
        REQUIRE(i < count);
        scenarios[i].play(*words + length + ((*words)[length] == '='));
    }
}

#define SCENARIO(name) static void name(__attribute__((unused)) const char *argument)
#define ROW(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }

static inline size_t number(const char *text)
{
    return strtoul(text, NULL, 10);
}
