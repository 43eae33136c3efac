#include "collect/sampling/errand.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "spool/control.h"

/* The collector inherits the job's `ulimit -v` and `ulimit -s`. */
#define STACK_SIZE (2 << 20)

enum errand_state {
    ERRAND_IDLE,
    ERRAND_OUT,
    ERRAND_BACK,
    ERRAND_DISMISSED,
};

struct errand {
    void (*work)(void *data);
    void (*release)(void *data);
    void *data;
    struct spool_job *job;
    uint64_t cost_ns;
    _Atomic enum errand_state state; /* each change hands over `data` and `cost_ns` */
    sem_t bell;
    pthread_t thread;
    bool has_thread;
};

uint64_t thread_cpu_ns(void)
{
    struct timespec time = {0};

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static void destroy(struct errand *errand)
{
    errand->release(errand->data);
    sem_destroy(&errand->bell);
    free(errand);
}

static void *run(void *argument)
{
    struct errand *errand = argument;

    for (;;) {
        while (sem_wait(&errand->bell) != 0)
            continue;
        if (atomic_load(&errand->state) == ERRAND_DISMISSED)
            break;

        uint64_t start = thread_cpu_ns();
        errand->work(errand->data);
        errand->cost_ns = thread_cpu_ns() - start;
        atomic_store(&errand->state, ERRAND_BACK);
        ring_doorbell(errand->job);
    }
    return NULL;
}

static bool start_thread(struct errand *errand)
{
    pthread_attr_t attributes;
    sigset_t all, before;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    bool started = pthread_create(&errand->thread, &attributes, run, errand) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

struct errand *errand_new(void (*work)(void *data), void (*release)(void *data), void *data,
                          struct spool_job *job)
{
    struct errand *errand = must_calloc(1, sizeof(*errand));

    errand->work = work;
    errand->release = release;
    errand->data = data;
    errand->job = job;
    sem_init(&errand->bell, 0, 0);
    return errand;
}

void errand_send(struct errand *errand)
{
    if (!errand->has_thread)
        errand->has_thread = start_thread(errand);
    atomic_store(&errand->state, ERRAND_OUT);
    sem_post(&errand->bell);
}

bool errand_is_back(struct errand *errand, uint64_t *cost_ns)
{
    if (atomic_load(&errand->state) != ERRAND_BACK)
        return false;
    atomic_store(&errand->state, ERRAND_IDLE);
    *cost_ns = errand->cost_ns;
    return true;
}

/* A thread that is still out keeps its errand. The collector is about to exit. */
void errand_free(struct errand *errand)
{
    if (!errand)
        return;

    if (errand->has_thread && atomic_load(&errand->state) == ERRAND_OUT)
        return;
    atomic_store(&errand->state, ERRAND_DISMISSED);
    sem_post(&errand->bell);
    if (errand->has_thread)
        pthread_join(errand->thread, NULL);
    destroy(errand);
}
