/* Runs the hooks' cleanups when an exception or a thread's cancellation passes through them.
 *
 * libgcc_s would normally do that. But linking to it would load the system's copy into every
 * process, and a plugin that brings a newer one, as conda's and Spack's do, would then fail to
 * load. So this file calls whichever unwinder is handling the exception. If that one exports no
 * functions, a private, statically linked copy of libgcc's unwinder is used. The hooks that inspect
 * their callers use the private copy too. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unwind.h>

#include "hooks.h"
#include "loader/symbols.h"
#include "next.h"
#include "record/record.h"

/* How a table of call sites writes its numbers. */
#define ENCODING_OMITTED 0xFF
#define ENCODING_LEB128 0x01

typedef void resume_function(struct _Unwind_Exception *exception);

struct unwinder {
    __typeof__(_Unwind_GetLanguageSpecificData) *get_table;
    __typeof__(_Unwind_GetRegionStart) *get_function;
    __typeof__(_Unwind_GetIPInfo) *get_address;
    __typeof__(_Unwind_SetIP) *set_address;
    __typeof__(_Unwind_SetGR) *set_register;
    resume_function *resume;
};

/* The linker's --wrap option sends the cleanups' calls of _Unwind_Resume to resume_unwinding(). */
resume_function private_resume __asm__("__real__Unwind_Resume");
resume_function resume_unwinding __asm__("__wrap__Unwind_Resume");

/* The _Unwind_Resume of the unwinder that started the running cleanup. */
static THREAD_LOCAL resume_function *resume;

__attribute__((used)) void resume_unwinding(struct _Unwind_Exception *exception)
{
    resume(exception);
}

static _Unwind_Reason_Code stop_walking(struct _Unwind_Context *frame, void *unused)
{
    (void)frame;
    (void)unused;
    return _URC_END_OF_STACK;
}

static struct unwinder unwinder_at(const void *address)
{
    struct object object;

    if (object_holding(address, &object)) {
        struct unwinder its = {
            object_function(&object, "_Unwind_GetLanguageSpecificData"),
            object_function(&object, "_Unwind_GetRegionStart"),
            object_function(&object, "_Unwind_GetIPInfo"),
            object_function(&object, "_Unwind_SetIP"),
            object_function(&object, "_Unwind_SetGR"),
            object_function(&object, "_Unwind_Resume"),
        };
        if (its.get_table && its.get_function && its.get_address && its.set_address &&
            its.set_register && its.resume)
            return its;
    }
    /* A copy of libgcc's unwinder initialises its table of register sizes only at its first
     * walk. */
    _Unwind_Backtrace(stop_walking, NULL);
    return (struct unwinder){_Unwind_GetLanguageSpecificData,
                             _Unwind_GetRegionStart,
                             _Unwind_GetIPInfo,
                             _Unwind_SetIP,
                             _Unwind_SetGR,
                             private_resume};
}

/* Compilers write either LEB128 or four bytes. */
static uintptr_t read_number(const uint8_t **cursor, uint8_t encoding)
{
    uint32_t number = 0;

    if (encoding != ENCODING_LEB128) {
        memcpy(&number, *cursor, sizeof(number));
        *cursor += sizeof(number);
        return number;
    }
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*cursor)++;

        number |= (uint32_t)(byte & 0x7F) << shift;
        if (!(byte & 0x80))
            return number;
    }
}

/* Returns the offset of the cleanup for the call at offset `call` in the function, or 0. */
static uintptr_t find_cleanup(const uint8_t *table, uintptr_t call)
{
    if (!table || *table++ != ENCODING_OMITTED) /* a base other than the function's start */
        return 0;
    if (*table++ != ENCODING_OMITTED) /* the types that are caught */
        read_number(&table, ENCODING_LEB128);

    uint8_t encoding = *table++;
    size_t size = read_number(&table, ENCODING_LEB128);
    for (const uint8_t *end = table + size; table < end;) {
        uintptr_t start = read_number(&table, encoding), length = read_number(&table, encoding);
        uintptr_t cleanup = read_number(&table, encoding);

        read_number(&table, ENCODING_LEB128); /* the action */
        if (call - start < length)
            return cleanup;
    }
    return 0;
}

/* The compiler makes this the personality routine of each function that has a cleanup. */
_Unwind_Reason_Code run_cleanup(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                struct _Unwind_Exception *exception,
                                struct _Unwind_Context *frame) __asm__("__gcc_personality_v0");

__attribute__((used)) _Unwind_Reason_Code run_cleanup(int version, _Unwind_Action actions,
                                                      _Unwind_Exception_Class kind,
                                                      struct _Unwind_Exception *exception,
                                                      struct _Unwind_Context *frame)
{
    (void)version;
    (void)kind;
    if (!(actions & _UA_CLEANUP_PHASE))
        return _URC_CONTINUE_UNWIND;

    struct unwinder unwinder = unwinder_at(__builtin_return_address(0));
    int is_exact = false;
    uintptr_t function = unwinder.get_function(frame);
    uintptr_t address = unwinder.get_address(frame, &is_exact);
    uintptr_t cleanup =
        find_cleanup((const uint8_t *)unwinder.get_table(frame), address - !is_exact - function);
    if (!cleanup)
        return _URC_CONTINUE_UNWIND;

    unwinder.set_register(frame, __builtin_eh_return_data_regno(0), (uintptr_t)exception);
    unwinder.set_register(frame, __builtin_eh_return_data_regno(1), 0);
    unwinder.set_address(frame, function + cleanup);
    resume = unwinder.resume;
    return _URC_INSTALL_CONTEXT;
}

/* ---- How the private copy finds an object's unwind tables */

static void *_Atomic loaders_search;

void prepare_unwinder(void)
{
    static atomic_bool has_looked;

    if (!has_looked)
        loaders_search = first_symbol("_dl_find_object");
    has_looked = true;
}

#ifdef DLFO_EH_SEGMENT_TYPE
/* The linker sends the private copy's calls of _dl_find_object here, because glibc 2.34 lacks that
 * function. */
int find_tables(void *address, struct dl_find_object *found) __asm__("__wrap__dl_find_object");

__attribute__((used)) int find_tables(void *address, struct dl_find_object *found)
{
    __typeof__(find_tables) *search = loaders_search;
    struct object object;

    if (search)
        return search(address, found);
    if (!object_holding(address, &object))
        return -1;
    *found = (struct dl_find_object){0};
    for (size_t index = 0; index < object.segment_count; index++) {
        if (object.segments[index].p_type == DLFO_EH_SEGMENT_TYPE)
            found->dlfo_eh_frame = (void *)(object.base + object.segments[index].p_vaddr);
    }
    return 0;
}
#endif
