/* What a space's name says of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_DEVICE (-1)

enum space_kind {
    SPACE_HOST_MEMORY,    /* host, pinned, and any name that this version does not know */
    SPACE_ADDRESSES,      /* mmap, shm, noaccess: address space, which need not be memory in use */
    SPACE_MANAGED,        /* moves between the host and the devices */
    SPACE_DEVICE,         /* cuda:N */
    SPACE_FRAMEWORK_POOL, /* torch:*, tf:* */
    SPACE_DECLARED_POOL,  /* pool:NAME */
};

enum space_kind kind_of_space(const char *name);

/* Addresses that are only reserved, with PROT_NONE. They are never memory. */
bool is_reservation(const char *name);

/* The N of cuda:N, torch:cuda:N and tf:GPU_N_bfc, or NO_DEVICE. */
int64_t device_named_by(const char *name);

/* A pool's blocks lie inside another space's memory, so the two are never summed. */
static inline bool is_pool(enum space_kind kind)
{
    return kind == SPACE_FRAMEWORK_POOL || kind == SPACE_DECLARED_POOL;
}
