/* 64 threads that free, resize and reuse each other's blocks. Prints how many it made, and their
 * bytes.
 *
 * Usage: exchange ROUNDS
 *
 * Small blocks go through shared slots. One large block is passed around as a token: whoever takes
 * it frees it before making the next, so two are never live at once. A trace whose order is wrong
 * shows two, or loses a free. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 64
#define SLOTS 16
#define SMALLEST 8192 /* above libc's own blocks */
#define SIZES 256
#define TOKEN_SIZE (16 << 20)

static void *_Atomic slots[SLOTS];
static void *_Atomic token;
static atomic_ulong made_count, made_bytes;
static unsigned long rounds;
static pthread_barrier_t start;

static void *counted(void *block, size_t size)
{
    if (!block)
        abort();
    atomic_fetch_add(&made_count, 1);
    atomic_fetch_add(&made_bytes, size);
    return block;
}

static void pass_token(size_t size)
{
    void *old = atomic_exchange(&token, NULL);

    if (old) {
        free(old);
        atomic_store(&token, counted(malloc(size), size));
    }
}

static void *work(void *argument)
{
    unsigned seed = (unsigned)(uintptr_t)argument;

    pthread_barrier_wait(&start);
    for (unsigned long round = 0; round < rounds; round++) {
        size_t size = SMALLEST + (size_t)rand_r(&seed) % SIZES;
        void *_Atomic *slot = &slots[rand_r(&seed) % SLOTS];
        void *block = rand_r(&seed) % 2 ? malloc(size) : realloc(atomic_exchange(slot, NULL), size);

        free(atomic_exchange(slot, counted(block, size)));
        if (round % 4 == 0)
            pass_token(TOKEN_SIZE + size);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];

    if (argc != 2)
        return 2;
    rounds = strtoul(argv[1], NULL, 10);
    token = counted(malloc(TOKEN_SIZE), TOKEN_SIZE);
    pthread_barrier_init(&start, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            return 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < SLOTS; i++)
        free(slots[i]);
    free(token);
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("%lu %lu\n", made_count, made_bytes);
    return 0;
}
