/* NVTX finds a linked tool through a hidden variable, whose address appears only in its machine
 * code. Without a tool, that variable lies in .bss and is null. Apart from it, the search loads
 * only the table's slots. */
#include "nvtx_search.h"

#include <string.h>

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

enum place {
    ELSEWHERE,
    IN_DATA,
    IN_BSS
};

static enum place place_of_word(const struct object *object, const uintptr_t *word)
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
        enum place place = word ? place_of_word(object, word) : ELSEWHERE;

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
