/* Arrays whose memory comes from cuMemCreate. Such an array keeps that memory alive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One that is not sparse is mapped as a whole. */
void vmm_add_array(uint64_t key, bool is_sparse);

/* Ignores any other key. */
void vmm_remove_array(uint64_t key, uint64_t intent);
