/* Allocates where unwinders have crashed, hung or harmed the program. */
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "own_stack.h"

#define GUARD (64 << 10)

/* Each is a return address that no walk has met. */
#define FOUR_TIMES(code) code code code code
#define NEW_SITES() FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(free(malloc(LEDGER_FLOOR - 1));)))

NOINLINE static void allocate(void)
{
    give(take(0));
    NO_TAIL_CALL();
}

static char *map_between_guards(size_t size)
{
    char *memory = mmap(NULL, size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED && mprotect(memory + GUARD, size, PROT_READ | PROT_WRITE) == 0);
    return memory + GUARD;
}

static void run_on_fiber(void (*function)(void), size_t size)
{
    static ucontext_t fiber, home;
    char *stack = map_between_guards(size);

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    swapcontext(&home, &fiber);
    munmap(stack - GUARD, size + 2 * GUARD);
}

SCENARIO(fibers)
{
    for (size_t pages = 4; pages; pages--) {
        run_on_fiber(allocate, pages * GUARD);
        allocate();
    }
}

#ifdef __x86_64__
/* The tables of these claim that the caller's frame lies a page further out, or wherever a register
 * that holds rubbish points. */
void overshooting(void (*function)(void)), misleading(void (*function)(void));
__asm__(".pushsection .text\n"
        "overshooting: .cfi_startproc; push %rax; .cfi_def_cfa_offset 4112\n"
        "    call *%rdi; pop %rax; ret; .cfi_endproc\n"
        "misleading: .cfi_startproc; push %rbp; .cfi_def_cfa %rbp, 16\n"
        "    movabs $0x7ffffffff000, %rbp; call *%rdi; pop %rbp; ret; .cfi_endproc\n"
        ".popsection");

static void mislead(void)
{
    overshooting(allocate);
    misleading(allocate);
}

SCENARIO(wrong_tables)
{
    run_on_fiber(mislead, GUARD);
    misleading(allocate);
}

void register_frame(const void *tables) __asm__("__register_frame");

/* libgcc sorts registered tables at their first use, and allocates under its lock to do so. */
SCENARIO(generated_code)
{
    static const uint8_t code[] = {0x50, 0xFF, 0xD7, 0x58, 0xC3}; /* push; call *%rdi; pop; ret */
    static struct __attribute__((packed, aligned(8))) {
        uint8_t common[24];
        uint32_t length, back_to_common;
        uint64_t start, size;
        uint8_t rules[8];
        uint32_t end;
    } tables = {{20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0C, 7, 8, 0x90, 1},
                28,
                28,
                0,
                sizeof(code),
                {0x41, 0x0E, 16},
                0};
    char *page = map_between_guards(GUARD), *start = page + GUARD - sizeof(code);
    void *calls[8];

    memcpy(start, code, sizeof(code));
    REQUIRE(mprotect(page, GUARD, PROT_READ | PROT_EXEC) == 0);
    ((void (*)(void (*)(void)))start)(allocate);
    tables.start = (uintptr_t)start;
    register_frame(&tables);
    REQUIRE(backtrace(calls, LENGTH(calls)) > 2);
    ((void (*)(void (*)(void)))start)(allocate);
}
#endif

static void *leave_little_room(void *room)
{
    pthread_attr_t attributes;
    char *bottom;
    size_t size;

    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, (void **)&bottom, &size);

    volatile char *filler = alloca((size_t)((char *)&size - bottom) - (size_t)room);
    filler[0] = 0;
    allocate();
    (void)filler[0];
    return NULL;
}

/* The argument is how many bytes of stack the call may use. Lazy binding alone can need more. */
SCENARIO(little_room)
{
    pthread_attr_t attributes;
    pthread_t thread;

    give(take(0));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    REQUIRE(pthread_create(&thread, &attributes, leave_little_room, (void *)number(argument)) == 0);
    pthread_join(thread, NULL);
}

