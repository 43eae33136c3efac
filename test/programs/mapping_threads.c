/* Threads that map, grow and unmap, so that each often gets the address that another has just given
 * up. Prints the threads, the rounds and the first size. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define THREADS 8
#define ROUNDS 3000
#define SIZE (64 << 10)

static void *work(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        char *block = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        block = mremap(block, SIZE, 2 * SIZE, MREMAP_MAYMOVE);
        if (block == MAP_FAILED || munmap(block, 2 * SIZE) != 0)
            abort();
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d %d %d\n", THREADS, ROUNDS, SIZE);
    return 0;
}
