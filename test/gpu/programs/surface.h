/* What the files of the `surface` program share. All its variables are one thread's own. */
#pragma once

#include "routes.h"

#define MAX_DEVICES 8

/* A space is one of these or a device's ordinal. */
enum {
    PINNED = MAX_DEVICES,
    MANAGED
};

enum kind {
    EMPTY,
    PLAIN, /* also pitched or managed */
    HOST,
    REGISTERED,
    ARRAY,
    MIPMAP,
    POOLED,
    FROM_GRAPH,
    VIRTUAL,
};

struct block {
    enum kind kind;
    int space;
    size_t size;
    CUcontext context; /* whose end frees it, if any */
    union {
        CUdeviceptr address; /* for virtual memory, of room for two mappings */
        void *pointer;
    };
    CUmemGenericAllocationHandle handle;
    int references;
    bool is_mapped[2];
};

extern int device_count;
extern bool is_alone; /* there is one thread */
extern _Thread_local const char *route;
extern _Thread_local int device;
extern _Thread_local CUcontext context;

/* For a call that a real driver or runtime may refuse, or no longer have. */
#define ON_STANDIN(old_call, otherwise) (is_on_standin ? (old_call) : (otherwise))
extern bool is_on_standin;

/* A call by the current route: at its newest ABI, at an ABI that has a rival, and in either form.
 */
#define VIA(symbol) VIA_AT(symbol, 0)
#define VIA_AT(symbol, version)                                                                    \
    ((__typeof__(symbol) *)route_function(route, #symbol, version, symbol))
#define VIA_FORM(symbol, per_thread) ((per_thread) ? VIA(symbol##_ptsz) : VIA(symbol))

#define BY_LAYER(driver_call, runtime_call)                                                        \
    (route_is_runtime(route) ? (int)(runtime_call) : (int)(driver_call))

#define MUST(call) must((int)(call), #call)
void must(int result, const char *call);

/* From 0 to one less than the limit. */
unsigned draw(unsigned limit);
size_t draw_size(void);

/* Enters an allocation in the ledger by its result, and returns whether it was made. Only a lack of
 * memory may have stopped it. */
bool note_allocation(int result, int space, size_t size);
void note_free(int space, size_t size);

/* A stream of the thread's own, or NULL. finish_stream() waits for it. */
CUstream draw_stream(void);
void finish_stream(CUstream stream, bool per_thread);

/* Each fills an empty block, unless there is too little room. */
void make_plain(struct block *block);
void make_pitched(struct block *block);
void make_managed(struct block *block);
void make_pinned(struct block *block);
void make_registered(struct block *block);
void make_array(struct block *block);
void make_pooled(struct block *block);
void make_virtual(struct block *block);
void make_by_graph(struct block *block);

/* Frees it. Virtual memory instead takes one step, which may be its last. */
void use_block(struct block *block);

/* After it has gone, with or without a call. */
void forget_block(struct block *block);

void free_by_graph(CUdeviceptr address);
