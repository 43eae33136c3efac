/* Threads that start, end and are cancelled in awkward ways. */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "own_ledger.h"

static pthread_t start(void *(*body)(void *), const pthread_attr_t *attributes)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, attributes, body, NULL) == 0);
    return thread;
}

static pthread_key_t key;

/* Setting the key again makes libc run another round, up to its limit. */
static void destroy_value(void *block)
{
    static _Thread_local int rounds;

    give(block);
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(key, take((size_t)rounds));
    else
        churn(1);
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, take(0));
    return unused;
}

SCENARIO(short_threads)
{
    pthread_t threads[8];

    pthread_key_create(&key, destroy_value);
    for (size_t done = 0; done < number(argument); done += LENGTH(threads)) {
        for (size_t i = 0; i < LENGTH(threads); i++)
            threads[i] = start(set_key, NULL);
        for (size_t i = 0; i < LENGTH(threads); i++)
            pthread_join(threads[i], NULL);
    }
    pause_for_test();
}

static void *churn_and_fork(void *unused)
{
    churn(20000);

    pid_t child = fork();
    if (child == 0) {
        reset_ledger();
        churn(3);
        print_ledger();
        _exit(0);
    }
    reap(child, 0);
    return unused;
}

SCENARIO(small_stack)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    pthread_join(start(churn_and_fork, &attributes), NULL);
}

static atomic_bool reached_its_own_point;

static void *churn_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    churn(1000000);
    reached_its_own_point = true;
    pthread_testcancel();
    return unused;
}

SCENARIO(cancelled)
{
    void *result;

    pthread_join(start(churn_while_cancelled, NULL), &result);
    REQUIRE(result == PTHREAD_CANCELED && reached_its_own_point);
}

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    churn(5000);
    print_ledger();
    return unused;
}

SCENARIO(main_leaves_first)
{
    churn(10);
    main_thread = pthread_self();
    start(outlive_main, NULL);
    pthread_exit(NULL);
}

static atomic_size_t threads_running;

static void *allocate_for_ever(void *unused)
{
    for (threads_running++;;)
        free(malloc(40));
    return unused;
}

/* Some of the threads may not have made their first call when the process ends. */
SCENARIO(end_among_threads)
{
    keep(7);
    print_ledger();
    for (int i = 0; i < 8; i++)
        start(allocate_for_ever, NULL);
    while (!threads_running)
        sched_yield();
    if (strcmp(argument, "exit") == 0)
        exit(3);
    if (strcmp(argument, "quick_exit") == 0)
        quick_exit(3);
    if (strcmp(argument, "_exit") == 0)
        _exit(3);
    abort();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        ROW(short_threads),     ROW(small_stack),       ROW(cancelled),
        ROW(main_leaves_first), ROW(end_among_threads),
    };

    (void)argc;
    play(argv + 1, scenarios, LENGTH(scenarios));
    print_ledger();
    return 0;
}
