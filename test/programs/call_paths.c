/* Allocates at the ends of many call paths, and prints the stack of each block.
 *
 * Paths that follow each other often agree in depth and in their inner part, and differ only far
 * out. That is where a walk that reuses the last one could go wrong. */
#include <alloca.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "memtrace.h"
#include "own_stack.h"

#define LONGEST_PATH 9

typedef void link_function(const uint8_t *path);
static void follow(const uint8_t *path);

static volatile int blocks_per_path = 1; /* the last is checked */

static size_t next_size(size_t unit)
{
    static size_t count;
    return (LEDGER_FLOOR + __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED)) * unit;
}

/* The block comes first, so that the stack before it was that of the path before. */
NOINLINE static void allocate(const uint8_t *path)
{
    size_t size = 0;

    (void)path;
    for (int left = blocks_per_path; left; left--)
        free(malloc(size = next_size(1)));
    EXPECT_STACK(size);
}

#define DEFINE_PLAIN(name, bytes, mark)                                                            \
    NOINLINE static void name(const uint8_t *path)                                                 \
    {                                                                                              \
        volatile char local[bytes];                                                                \
        local[0] = mark;                                                                           \
        follow(path);                                                                              \
        (void)local[0];                                                                            \
    }

DEFINE_PLAIN(small, 8, 1)
DEFINE_PLAIN(small_twin, 8, 2)
DEFINE_PLAIN(large, 5000, 3)

/* Its frame's size depends on the number of the link that named it. */
NOINLINE static void growing(const uint8_t *path)
{
    volatile char *local = alloca(path[-1] % 2 ? 800 : 16);

    local[0] = 0;
    follow(path);
    (void)local[0];
}

NOINLINE static void realigned(const uint8_t *path)
{
    _Alignas(128) volatile char aligned[128];
    volatile char *local = alloca(16 + (size_t)*path);

    aligned[0] = local[0] = 0;
    follow(path);
    (void)(aligned[0] + local[0]);
}

static __thread const uint8_t *handed_over;

static int compare(const void *a, const void *b)
{
    follow(handed_over);
    return a < b;
}

NOINLINE static void through_libc(const uint8_t *path)
{
    char pair[2] = {0};

    handed_over = path;
    qsort(pair, 2, 1, compare);
}

static void handle(int number)
{
    (void)number;
    follow(handed_over);
    NO_TAIL_CALL();
}

#define DEFINE_SIGNALLING(name, number)                                                            \
    NOINLINE static void name(const uint8_t *path)                                                 \
    {                                                                                              \
        handed_over = path;                                                                        \
        raise(number);                                                                             \
        NO_TAIL_CALL();                                                                            \
    }

DEFINE_SIGNALLING(through_handler, SIGUSR1)
DEFINE_SIGNALLING(through_alternate_stack, SIGUSR2)

/* The last two are left out where a walk ends at a signal's frame. */
static link_function *const links[] = {
    allocate, small,     small_twin,   large,           growing,
    growing,  realigned, through_libc, through_handler, through_alternate_stack,
};
#ifdef __x86_64__
#define USABLE_LINKS LENGTH(links)
#else
#define USABLE_LINKS (LENGTH(links) - 2)
#endif

static void follow(const uint8_t *path)
{
    links[*path](path + 1);
}

/* A thread that has taken many frames looks its stacks up in another way. */
NOINLINE static void take_many_frames(int depth)
{
    if (depth)
        take_many_frames(depth - 1);
    for (int i = 0; !depth && i < 400; i++)
        free(malloc(4096));
    NO_TAIL_CALL();
}

