/* A driver that takes its addresses as NVIDIA's does. A device's block lies in a reservation that
 * is never touched, and a pinned one in a mapping that replaces a part of another. It is no GPU.
 *
 * MAPPING_DRIVER_PAGES=private or =file chooses other pages than shared anonymous ones. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE ((size_t)512 << 20)
#define OUT_OF_MEMORY 2

int cuCtxGetDevice(int *device);
int cuCtxGetCurrent(void **context);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuMemAlloc_v2(void **block, size_t size);
int cuMemHostAlloc(void **block, size_t size, unsigned flags);
int cuMemAllocManaged(void **block, size_t size, unsigned flags);
int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags);

int cuCtxGetDevice(int *device)
{
    return *device = 0;
}

int cuCtxGetCurrent(void **context)
{
    static char only_context;

    *context = &only_context;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = (size_t)80 << 30;
    return device;
}

static int reserve(void **block, size_t size)
{
    *block = mmap(NULL, size + PIECE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *block == MAP_FAILED ? OUT_OF_MEMORY : 0;
}

static bool uses(const char *pages)
{
    const char *chosen = getenv("MAPPING_DRIVER_PAGES");

    return chosen && strcmp(chosen, pages) == 0;
}

static int map_pages(void **block, size_t size)
{
    int file = uses("file") ? memfd_create("device", 0) : -1;
    int flags = (uses("private") ? MAP_PRIVATE : MAP_SHARED) | (file < 0 ? MAP_ANONYMOUS : 0);

    if (reserve(block, size) || (file >= 0 && ftruncate(file, (off_t)size) != 0) ||
        mmap(*block, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) == MAP_FAILED)
        return OUT_OF_MEMORY;
    if (file >= 0)
        close(file);
    memset(*block, 1, size);
    return 0;
}

int cuMemAlloc_v2(void **block, size_t size)
{
    return reserve(block, size);
}

int cuMemHostAlloc(void **block, size_t size, unsigned flags)
{
    (void)flags;
    return map_pages(block, size);
}

int cuMemAllocManaged(void **block, size_t size, unsigned flags)
{
    (void)flags;
    return map_pages(block, size);
}

int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    (void)flags;
    memset(memory, 1, size);
    return 0;
}
