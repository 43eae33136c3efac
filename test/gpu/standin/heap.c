#include "heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

#define ALIGNMENT 256

struct block {
    struct block *next; /* in order of address */
    uintptr_t address;
    size_t size;
    int device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks;
static uintptr_t arena, arena_end;
static size_t device_capacity, used[MAX_DEVICES];
static int ledger = -1;

__attribute__((constructor)) static void open_ledger(void)
{
    const char *path = getenv("STANDIN_LEDGER");

    if (path)
        ledger = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
}

void ledger_write(const char *format, ...)
{
    char line[128];
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    if (ledger >= 0 && write(ledger, line, length) != length)
        abort();
}

bool heap_open(size_t capacity)
{
    /* Roomy, so that a request fails for the capacity and never for want of a gap. */
    size_t length = 4 * capacity * MAX_DEVICES;
    void *start = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    device_capacity = capacity;
    arena = (uintptr_t)start;
    arena_end = arena + length;
    return start != MAP_FAILED;
}

static uintptr_t place(int device, size_t size)
{
    uintptr_t address = arena;
    struct block **link = &blocks;

    if (size > device_capacity - used[device])
        return 0;
    for (; *link && (*link)->address - address < size; link = &(*link)->next)
        address = ((*link)->address + (*link)->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

    struct block *block = size <= arena_end - address ? malloc(STANDIN_BLOCK_NOTE_SIZE) : NULL;
    if (!block)
        return 0;
    *block = (struct block){.next = *link, .address = address, .size = size, .device = device};
    *link = block;
    used[device] += size;
    return address;
}

uintptr_t heap_allocate(int device, size_t size)
{
    pthread_mutex_lock(&lock);
    uintptr_t address = place(device, size);
    ledger_write("%s %d %zu\n", address ? "alloc" : "refuse", device, size);
    pthread_mutex_unlock(&lock);
    return address;
}

bool heap_free(uintptr_t address)
{
    struct block **link = &blocks;

    pthread_mutex_lock(&lock);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct block *block = *link;
    bool found = block;
    if (found) {
        *link = block->next;
        used[block->device] -= block->size;
        ledger_write("free %d %zu\n", block->device, block->size);
        free(block);
    }
    pthread_mutex_unlock(&lock);
    return found;
}
