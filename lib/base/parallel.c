#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"

/* Reports are often made on a login node that others share. */
#define MOST_THREADS_BY_DEFAULT 8

struct work_queue {
    atomic_size_t next;
    size_t count;
    void (*work)(void *context, size_t index);
    void *context;
};

static void *drain(void *argument)
{
    struct work_queue *queue = argument;

    for (size_t index; (index = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->work(queue->context, index);
    return NULL;
}

static size_t usual_threads(void)
{
    cpu_set_t processors;

    if (sched_getaffinity(0, sizeof(processors), &processors) != 0 ||
        CPU_COUNT(&processors) > MOST_THREADS_BY_DEFAULT)
        return MOST_THREADS_BY_DEFAULT;
    return (size_t)CPU_COUNT(&processors);
}

void in_parallel(size_t count, size_t threads, void (*work)(void *context, size_t index),
                 void *context)
{
    struct work_queue queue = {.count = count, .work = work, .context = context};
    ARRAY(pthread_t) helpers = {0};
    pthread_t helper;

    if (!threads)
        threads = usual_threads();
    while (helpers.count + 1 < threads && helpers.count + 1 < count &&
           pthread_create(&helper, NULL, drain, &queue) == 0)
        ARRAY_PUSH(helpers, helper);
    drain(&queue);
    for (size_t i = 0; i < helpers.count; i++)
        pthread_join(helpers.items[i], NULL);
    free(helpers.items);
}
