/* The stand-in's libcuda.so.1. With STANDIN_OLD it is a driver from before the resolver. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heap.h"
#include "standin.h"

/* Each device has only its primary context. */
struct CUctx_st {
    int ordinal, card;
};

static struct CUctx_st contexts[MAX_DEVICES];
static int device_count;
static _Atomic pid_t initialized_by;
static _Atomic CUresult forced_result;
static _Thread_local CUcontext current;

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static int driver_version(void)
{
    return (int)setting("STANDIN_VERSION", 13000);
}

static CUresult enter(const char *name)
{
    ledger_write("call %s\n", name);
    if (forced_result)
        return forced_result;
    return initialized_by == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

/* Opens each call that needs an initialized driver. */
#define ENTER()                                                                                    \
    do {                                                                                           \
        CUresult refusal = enter(__func__);                                                        \
        if (refusal)                                                                               \
            return refusal;                                                                        \
    } while (0)

static CUuuid uuid_of(int card)
{
    CUuuid uuid;

    for (size_t i = 0; i < sizeof(uuid.bytes); i++)
        uuid.bytes[i] = (char)(0xc0 + card + 29 * i);
    return uuid;
}

static void add_device(int card)
{
    CUuuid uuid = uuid_of(card);
    char digits[2 * sizeof(uuid.bytes) + 1];

    for (size_t i = 0; i < sizeof(uuid.bytes); i++)
        snprintf(&digits[2 * i], 3, "%02x", (unsigned char)uuid.bytes[i]);
    ledger_write("device %d %s\n", device_count, digits);
    contexts[device_count] = (struct CUctx_st){.ordinal = device_count, .card = card};
    device_count++;
}

/* The list ends at its first entry that names no card. */
static void find_devices(void)
{
    long cards = setting("STANDIN_CARDS", 2);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");

    if (!list)
        list = "0,1,2,3,4,5,6,7";
    while (device_count < MAX_DEVICES) {
        char *end;
        long card = strtol(list, &end, 10);
        if (end == list || card < 0 || card >= cards)
            break;
        add_device((int)card);
        list = end + (*end == ',');
    }
    if (device_count && heap_open(setting("STANDIN_CAPACITY", 1 << 30)))
        initialized_by = getpid();
}

CUresult cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_once(&once, find_devices);
    return device_count ? enter(__func__) : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = driver_version();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = device_count;
    return CUDA_SUCCESS;
}

static bool is_device(CUdevice device)
{
    return device >= 0 && device < device_count;
}

/* A real query may allocate and change errno, so these do both. */
static void leave_traces(void)
{
    free(malloc(STANDIN_QUERY_NOTE_SIZE));
    errno = ENOTTY;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER();
    leave_traces();
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *uuid = uuid_of(contexts[device].card);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER();
    leave_traces();
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = current->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER();
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER();
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER();
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER();
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!address || !size)
        return CUDA_ERROR_INVALID_VALUE;

    uintptr_t block = heap_allocate(current->ordinal, size);
    if (!block) {
        errno = ENOMEM;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = block;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER();
    if (address && !heap_free(address))
        return CUDA_ERROR_INVALID_VALUE;
    sched_yield(); /* so that other threads get the address before this call has returned */
    return CUDA_SUCCESS;
}

/* The 32-bit forms keep no memory. They show that their arguments arrived whole. */
CUresult cuMemAlloc(CUdeviceptr_v1 *address, unsigned size)
{
    ENTER();
    *address = ~size;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr_v1 address)
{
    ENTER();
    return address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void standin_fail_with(CUresult result)
{
    forced_result = result;
}

CUresult standin_use_device(int ordinal)
{
    CUcontext context;
    CUresult result = cuInit(0);

    if (!result)
        result = cuDevicePrimaryCtxRetain(&context, ordinal);
    return result ? result : cuCtxSetCurrent(context);
}

#ifndef STANDIN_OLD

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    return cuDeviceGetUuid(uuid, device);
}

/* NVIDIA's runtime asks for undocumented tables here, and gives up without them. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    ENTER();
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult future_alloc(int tag, size_t size, CUdeviceptr *address)
{
    return tag == STANDIN_FUTURE_TAG ? cuMemAlloc_v2(address, size) : CUDA_ERROR_INVALID_VALUE;
}

/* The forms of one name stand in order of version. */
static struct entry {
    const char *name;
    int version;
    void *function;
    void **_Atomic last_slot;
} entries[] = {
    {"cuCtxGetCurrent", 4000, cuCtxGetCurrent, NULL},
    {"cuCtxGetDevice", 2000, cuCtxGetDevice, NULL},
    {"cuCtxSetCurrent", 4000, cuCtxSetCurrent, NULL},
    {"cuDeviceGetCount", 2000, cuDeviceGetCount, NULL},
    {"cuDeviceGetUuid", 9020, cuDeviceGetUuid, NULL},
    {"cuDeviceGetUuid", 11040, cuDeviceGetUuid_v2, NULL},
    {"cuDevicePrimaryCtxRetain", 7000, cuDevicePrimaryCtxRetain, NULL},
    {"cuDriverGetVersion", 2020, cuDriverGetVersion, NULL},
    {"cuGetExportTable", 3000, cuGetExportTable, NULL},
    {"cuGetProcAddress", 11030, cuGetProcAddress, NULL},
    {"cuGetProcAddress", 12000, cuGetProcAddress_v2, NULL},
    {"cuInit", 2000, cuInit, NULL},
    {"cuMemAlloc", 2000, cuMemAlloc, NULL},
    {"cuMemAlloc", 3020, cuMemAlloc_v2, NULL},
    {"cuMemAlloc", STANDIN_FUTURE_ABI_VERSION, future_alloc, NULL},
    {"cuMemFree", 2000, cuMemFree, NULL},
    {"cuMemFree", 3020, cuMemFree_v2, NULL},
    {NULL, 0, NULL, NULL},
};

CUresult cuGetProcAddress_v2(const char *name, void **answer, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    CUdriverProcAddressQueryResult outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;

    if (!name || !answer || version > driver_version() ||
        flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    *answer = NULL;
    for (struct entry *entry = entries; entry->name; entry++) {
        if (strcmp(entry->name, name))
            continue;
        entry->last_slot = answer;
        if (entry->version <= version)
            *answer = entry->function;
        outcome =
            *answer ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (status)
        *status = outcome;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **answer, int version, cuuint64_t flags)
{
    return cuGetProcAddress_v2(name, answer, version, flags, NULL);
}

void **standin_answer_slot(const char *base_name)
{
    struct entry *entry = entries;

    while (entry->name && strcmp(entry->name, base_name))
        entry++;
    return entry->last_slot;
}

#endif
