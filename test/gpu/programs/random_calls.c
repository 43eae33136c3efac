/* random_calls SEED THREADS turns|race ROUTE...
 *
 * Threads allocate and free each other's blocks on two devices, each call by any of the routes.
 * With `turns` no two calls overlap. With `race` they do, and nobody can say what the peak was; so
 * each device is then filled beyond anything that the race could reach. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "routes.h"

#define DEVICES 2
#define SLOTS 64
#define CALLS_PER_THREAD 600
#define LARGEST_BLOCK (1 << 20)
#define MAX_ROUTES 32
#define MAX_THREADS 64

static struct route routes[MAX_ROUTES];
static int route_count;
static _Atomic CUdeviceptr slots[SLOTS];
static bool take_turns;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static size_t random_size(unsigned *seed)
{
    switch (rand_r(seed) % 32) {
    case 0:
        return 0;
    case 1:
        return ((size_t)1 << 40) + rand_r(seed); /* beyond any capacity, and beyond 32 bits */
    default:
        return (size_t)(1 + rand_r(seed) % 32) * (LARGEST_BLOCK / 32 >> rand_r(seed) % 16);
    }
}

static void random_call(unsigned *seed)
{
    const struct route *route = &routes[rand_r(seed) % route_count];
    CUdeviceptr address = 0;

    CHECK(standin_use_device(rand_r(seed) % DEVICES) == CUDA_SUCCESS);
    if (rand_r(seed) % 4) {
        size_t size = random_size(seed);
        int result = route_alloc(route, &address, size);
        CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY || size == 0);
    }
    address = atomic_exchange(&slots[rand_r(seed) % SLOTS], address);
    if (address && rand_r(seed) % 16 == 0)
        CHECK(route_free(route, address + 1) == CUDA_ERROR_INVALID_VALUE);
    CHECK(route_free(&routes[rand_r(seed) % route_count], address) == CUDA_SUCCESS);
}

static void *work(void *seed)
{
    for (int i = 0; i < CALLS_PER_THREAD; i++) {
        if (take_turns)
            pthread_mutex_lock(&turn);
        random_call(seed);
        if (take_turns)
            pthread_mutex_unlock(&turn);
    }
    return NULL;
}

static void set_peaks(void)
{
    for (int device = 0; device < DEVICES; device++) {
        CUdeviceptr address = 0;
        CHECK(standin_use_device(device) == CUDA_SUCCESS);
        CHECK(route_alloc(&routes[0], &address, (SLOTS + 2 * MAX_THREADS) * LARGEST_BLOCK) == 0);
        CHECK(route_free(&routes[0], address) == CUDA_SUCCESS);
    }
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    unsigned seeds[MAX_THREADS];

    CHECK(argc > 4 && argc - 4 <= MAX_ROUTES);
    long seed = strtol(argv[1], NULL, 10), thread_count = strtol(argv[2], NULL, 10);
    CHECK(thread_count <= MAX_THREADS);
    take_turns = !strcmp(argv[3], "turns");
    for (int i = 4; i < argc; i++)
        routes[route_count++] = route_open(argv[i]);

    for (int i = 0; i < thread_count; i++) {
        seeds[i] = seed * MAX_THREADS + i;
        CHECK(pthread_create(&threads[i], NULL, work, &seeds[i]) == 0);
    }
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    if (!take_turns)
        set_peaks();
    return 0;
}
