/* Starts a thread that holds the loader's lock on its list of objects until it is told to stop. */
#include <link.h>
#include <pthread.h>
#include <semaphore.h>

void hold_list(void);
void release_list(void);

static sem_t is_held, may_stop;
static pthread_t thread;

static int stay(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object;
    (void)size;
    (void)unused;
    sem_post(&is_held);
    sem_wait(&may_stop);
    return 1;
}

static void *iterate(void *unused)
{
    dl_iterate_phdr(stay, NULL);
    return unused;
}

void hold_list(void)
{
    sem_init(&is_held, 0, 0);
    sem_init(&may_stop, 0, 0);
    if (pthread_create(&thread, NULL, iterate, NULL) == 0)
        sem_wait(&is_held);
}

void release_list(void)
{
    sem_post(&may_stop);
    pthread_join(thread, NULL);
}
