/* surface SEED THREADS ROUNDS ROUTE...
 *
 * Random calls from the whole of CUDA's memory interface, each by any of the routes, on up to two
 * devices. It uses only what NVIDIA documents, so it also runs on a GPU. It writes a ledger of its
 * own to $PROGRAM_LEDGER, in the stand-in's format. With several threads the order of that ledger
 * means nothing, and no primary context is ended. */
#include "surface.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define SLOTS 32
#define MAX_THREADS 32

/* A real driver or runtime may lack them. */
#pragma weak cuCtxCreate_v4
#pragma weak cudaThreadExit

int device_count;
bool is_alone, is_on_standin;
_Thread_local const char *route;
_Thread_local int device;
_Thread_local CUcontext context;

static char **routes;
static int route_count, ledger, driver_version;
static long rounds;

static _Thread_local unsigned seed;
static _Thread_local struct block blocks[SLOTS];
static _Thread_local CUcontext primaries[MAX_DEVICES], created;
static _Thread_local int retains[MAX_DEVICES], created_on, attachments;

void must(int result, const char *call)
{
    if (result) {
        fprintf(stderr, "error %d by route %s from %s\n", result, route ? route : "none", call);
        exit(1);
    }
}

unsigned draw(unsigned limit)
{
    return rand_r(&seed) % limit;
}

size_t draw_size(void)
{
    return (size_t)(1 + draw(64)) << draw(16);
}

static void note(const char *event, int space, size_t size)
{
    if (space < MAX_DEVICES)
        dprintf(ledger, "%s %d %zu\n", event, space, size);
    else
        dprintf(ledger, "%s %s %zu\n", event, space == PINNED ? "pinned" : "managed", size);
}

bool note_allocation(int result, int space, size_t size)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        must(result, "an allocation");
    note(result ? "refuse" : "alloc", space, size);
    return !result;
}

void note_free(int space, size_t size)
{
    note("free", space, size);
}

CUstream draw_stream(void)
{
    CUstream stream = NULL;

    if (draw(2))
        MUST(cuStreamCreate(&stream, draw(2) ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT));
    return stream;
}

void finish_stream(CUstream stream, bool per_thread)
{
    MUST(cuStreamSynchronize(stream || !per_thread ? stream : CU_STREAM_PER_THREAD));
    if (stream)
        MUST(VIA(cuStreamDestroy_v2)(stream));
}

static void retain_primary(int ordinal)
{
    MUST(cuDevicePrimaryCtxRetain(&primaries[ordinal], ordinal));
    retains[ordinal]++;
}

/* NVIDIA does not say whether a graph's blocks outlast their context. */
static void free_graph_blocks(void)
{
    for (int i = 0; i < SLOTS; i++) {
        if (blocks[i].kind == FROM_GRAPH)
            use_block(&blocks[i]);
    }
}

static void forget_blocks_of(CUcontext ended)
{
    for (int i = 0; i < SLOTS; i++) {
        if (blocks[i].kind != EMPTY && blocks[i].context == ended)
            forget_block(&blocks[i]);
    }
}

static void create_context(void)
{
    unsigned form = draw(driver_version >= 12050 ? 4 : 3);

    if (form == 0)
        MUST(ON_STANDIN(VIA_AT(cuCtxCreate, 2000), VIA_AT(cuCtxCreate_v2, 3020))(&created, 0,
                                                                                 device));
    else if (form == 1)
        MUST(VIA_AT(cuCtxCreate_v2, 3020)(&created, 0, device));
    else if (form == 2)
        MUST(VIA_AT(cuCtxCreate_v3, 11040)(&created, NULL, 0, 0, device));
    else
        MUST(VIA_AT(cuCtxCreate_v4, 12050)(&created, NULL, 0, device));
    created_on = device;
    attachments = 1;
}

static void change_created_context(void)
{
    unsigned choice = draw(5);
    CUcontext same;

    free_graph_blocks();
    if (choice == 0) {
        MUST(VIA(cuCtxAttach)(&same, 0));
        attachments++;
    } else if (choice <= 2 || attachments > 1) {
        MUST(VIA(cuCtxDetach)(created));
        attachments--;
    } else {
        MUST((choice == 3 ? ON_STANDIN(VIA_AT(cuCtxDestroy, 2000), cuCtxDestroy_v2)
                          : VIA(cuCtxDestroy_v2))(created));
        attachments = 0;
    }
    if (!attachments) {
        forget_blocks_of(created);
        created = NULL;
    }
}

