#include "collect/sampling/background_task.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "spool/control.h"

/* The stack is small, because the collector inherits the job's `ulimit -v` and `ulimit -s`. */
#define STACK_SIZE (2 << 20)

enum background_task_state {
    BACKGROUND_TASK_IDLE,
    BACKGROUND_TASK_OUT,
    BACKGROUND_TASK_BACK,
    BACKGROUND_TASK_DISMISSED,
};

struct background_task {
    void (*work)(void *data);
    void (*release)(void *data);
    void *data;
    struct spool_job *job;
    uint64_t cost_ns;
    /* Each change of state passes `data` and `cost_ns` from one thread to the other. */
    _Atomic enum background_task_state state;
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

static void destroy(struct background_task *background_task)
{
    background_task->release(background_task->data);
    sem_destroy(&background_task->bell);
    free(background_task);
}

static void *run(void *argument)
{
    struct background_task *background_task = argument;

    for (;;) {
        while (sem_wait(&background_task->bell) != 0)
            continue;
        if (atomic_load(&background_task->state) == BACKGROUND_TASK_DISMISSED)
            break;

        uint64_t start = thread_cpu_ns();
        background_task->work(background_task->data);
        background_task->cost_ns = thread_cpu_ns() - start;
        atomic_store(&background_task->state, BACKGROUND_TASK_BACK);
        ring_doorbell(background_task->job);
    }
    return NULL;
}

static bool start_thread(struct background_task *background_task)
{
    pthread_attr_t attributes;
    sigset_t all, before;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    bool started = pthread_create(&background_task->thread, &attributes, run, background_task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

struct background_task *background_task_new(void (*work)(void *data), void (*release)(void *data),
                                            void *data, struct spool_job *job)
{
    struct background_task *background_task = must_calloc(1, sizeof(*background_task));

    background_task->work = work;
    background_task->release = release;
    background_task->data = data;
    background_task->job = job;
    sem_init(&background_task->bell, 0, 0);
    return background_task;
}

void background_task_send(struct background_task *background_task)
{
    if (!background_task->has_thread)
        background_task->has_thread = start_thread(background_task);
    atomic_store(&background_task->state, BACKGROUND_TASK_OUT);
    sem_post(&background_task->bell);
}

bool background_task_is_back(struct background_task *background_task, uint64_t *cost_ns)
{
    if (atomic_load(&background_task->state) != BACKGROUND_TASK_BACK)
        return false;
    atomic_store(&background_task->state, BACKGROUND_TASK_IDLE);
    *cost_ns = background_task->cost_ns;
    return true;
}

/* A task that is still running is leaked, because its thread still uses it. The collector is about
 * to exit anyway. */
void background_task_free(struct background_task *background_task)
{
    if (!background_task)
        return;

    if (background_task->has_thread && atomic_load(&background_task->state) == BACKGROUND_TASK_OUT)
        return;
    atomic_store(&background_task->state, BACKGROUND_TASK_DISMISSED);
    sem_post(&background_task->bell);
    if (background_task->has_thread)
        pthread_join(background_task->thread, NULL);
    destroy(background_task);
}
