#include "nvtx_clients.h"

#include <stdatomic.h>
#include <string.h>
#include <unwind.h>

#include "../loader/symbols.h"
#include "../own_work.h"
#include "base/memory.h"

/* From the getenv hook to the function that starts NVTX there are at most this many. */
#define MOST_FRAMES 8

/* The latest calls that were found to be NVTX's. Another thread may make the same one after the
 * signs below have gone. */
static const void *_Atomic known_calls[16];
static _Atomic unsigned known_count;

static bool are_globals(const struct object *object, const struct nvtx_globals *globals)
{
    return globals->callbacks.struct_size == sizeof(globals->callbacks) &&
           globals->version.struct_size == sizeof(globals->version) &&
           globals->version.version == NVTX_VERSION && globals->progress <= NVTX_COMPLETE &&
           object_holds(object, (void *)globals->callbacks.GetModuleFunctionTable);
}

struct nvtx_globals *nvtx_globals_around(const void *callbacks, struct object *object)
{
    struct nvtx_globals *globals =
        (void *)((uintptr_t)callbacks - offsetof(struct nvtx_globals, callbacks));

    return object_holding(globals, object) && object_holds(object, globals + 1) &&
                   are_globals(object, globals)
               ? globals
               : NULL;
}

static const struct nvtx_globals *find_globals(const struct object *object)
{
    const size_t step = _Alignof(struct nvtx_globals);

    for (size_t index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];
        uintptr_t start = object->base + segment->p_vaddr, end = start + segment->p_filesz;

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        for (uintptr_t at = (start + step - 1) & -step; at + sizeof(struct nvtx_globals) <= end;
             at += step) {
            if (are_globals(object, (const void *)at))
                return (const void *)at;
        }
    }
    return NULL;
}

/* As libnvToolsExt does, which is the older NVTX. A tool has the name too, but defines it. */
static bool looks_up_entry_point(const struct object *object)
{
    if (object_symbol(object, NVTX_ENTRY_POINT))
        return false;
    for (size_t index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
            memmem((void *)(object->base + segment->p_vaddr), segment->p_filesz, NVTX_ENTRY_POINT,
                   sizeof(NVTX_ENTRY_POINT)))
            return true;
    }
    return false;
}

bool nvtx_has_call(const struct nvtx_globals *globals, uintptr_t function)
{
    for (NvtxCallbackModule module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; module++) {
        NvtxFunctionTable table;
        unsigned size = 0;

        globals->callbacks.GetModuleFunctionTable(module, &table, &size);
        for (unsigned id = 0; id < size; id++) {
            uintptr_t held = table[id] ? (uintptr_t)*table[id] : 0;

            if (held && (held == function || !function))
                return true;
        }
    }
    return false;
}

struct walk {
    const struct nvtx_globals *globals;
    unsigned frames;
    bool is_found;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct walk *walk = argument;
    uintptr_t function = _Unwind_GetRegionStart(frame);

    walk->is_found = function && nvtx_has_call(walk->globals, function);
    return walk->is_found || ++walk->frames == MOST_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Until NVTX has started, its table holds the functions that start it. */
static bool is_called_through_table(const struct nvtx_globals *globals)
{
    struct walk walk = {.globals = globals};
    struct own_work work = own_work_begin();

    _Unwind_Backtrace(look_at_frame, &walk);
    own_work_end(work);
    return walk.is_found;
}

bool nvtx_is_asking(const struct object *object, const void *call)
{
    const struct nvtx_globals *globals = find_globals(object);

    if (!globals)
        return looks_up_entry_point(object);

    unsigned progress = globals->progress;
    if (progress == NVTX_STARTED || (progress == NVTX_FRESH && is_called_through_table(globals))) {
        known_calls[known_count++ % COUNT_OF(known_calls)] = call;
        return true;
    }
    for (size_t index = 0; index < COUNT_OF(known_calls); index++) {
        if (known_calls[index] == call)
            return true;
    }
    return false;
}
