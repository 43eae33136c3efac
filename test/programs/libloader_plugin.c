/* A plugin that allocates while the loader's locks are held, and across scopes. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>

#include "own_ledger.h"

void plugin_main(char **words);
void *host_malloc(size_t size);
void host_free(void *block);

static void *churn_in_thread(void *unused)
{
    churn(5000);
    return unused;
}

/* dlopen holds the loader's lock while this waits for the thread. */
__attribute__((constructor)) static void construct(void)
{
    pthread_t thread;

    if (getenv("JOIN_IN_CONSTRUCTOR")) {
        REQUIRE(pthread_create(&thread, NULL, churn_in_thread, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

/* Only this plugin's own run path leads to it. */
SCENARIO(open_sibling)
{
    REQUIRE(dlopen(argument, RTLD_NOW));
    churn(1);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t holding, walking;

static void *allocate_under_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    sem_post(&holding);
    sem_wait(&walking);
    churn(5000);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static int lock_while_walking(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size, (void)unused;
    sem_post(&walking);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return 1;
}

SCENARIO(invert_locks)
{
    pthread_t thread;

    sem_init(&holding, 0, 0);
    sem_init(&walking, 0, 0);
    REQUIRE(pthread_create(&thread, NULL, allocate_under_mutex, NULL) == 0);
    sem_wait(&holding);
    dl_iterate_phdr(lock_while_walking, NULL);
    pthread_join(thread, NULL);
}

/* Under RTLD_DEEPBIND only the host's calls are seen. A block that the plugin frees seems to live
 * until its address is given out again. */
SCENARIO(trade_blocks)
{
    void *first = host_malloc(LEDGER_FLOOR);

    count_block(LEDGER_FLOOR);
    for (int i = 0; i < 100; i++) {
        uintptr_t address = (uintptr_t)first;

        free(first);
        count_free(LEDGER_FLOOR);
        first = host_malloc(LEDGER_FLOOR);
        count_block(LEDGER_FLOOR);
        REQUIRE((uintptr_t)first == address);
        host_free(malloc(LEDGER_FLOOR));
    }
}

void plugin_main(char **words)
{
    static const struct scenario scenarios[] = {ROW(open_sibling), ROW(invert_locks),
                                                ROW(trade_blocks)};

    play(words, scenarios, LENGTH(scenarios));
    print_ledger();
}
