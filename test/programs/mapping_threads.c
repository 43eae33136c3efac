/* Threads that map, grow and unmap, so that each often gets the address that another has just given
 * up. Prints the threads, the rounds and the first size. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define THREADS 8
#define ROUNDS 3000
#define SIZE (64 << 10)

static pthread_key_t key;

/* The compiler makes this a jump, so that the call seems to come from libc. */
static void unmap_at_thread_end(void *block)
{
    munmap(block, SIZE);
}

static void *work(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        char *block = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        block = mremap(block, SIZE, 2 * SIZE, MREMAP_MAYMOVE);
        if (block == MAP_FAILED || munmap(block, 2 * SIZE) != 0)
            abort();
    }
    pthread_setspecific(key, mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];

    pthread_key_create(&key, unmap_at_thread_end);

    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d %d %d\n", THREADS, ROUNDS, SIZE);
    return 0;
}
