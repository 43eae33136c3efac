/* Two of PyTorch's functions that make tensors, in C. A struct of this size is returned through a
 * hidden pointer, as at::TensorBase is. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sizes {
    const int64_t *items;
    size_t count;
};

struct tensor {
    void *data;
    char arguments[64]; /* as the function received them */
};

struct tensor empty(struct sizes sizes, uintptr_t allocator, uint64_t keys, int8_t dtype,
                    uint16_t format) __asm__("_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_"
                                             "9AllocatorENS1_14DispatchKeySetE"
                                             "NS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE");
struct tensor empty_strided(
    struct sizes sizes, struct sizes strides, uintptr_t allocator, uint64_t keys,
    int8_t
        dtype) __asm__("_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorE"
                       "NS1_14DispatchKeySetENS1_10ScalarTypeE");