static void *wander(void *count)
{
    static unsigned threads;
    unsigned seed = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
    stack_t alternate = {.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
    uint8_t path[LONGEST_PATH + 1] = {0};

    REQUIRE(sigaltstack(&alternate, NULL) == 0);
    for (size_t left = (size_t)count; left; left--) {
        uint8_t *one = &path[rand_r(&seed) % LONGEST_PATH];
        uint8_t *other = &path[rand_r(&seed) % LONGEST_PATH], old = *one;

        if (left == (size_t)count / 2)
            take_many_frames(200);
        *one = *other;
        *other = left % 3 ? old : (uint8_t)(rand_r(&seed) % USABLE_LINKS);
        follow(path);
    }
    return NULL;
}

SCENARIO(paths)
{
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_NODEFER};
    pthread_t threads[2];

    sigaction(SIGUSR1, &action, NULL);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGUSR2, &action, NULL);
    wander((void *)number(argument));
    for (size_t i = 0; i < LENGTH(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, wander, (void *)number(argument)) == 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);

    pid_t child = fork();
    if (!child) {
        wander((void *)number(argument));
        _exit(0);
    }
    reap(child, 0);
}

/* From here on, the stack that is checked is one that the thread recalls whole. */
SCENARIO(repeating)
{
    (void)argument;
    take_many_frames(200);
    blocks_per_path = 3;
}

SCENARIO(in_child)
{
    pid_t child = fork();

    (void)argument;
    if (child) {
        reap(child, 0);
        exit(0);
    }
}

/* More frames in all than a thread can recall. */
SCENARIO(many_deep)
{
    static uint8_t path[MOST_CALLS];

    for (size_t i = 0; i < number(argument); i++) {
        memset(path, 0, sizeof(path));
        memset(path, 1, 200 + i % 20);
        memset(path, 3, i / 20);
        follow(path);
    }
}

/* These end at the same stack pointer, and each one's middle frames survive in the other's alloca.
 */
SCENARIO(look_alikes)
{
    static const uint8_t paths[][4] = {{4, 1, 5, 0}, {5, 2, 4, 0}};

    /* No other call may come between them, since it would overwrite those frames. */
    for (size_t left = number(argument); left; left--)
        follow(paths[left % 2]);
}

#define WITH_STACK(unit, call)                                                                     \
    do {                                                                                           \
        size_t size = next_size(unit);                                                             \
        call;                                                                                      \
        EXPECT_STACK(size);                                                                        \
    } while (0)

SCENARIO(every_call)
{
    const size_t page = (size_t)getpagesize(), too_much = (size_t)1 << 44;
    void *block;

    WITH_STACK(1, block = calloc(size, 1));
    WITH_STACK(1, block = realloc(block, size));
    WITH_STACK(1, block = reallocarray(block, size, 1));
    WITH_STACK(1, memtrace_pool_alloc("pool", block, size));
    WITH_STACK(1, memtrace_pool_alloc("pool", NULL, size));
    WITH_STACK(too_much, REQUIRE(!realloc(block, size)));
    WITH_STACK(too_much, REQUIRE(!malloc(size)));
    WITH_STACK(1, REQUIRE(posix_memalign(&block, 64, size) == 0));
    WITH_STACK(64, REQUIRE(aligned_alloc(64, size)));

    size_t mapped;
    WITH_STACK(page, block = mmap(NULL, mapped = size, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    WITH_STACK(page, REQUIRE(mremap(block, mapped, size, MREMAP_MAYMOVE) != MAP_FAILED));
    WITH_STACK(too_much, block = mmap(NULL, size, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(block == MAP_FAILED);
}

SCENARIO(deep)
{
    static uint8_t path[MOST_CALLS];

    memset(path, 0, sizeof(path));
    memset(path, 1, number(argument));
    follow(path);
    NO_TAIL_CALL();
}

/* Its name may be relative, and it runs in another folder. */
SCENARIO(library)
{
    char home[PATH_MAX];
    void *library = dlopen(argument, RTLD_NOW);
    REQUIRE(library && getcwd(home, sizeof(home)));

    void (*call_back)(link_function *, const uint8_t *, int) = dlsym(library, "call_back");
    printf("at %p\n", (void *)call_back);
    REQUIRE(chdir("/") == 0);
    call_back(allocate, NULL, 0);
    REQUIRE(chdir(home) == 0);
    dlclose(library);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {ROW(paths),     ROW(look_alikes), ROW(every_call),
                                                ROW(deep),      ROW(library),     ROW(repeating),
                                                ROW(many_deep), ROW(in_child)};

    (void)argc;
    play(argv + 1, scenarios, LENGTH(scenarios));
    return 0;
}