static int print_name(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!strstr(object->dlpi_name, "libmemtrace") && !strstr(object->dlpi_name, "ld-linux"))
        dprintf(STDOUT_FILENO, "loaded %s\n", object->dlpi_name);
    return 0;
}

/* Nothing that the program can see changes while new stacks are learnt. */
SCENARIO(surroundings)
{
    int files[8];

    closefrom(3);
    for (size_t i = 0; i < LENGTH(files); i++)
        files[i] = open("/proc/self/exe", O_RDONLY);
    REQUIRE(!dlopen("libabsent.so", RTLD_NOW));
    feclearexcept(FE_ALL_EXCEPT);
    errno = EDOM;
    NEW_SITES();
    for (int i = 0; i < 20000; i++)
        free(malloc(100));
    allocate();
    REQUIRE(errno == EDOM && !fetestexcept(FE_ALL_EXCEPT) && dlerror());
    for (size_t i = 0; i < LENGTH(files); i++)
        REQUIRE(files[i] == 3 + (int)i && lseek(files[i], 0, SEEK_CUR) == 0);
    REQUIRE(dup(0) == 3 + LENGTH(files));
    dl_iterate_phdr(print_name, NULL);
}

static _Atomic int forks_left;

static void allocate_unlisted(const void *unused)
{
    (void)unused;
    free(malloc(1));
    NO_TAIL_CALL();
}

/* Each dlclose makes all threads learn their stacks again. */
static void *keep_loading(void *path)
{
    for (int rounds = 0; forks_left > 0; rounds++) {
        /* A few rounds for each fork, however slow that is. */
        for (int seen = forks_left; rounds % 4 == 0 && seen > 0 && seen == forks_left;)
            usleep(100);

        void *library = dlopen(path, RTLD_NOW);
        REQUIRE(library);

        void (*call_back)(void (*)(const void *), const void *, int) = dlsym(library, "call_back");
        call_back(allocate_unlisted, NULL, 2);
        dlclose(library);
    }
    return NULL;
}

SCENARIO(plan_forks)
{
    forks_left = (int)number(argument);
}

SCENARIO(fork_while_loading)
{
    pthread_t threads[2];

    for (size_t i = 0; i < LENGTH(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, keep_loading, (void *)argument) == 0);
    for (; forks_left > 0; forks_left--) {
        usleep((unsigned)forks_left % 300);

        pid_t child = fork();

        if (!child) {
            reset_ledger();
            allocate();
            print_ledger();
            _exit(0);
        }
        reap(child, 0);
    }
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

/* The bits of `path` choose the outermost calls, so all frames inside them are new. */
NOINLINE static void branch(size_t path, int depth)
{
    if (!depth) {
        allocate();
    } else if (path % 2) {
        branch(path / 2, depth - 1);
        __asm__ volatile("nop");
    } else {
        branch(path / 2, depth - 1);
    }
    NO_TAIL_CALL();
}

SCENARIO(distinct_stacks)
{
    for (size_t path = number(argument); path; path--)
        branch(path, 200);
}

NOINLINE static void make_small(size_t size)
{
    free(malloc(size));
    NO_TAIL_CALL();
}

/* Steps whose bytes add up to a power of two, each of which also leaks 64. */
SCENARIO(small_blocks)
{
    static void *volatile leak;

    for (size_t step = number(argument); step; step--) {
        for (int i = 0; i < 50; i++) {
            make_small(24);
            make_small(200);
        }
        make_small(4095);
        make_small(1025);
        leak = malloc(64);
    }
    REQUIRE(leak);
    make_small(4096);
    allocate();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
#ifdef __x86_64__
        ROW(wrong_tables), ROW(generated_code),
#endif
        ROW(fibers),       ROW(little_room),        ROW(surroundings),
        ROW(plan_forks),   ROW(fork_while_loading), ROW(distinct_stacks),
        ROW(small_blocks),
    };

    (void)argc;
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
