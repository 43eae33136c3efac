/* Arrays whose memory comes from cuMemCreate. Such an array keeps that memory alive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An array that is not sparse is always mapped as a whole. */
void vmm_add_array(uint64_t key, bool is_sparse);

/* Does nothing if the key is not that of such an array. */
void vmm_remove_array(uint64_t key, uint64_t intent);
