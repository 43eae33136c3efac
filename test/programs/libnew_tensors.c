/* Makes matrices of float32 or int64, as PyTorch would. */
#include <stdio.h>
#include <stdlib.h>

#include "new_tensors.h"

void *alloc_cpu(size_t bytes) __asm__("_ZN3c109alloc_cpuEm");

void *alloc_cpu(size_t bytes)
{
    return malloc(bytes);
}

static struct tensor allocate(struct sizes sizes, int8_t dtype)
{
    void *(*volatile through_the_loader)(size_t) = alloc_cpu;

    return (struct tensor){.data = through_the_loader((size_t)(sizes.items[0] * sizes.items[1]) *
                                                      (dtype == 4 ? 8 : 4))};
}

struct tensor empty(struct sizes sizes, uintptr_t allocator, uint64_t keys, int8_t dtype,
                    uint16_t format)
{
    struct tensor made = allocate(sizes, dtype);

    snprintf(made.arguments, sizeof(made.arguments), "%d %d %d %d %d %d", (int8_t)sizes.items[0],
             (int8_t)sizes.items[1], (int8_t)allocator, (int8_t)keys, dtype, format);
    return made;
}

struct tensor empty_strided(struct sizes sizes, struct sizes strides, uintptr_t allocator,
                            uint64_t keys, int8_t dtype)
{
    struct tensor made = allocate(sizes, dtype);

    snprintf(made.arguments, sizeof(made.arguments), "%d %d %d %d %d %d %d", (int8_t)sizes.items[0],
             (int8_t)sizes.items[1], (int8_t)strides.items[0], (int8_t)strides.items[1],
             (int8_t)allocator, (int8_t)keys, dtype);
    return made;
}
