#include "nvtx_clients.h"

#include <stdatomic.h>
#include <string.h>
#include <unwind.h>

#include "../loader/symbols.h"
#include "../own_work.h"
#include "base/memory.h"

/* There are at most this many frames between the getenv hook and the function that starts NVTX. */
#define MAX_FRAMES 8

/* The functions that start NVTX, for the most recent objects that do not set NVTX_STARTED. They are
 * remembered because another thread may still be inside one after the table has been
 * overwritten. */
static _Atomic uintptr_t starters[512];
static _Atomic unsigned starter_count;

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

/* Recognises the older NVTX, libnvToolsExt, which contains the entry point's name in order to look
 * it up. A tool contains that name too, but also defines the symbol. */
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

/* Calls `matches` for each function in the table, until it returns true. */
static bool find_call(const struct nvtx_globals *globals, bool (*matches)(uintptr_t, uintptr_t),
                      uintptr_t key)
{
    for (NvtxCallbackModule module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; module++) {
        NvtxFunctionTable table;
        unsigned size = 0;

        globals->callbacks.GetModuleFunctionTable(module, &table, &size);
        for (unsigned id = 0; id < size; id++) {
            uintptr_t held = table[id] ? (uintptr_t)*table[id] : 0;

            if (held && matches(held, key))
                return true;
        }
    }
    return false;
}

static bool is_wanted(uintptr_t held, uintptr_t function)
{
    return held == function || !function;
}

bool nvtx_has_call(const struct nvtx_globals *globals, uintptr_t function)
{
    return find_call(globals, is_wanted, function);
}

static bool is_starter(uintptr_t function)
{
    for (size_t index = 0; index < COUNT_OF(starters); index++) {
        if (starters[index] == function)
            return true;
    }
    return false;
}

static bool keep_starter(uintptr_t function, uintptr_t object)
{
    if (object_holds((const struct object *)object, (void *)function) && !is_starter(function))
        starters[starter_count++ % COUNT_OF(starters)] = function;
    return false;
}

struct starter_search {
    const struct nvtx_globals *globals;
    unsigned frames;
    bool is_found;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct starter_search *walk = argument;
    uintptr_t function = _Unwind_GetRegionStart(frame);

    walk->is_found =
        function &&
        ((walk->globals->progress == NVTX_FRESH && nvtx_has_call(walk->globals, function)) ||
         is_starter(function));
    return walk->is_found || ++walk->frames == MAX_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Until NVTX has started, its table holds the functions that start it. */
static bool is_called_through_table(const struct nvtx_globals *globals)
{
    struct starter_search walk = {.globals = globals};
    struct own_work work = own_work_begin();

    _Unwind_Backtrace(look_at_frame, &walk);
    own_work_end(work);
    return walk.is_found;
}

bool nvtx_is_asking(const struct object *object)
{
    const struct nvtx_globals *globals = find_globals(object);

    if (!globals)
        return looks_up_entry_point(object);
    if (globals->progress == NVTX_STARTED)
        return true;
    if (!is_called_through_table(globals))
        return false;
    find_call(globals, keep_starter, (uintptr_t)object);
    return true;
}

/* ---- Whether a tool is linked in */

/* NVTX finds a linked tool through a hidden variable, whose address appears only in its machine
 * code. Without a tool, that variable lies in .bss and is null. Apart from it, the search loads
 * only the table's slots. */

#if defined(__x86_64__)

/* A function's entry in the unwind tables. */
struct frame_description {
    uint32_t size, common_part;
    int32_t start; /* relative to this field */
    uint32_t length;
};

struct frame_bases {
    void *text, *data;
    const uint8_t *function;
};

/* libgcc's, which no header declares. */
const struct frame_description *
find_description(const void *address, struct frame_bases *bases) __asm__("_Unwind_Find_FDE");

/* mov OFFSET(%rip), %r64 */
#define LOAD_SIZE 7

static const uintptr_t *word_loaded_by(const uint8_t *code)
{
    int32_t offset;

    if ((code[0] & 0xFB) != 0x48 || code[1] != 0x8B || (code[2] & 0xC7) != 0x05)
        return NULL;
    memcpy(&offset, code + 3, sizeof(offset));
    return (const uintptr_t *)((uintptr_t)code + LOAD_SIZE + offset);
}

enum data_section {
    ELSEWHERE,
    IN_DATA,
    IN_BSS
};

static enum data_section place_of_word(const struct object *object, const uintptr_t *word)
{
    for (size_t index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];
        uintptr_t offset = (uintptr_t)word - object->base - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && offset < segment->p_memsz &&
            (uintptr_t)word % sizeof(*word) == 0)
            return offset < segment->p_filesz ? IN_DATA : IN_BSS;
    }
    return ELSEWHERE;
}

static bool is_slot(const struct nvtx_globals *globals, const void *word)
{
    for (NvtxCallbackModule module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; module++) {
        NvtxFunctionTable table;
        unsigned size = 0;

        globals->callbacks.GetModuleFunctionTable(module, &table, &size);
        for (unsigned id = 0; id < size; id++) {
            if ((const void *)table[id] == word)
                return true;
        }
    }
    return false;
}

bool nvtx_lacks_linked_tool(const struct nvtx_globals *globals, const struct object *object,
                            const void *in_search)
{
    struct frame_bases bases;
    const struct frame_description *description = find_description(in_search, &bases);
    bool loads_null = false;

    if (!description || !object_holds(object, in_search) ||
        (uintptr_t)&description->start + description->start != (uintptr_t)bases.function)
        return false;
    for (size_t at = 0; at + LOAD_SIZE <= description->length; at++) {
        const uintptr_t *word = word_loaded_by(bases.function + at);
        enum data_section place = word ? place_of_word(object, word) : ELSEWHERE;

        if (place != ELSEWHERE && *word && !is_slot(globals, word))
            return false;
        loads_null |= place == IN_BSS;
    }
    return loads_null;
}

#else

bool nvtx_lacks_linked_tool(const struct nvtx_globals *globals, const struct object *object,
                            const void *in_search)
{
    (void)globals;
    (void)object;
    (void)in_search;
    return false;
}

#endif
