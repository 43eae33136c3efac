#include "collect/sampling/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The few parts of NVML's ABI that are needed. Its header is not part of every CUDA toolkit. */
#define NVML_INSUFFICIENT_SIZE 7
#define NVML_UNKNOWN UINT64_MAX

struct nvml_process {
    unsigned pid;
    uint64_t bytes;
    unsigned gpu_instance, compute_instance;
};

struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

#define FIRST_USERS 64
#define MAX_USERS 65536

static struct {
    bool tried, ready;
    int (*find)(const char *uuid, void **device);
    int (*list)(void *device, unsigned *count, struct nvml_process *processes);
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*memory_v2)(void *device, struct nvml_memory_v2 *memory);
} nvml;

static bool open_nvml(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);

    if (!library)
        return false;

    int (*init)(void) = dlsym(library, "nvmlInit_v2");
    nvml.find = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.list = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.memory_v2 = dlsym(library, "nvmlDeviceGetMemoryInfo_v2");
    return init && nvml.find && init() == 0;
}

/* The driver gives a MIG instance's UUID without saying that it is one. */
static bool find_device(const char *uuid, void **device)
{
    char as_instance[GPU_UUID_SIZE + 4];

    snprintf(as_instance, sizeof(as_instance), "MIG%s", uuid + strcspn(uuid, "-"));
    return nvml.find(uuid, device) == 0 || nvml.find(as_instance, device) == 0;
}

/* The _v2 call leaves out the driver's reserved memory, as nvidia-smi does. */
static uint64_t used_bytes(void *device)
{
    struct nvml_memory_v2 newer = {.version = sizeof(newer) | 2U << 24};
    struct nvml_memory older = {0};

    if (nvml.memory_v2 && nvml.memory_v2(device, &newer) == 0)
        return newer.used;
    return nvml.memory && nvml.memory(device, &older) == 0 ? older.used : 0;
}

static uint64_t known_or_0(uint64_t bytes)
{
    return bytes == NVML_UNKNOWN ? 0 : bytes;
}

static void list_users(void *device, struct gpu_reading *gpu)
{
    int result = NVML_INSUFFICIENT_SIZE;

    for (unsigned room = FIRST_USERS; result == NVML_INSUFFICIENT_SIZE && room <= MAX_USERS;
         room *= 4) {
        /* Allocate twice the room, because some drivers have written longer entries than they
         * should. */
        struct nvml_process *processes = must_calloc(2 * (size_t)room, sizeof(*processes));
        unsigned count = room;

        result = nvml.list(device, &count, processes);
        for (unsigned i = 0; result == 0 && i < count && i < room; i++)
            ARRAY_PUSH(gpu->users,
                       (struct nvml_user){processes[i].pid, known_or_0(processes[i].bytes)});
        free(processes);
    }
}

bool nvml_read_gpu(struct gpu_reading *gpu)
{
    void *device = NULL;

    if (!nvml.tried)
        nvml.ready = open_nvml();
    nvml.tried = true;
    gpu->used_bytes = gpu->users.count = 0;
    if (nvml.ready && find_device(gpu->uuid, &device)) {
        gpu->used_bytes = known_or_0(used_bytes(device));
        if (nvml.list)
            list_users(device, gpu);
    }
    return nvml.ready;
}
