/* NVIDIA's management library, which is opened at the first call. Any call can take seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define GPU_UUID_SIZE 48

struct nvml_user {
    uint32_t pid;   /* perhaps in another namespace than ours */
    uint64_t bytes; /* 0 if unknown */
};

struct gpu_reading {
    char uuid[GPU_UUID_SIZE];
    uint64_t used_bytes; /* 0 if unknown */
    ARRAY(struct nvml_user) users;
};

/* Fills in all but the UUID. Returns false if there is no usable NVML. For one thread only. */
bool nvml_read_gpu(struct gpu_reading *gpu);
