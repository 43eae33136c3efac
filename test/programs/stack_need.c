/* Prints how many bytes of stack a piece of work takes, found by painting the stack.
 * Usage: stack_need context|signal WORK, or stack_need thread WORK, which prints the bytes to
 * spare.
 */
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "own_ledger.h"

#define PAINT 0xA5
#define THREAD_STACK (PTHREAD_STACK_MIN + 16384)

static _Alignas(64) unsigned char stack[1 << 17];
static const char *work_name;

static int is(const char *name)
{
    return strcmp(work_name, name) == 0;
}

static size_t untouched(const unsigned char *bottom)
{
    size_t count = 0;

    while (bottom[count] == PAINT)
        count++;
    return count;
}

static void print(size_t bytes)
{
    dprintf(STDOUT_FILENO, "%zu\n", bytes);
}

static void work(void)
{
    if (is("malloc")) {
        churn(20000);
    } else if (is("realloc")) {
        free(realloc(calloc(1, 5000), 10000));
    } else if (is("mmap")) {
        munmap(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               1 << 20);
    } else if (is("fork")) {
        pid_t child = fork();

        /* The child goes on to print its figure. */
        if (child) {
            reap(child, 0);
            _exit(0);
        }
        churn(1);
    } else {
        REQUIRE(is("exec") && execl("/no/such/program", "none", NULL) != 0);
    }
}

static void handle(int signal)
{
    (void)signal;
    work();
}

static void *work_in_thread(void *bottom)
{
    pthread_attr_t attributes;
    size_t size;

    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, bottom, &size);
    memset(*(void **)bottom, PAINT, (size_t)((char *)&attributes - *(char **)bottom) - 256);
    work();
    print(untouched(*(void **)bottom));
    return NULL;
}

static void run_in_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    void *bottom;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    REQUIRE(pthread_create(&thread, &attributes, work_in_thread, &bottom) == 0);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    stack_t own = {.ss_sp = stack, .ss_size = sizeof(stack)};
    ucontext_t outside, inside;

    REQUIRE(argc == 3);
    work_name = argv[2];
    memset(stack, PAINT, sizeof(stack));
    if (strcmp(argv[1], "thread") == 0) {
        run_in_thread();
        return 0;
    }
    if (strcmp(argv[1], "signal") == 0) {
        REQUIRE(sigaltstack(&own, NULL) == 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
        raise(SIGUSR1);
    } else {
        getcontext(&inside);
        inside.uc_stack = own;
        inside.uc_link = &outside;
        makecontext(&inside, work, 0);
        swapcontext(&outside, &inside);
    }
    print(sizeof(stack) - untouched(stack));
    return 0;
}
