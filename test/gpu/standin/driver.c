/* The stand-in's libcuda.so.1: its start, its lock and its devices. */
#include "driver.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int cards_in_use[MAX_DEVICES], device_count;
static _Atomic pid_t initialized_by;
static _Atomic CUresult forced_result;
static _Thread_local bool yields;

long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

int driver_version(void)
{
    return (int)setting("STANDIN_VERSION", 13000);
}

void *new_object(size_t size)
{
    void *object = calloc(1, size);

    if (!object)
        abort();
    return object;
}

CUresult enter(const char *name)
{
    ledger_write("call %s\n", name);
    TRY(forced_result);
    REQUIRE(initialized_by == getpid(), NOT_INITIALIZED);
    pthread_mutex_lock(&lock);
    return CUDA_SUCCESS;
}

void leave(const CUresult *refusal)
{
    if (!*refusal)
        pthread_mutex_unlock(&lock);
    if (yields)
        sched_yield();
    yields = false;
}

void yield_on_leaving(void)
{
    yields = true;
}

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
    cards_in_use[device_count++] = card;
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
    REQUIRE(device_count, NO_DEVICE);
    ENTER();
    return CUDA_SUCCESS;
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

bool is_device(CUdevice device)
{
    return device >= 0 && device < device_count;
}

void leave_traces(void)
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
    *uuid = uuid_of(cards_in_use[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    return cuDeviceGetUuid(uuid, device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    REQUIRE(is_device(ordinal), INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER();
    REQUIRE(is_device(device), INVALID_DEVICE);
    snprintf(name, length, "the stand-in, which is no GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER();
    REQUIRE(is_device(device), INVALID_DEVICE);
    *value = attribute == CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY ||
             attribute == CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED ||
             attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED ||
             attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER();
    leave_traces();
    REQUIRE(is_device(device), INVALID_DEVICE);
    *bytes = heap_capacity();
    return CUDA_SUCCESS;
}

int space_at(const CUmemLocation *location)
{
    if (location->type == CU_MEM_LOCATION_TYPE_DEVICE)
        return is_device(location->id) ? location->id : -1;
    if ((int)location->type == STANDIN_LOCALITY_DOMAIN)
        return is_device(location->id & 0xff) ? location->id & 0xff : -1;
    return location->type == CU_MEM_LOCATION_TYPE_INVALID ? -1 : PINNED;
}

void standin_fail_with(CUresult result)
{
    forced_result = result;
}
