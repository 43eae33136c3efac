#include "heap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

struct range {
    struct range *next; /* in order of address */
    uintptr_t address;
    size_t size;
};

static struct range *ranges;
static uintptr_t arena, arena_end;
static size_t space_capacity, used[SPACES];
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

void ledger_write_bytes(const char *event, int space, size_t bytes)
{
    if (space < MAX_DEVICES)
        ledger_write("%s %d %zu\n", event, space, bytes);
    else
        ledger_write("%s %s %zu\n", event, space == PINNED ? "pinned" : "managed", bytes);
}

bool heap_open(size_t capacity)
{
    /* Roomy, so that a request fails for the capacity and never for want of a gap. */
    size_t length = 64 * capacity + ((size_t)4 << 30);
    void *start = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    space_capacity = capacity;
    arena = (uintptr_t)start;
    arena_end = arena + length;
    return start != MAP_FAILED;
}

size_t heap_capacity(void)
{
    return space_capacity;
}

size_t heap_room(int space)
{
    return space_capacity - used[space];
}

bool heap_charge(int space, size_t size)
{
    if (size > heap_room(space)) {
        ledger_write_bytes("refuse", space, size);
        errno = ENOMEM;
        return false;
    }
    free(malloc(STANDIN_BLOCK_NOTE_SIZE));
    used[space] += size;
    ledger_write_bytes("alloc", space, size);
    return true;
}

void heap_refund(int space, size_t size)
{
    used[space] -= size;
    ledger_write_bytes("free", space, size);
}

static uintptr_t align(uintptr_t address, size_t alignment)
{
    return (address + alignment - 1) / alignment * alignment;
}

uintptr_t heap_take_addresses(size_t size, size_t alignment)
{
    uintptr_t address = align(arena, alignment);
    struct range **link = &ranges;

    if (size > arena_end - arena)
        return 0;
    for (; *link && (*link)->address < address + size; link = &(*link)->next)
        address = align((*link)->address + (*link)->size, alignment);

    struct range *range = address + size <= arena_end ? malloc(sizeof(*range)) : NULL;
    if (!range)
        return 0;
    *range = (struct range){.next = *link, .address = address, .size = size};
    *link = range;
    return address;
}

bool heap_return_addresses(uintptr_t address)
{
    for (struct range **link = &ranges; *link; link = &(*link)->next) {
        struct range *range = *link;
        if (range->address == address) {
            *link = range->next;
            free(range);
            return true;
        }
    }
    return false;
}

void heap_expose(uintptr_t address, size_t size)
{
    size_t offset = address % getpagesize();

    if (mprotect((void *)(address - offset), size + offset, PROT_READ | PROT_WRITE))
        abort();
}
