/* A fake of JAX's CUDA plugin, which is known by its file name alone. */
#include <stddef.h>
#include <stdint.h>

uint64_t reserve(int (*allocate)(uint64_t *, size_t), size_t bytes);

uint64_t reserve(int (*allocate)(uint64_t *, size_t), size_t bytes)
{
    uint64_t address = 0;

    return allocate(&address, bytes) ? 0 : address;
}
