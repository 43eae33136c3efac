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
    TASK_IDLE,
    TASK_RUNNING,
    TASK_DONE,
    TASK_STOPPING,
};

struct background_task {
    void (*work)(void *data);
    void (*release)(void *data);
    void *data;
    struct spool_job *job;
    uint64_t cost_ns;
    /* Each change of state passes `data` and `cost_ns` from one thread to the other. */
    _Atomic enum background_task_state state;
    sem_t wakeup;
    pthread_t thread;
    bool has_thread;
};

uint64_t thread_cpu_ns(void)
{
    struct timespec time = {0};

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static void destroy(struct background_task *task)
{
    task->release(task->data);
    sem_destroy(&task->wakeup);
    free(task);
}

static void *run(void *argument)
{
    struct background_task *task = argument;

    for (;;) {
        while (sem_wait(&task->wakeup) != 0)
            continue;
        if (atomic_load(&task->state) == TASK_STOPPING)
            break;

        uint64_t start = thread_cpu_ns();
        task->work(task->data);
        task->cost_ns = thread_cpu_ns() - start;
        atomic_store(&task->state, TASK_DONE);
        ring_doorbell(task->job);
    }
    return NULL;
}

static bool start_thread(struct background_task *task)
{
    pthread_attr_t attributes;
    sigset_t all, before;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    bool started = pthread_create(&task->thread, &attributes, run, task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

struct background_task *background_task_new(void (*work)(void *data), void (*release)(void *data),
                                            void *data, struct spool_job *job)
{
    struct background_task *task = must_calloc(1, sizeof(*task));

    task->work = work;
    task->release = release;
    task->data = data;
    task->job = job;
    sem_init(&task->wakeup, 0, 0);
    return task;
}

void background_task_start(struct background_task *task)
{
    if (!task->has_thread)
        task->has_thread = start_thread(task);
    atomic_store(&task->state, TASK_RUNNING);
    sem_post(&task->wakeup);
}

bool background_task_is_done(struct background_task *task, uint64_t *cost_ns)
{
    if (atomic_load(&task->state) != TASK_DONE)
        return false;
    atomic_store(&task->state, TASK_IDLE);
    *cost_ns = task->cost_ns;
    return true;
}

/* A task that is still running is leaked, because its thread still uses it. The collector is about
 * to exit anyway. */
void background_task_free(struct background_task *task)
{
    if (!task)
        return;

    if (task->has_thread && atomic_load(&task->state) == TASK_RUNNING)
        return;
    atomic_store(&task->state, TASK_STOPPING);
    sem_post(&task->wakeup);
    if (task->has_thread)
        pthread_join(task->thread, NULL);
    destroy(task);
}