/* A runtime may hold a reference of its own, so only the driver knows whether ours was the last. */
static bool release_primary(void)
{
    unsigned flags;
    int is_active;

    for (; retains[device]; retains[device]--)
        MUST((draw(2) ? VIA_AT(cuDevicePrimaryCtxRelease, 7000)
                      : VIA(cuDevicePrimaryCtxRelease_v2))(device));
    MUST(cuDevicePrimaryCtxGetState(device, &flags, &is_active));
    return !is_active;
}

static void end_primary_context(void)
{
    bool has_ended = true;

    free_graph_blocks();
    if (draw(3) == 0)
        has_ended = release_primary();
    else if (draw(2))
        MUST(BY_LAYER(VIA_AT(cuDevicePrimaryCtxReset, 7000)(device),
                      ON_STANDIN(VIA(cudaThreadExit), VIA(cudaDeviceReset))()));
    else
        MUST(BY_LAYER(VIA(cuDevicePrimaryCtxReset_v2)(device), VIA(cudaDeviceReset)()));
    if (has_ended)
        forget_blocks_of(primaries[device]);
    retain_primary(device);
}

static void change_contexts(void)
{
    if (context == created)
        change_created_context();
    else if (!created && draw(4))
        create_context();
    else if (is_alone && draw(2))
        end_primary_context();
}

/* Only a pooled block or virtual memory can be used from any context. */
static void choose_context(const struct block *block)
{
    context = block->context;
    if (!context)
        context = created && draw(3) == 0 ? created : primaries[draw(device_count)];
    device = context == created ? created_on : context != primaries[0];
    MUST(cuCtxSetCurrent(context));
}

static void play_round(void)
{
    static void (*const makers[])(struct block *) = {make_plain,  make_pitched,    make_managed,
                                                     make_pinned, make_registered, make_array,
                                                     make_pooled, make_virtual,    make_by_graph};
    struct block *block = &blocks[draw(SLOTS)];

    route = routes[draw(route_count)];
    choose_context(block);
    if (draw(12) == 0)
        change_contexts();
    else if (block->kind == EMPTY)
        makers[draw(sizeof(makers) / sizeof(*makers))](block);
    else
        use_block(block);
}

static void *work(void *first_seed)
{
    seed = (uintptr_t)first_seed;
    for (int ordinal = 0; ordinal < device_count; ordinal++)
        retain_primary(ordinal);
    for (long round = 0; round < rounds; round++)
        play_round();
    return NULL;
}

static void note_device(int ordinal)
{
    CUuuid uuid;
    char name[256];

    MUST(cuDeviceGetName(name, sizeof(name), ordinal));
    is_on_standin = strstr(name, "stand-in");
    MUST(cuDeviceGetUuid_v2(&uuid, ordinal));
    dprintf(ledger, "device %d ", ordinal);
    for (size_t i = 0; i < sizeof(uuid.bytes); i++)
        dprintf(ledger, "%02x", (unsigned char)uuid.bytes[i]);
    dprintf(ledger, "\n");
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    const char *path = getenv("PROGRAM_LEDGER");

    CHECK(argc > 4 && path);
    long first_seed = strtol(argv[1], NULL, 10) * MAX_THREADS;
    long thread_count = strtol(argv[2], NULL, 10);
    is_alone = thread_count == 1;
    rounds = strtol(argv[3], NULL, 10);
    routes = argv + 4;
    route_count = argc - 4;
    ledger = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
    CHECK(thread_count <= MAX_THREADS && ledger >= 0);

    MUST(cuInit(0));
    MUST(cuDriverGetVersion(&driver_version));
    MUST(cuDeviceGetCount(&device_count));
    if (device_count > 2)
        device_count = 2;
    for (int ordinal = 0; ordinal < device_count; ordinal++)
        note_device(ordinal);

    for (long i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)(first_seed + i)) == 0);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);

    /* What is live now stays live: a runtime's exit handler may end its contexts. */
    _exit(0);
}
