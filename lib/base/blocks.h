/* Facts about blocks, spaces and processes that pass unchanged from the hooks to the report. The
 * values are part of the trace format. */
#pragma once

enum block_trait {
    BLOCK_ESTIMATED = 1,      /* its size is an estimate: a CUDA array */
    BLOCK_HAS_HANDLE = 2,     /* it is known by a handle, and has an address only while mapped */
    BLOCK_STREAM_ORDERED = 4, /* from one of the driver's pools, or from a graph */
    BLOCK_REGISTERED = 8,     /* pinned memory that another space holds already */
    BLOCK_FIRST_PIECE = 16,   /* of a mapping cut in two; the other follows in this instant */
    BLOCK_SHARED = 32, /* in `noaccess`: it joins `shm` once it can be accessed, not `mmap` */
    BLOCK_ALL_TRAITS = 63,
};

/* Ways in which a process's calls passed the hooks by. */
enum blind_spot {
    BLIND_TO_MALLOC = 1, /* another allocator came first; newer traces have a loss instead */
    BLIND_TO_THREAD = 2, /* a signal handler left a hook, and its thread stayed muted */
    ALL_BLIND_SPOTS = 3,
};

/* Levels that are read rather than added up. */
enum gauge {
    GAUGE_CAPACITY,    /* of a device */
    GAUGE_DEVICE_FREE, /* at a failure, by the driver's count, which includes other processes */
    /* In a framework's pool, what it has taken from the driver by its own count. In cuda:N, what
     * the driver's own pools hold, in use or spare. */
    GAUGE_RESERVED,
    GAUGE_COUNT,
};
