/* Attaches memtrace to NVTX, alongside any other NVTX tool.
 *
 * Every object that uses NVTX has its own table of calls, which one tool fills in at the first
 * call. That tool is the library that NVTX_INJECTION64_PATH names, or else a tool that is linked
 * into the object. A tool library's entry point is wrapped like any other symbol.
 *
 * If the variable is unset, the getenv() hook pretends to NVTX alone that it names a library.
 * NVTX's dlopen() and dlsym() for that library are then answered here, without a lock. The variable
 * stays unset for the program and its children. */
#include "nvtx.h"

#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../loader/wrappers.h"
#include "nvtx_calls.h"
#include "nvtx_clients.h"
#include "record/record.h"
#include "record/stacks/hash.h"
#include "spool/clock.h"
#include "spool/system.h"

#define VARIABLE "NVTX_INJECTION64_PATH"

/* ---- A tool in a library */

#define TOOL_ENTRY(name, symbol)                                                                   \
    WRAP_SYMBOL(name, symbol, NULL, int, (NvtxGetExportTableFunc_t get_table),                     \
                (nvtx_note_other_tool(), nvtx_fill_table(real, get_table)))

TOOL_ENTRY(injected, NVTX_ENTRY_POINT)
TOOL_ENTRY(preinjected, NVTX_ENTRY_POINT "Preinject")

/* ---- A tool that is linked into the object, or none */

/* While a thread repeats an object's search for a tool, it is stored in that object's slot of
 * `owners`. The getenv() hook then tells it the truth. */
#define OWNER_BITS 6
#define ANY_THREAD 1
static _Atomic uintptr_t owners[1 << OWNER_BITS];

static _Atomic uintptr_t *owner_for(const struct object *object)
{
    return &owners[hash_slot(object->start, OWNER_BITS)];
}

static bool is_searching_again(const struct object *object)
{
    uintptr_t owner = *owner_for(object);

    return owner == ANY_THREAD || owner == (uintptr_t)pthread_self();
}

/* Only NVTX's own code can find a tool that is linked in, so this starts NVTX once more by calling
 * nvtxInitialize(). The program did not make that call and the tool must not receive it, so the
 * tool is given a spare slot to fill in for it. */
static void search_again(struct nvtx_globals *globals)
{
    NvtxFunctionTable table;
    unsigned size;

    if (!globals->callbacks.GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return;

    NvtxFunctionPointer *slot = table[NVTX_CBID_CORE2_Initialize], spare = NULL;
    table[NVTX_CBID_CORE2_Initialize] = &spare;
    unsigned progress = atomic_exchange(&globals->progress, NVTX_FRESH);
    ((nvtxInitialize_impl_fntype)*slot)(NULL);
    globals->progress = progress; /* other threads wait again, until our calls are in place */
    table[NVTX_CBID_CORE2_Initialize] = slot;
    *slot = spare;
    if (nvtx_has_call(globals, 0))
        nvtx_note_other_tool();
}

static int start_linked_tool(NvtxGetExportTableFunc_t get_table)
{
    struct object object;
    struct nvtx_globals *globals = nvtx_globals_around(get_table(NVTX_ETID_CALLBACKS), &object);

    if (globals)
        search_again(globals);
    return true;
}

static int start_no_tool(NvtxGetExportTableFunc_t get_table)
{
    (void)get_table;
    return true;
}

/* A second search that finds no tool clears the table for a moment, in which another thread's call
 * would be lost. So the search is repeated only if there may be a tool.
 *
 * Versions of NVTX that set NVTX_STARTED let only one thread search at a time, but it may be any
 * thread. With older versions, several threads can get here at once. */
static int own_entry_point(NvtxGetExportTableFunc_t get_table)
{
    struct object object;
    const struct nvtx_globals *globals =
        nvtx_globals_around(get_table(NVTX_ETID_CALLBACKS), &object);

    if (!globals)
        return nvtx_fill_table(start_linked_tool, get_table);
    if (nvtx_lacks_linked_tool(globals, &object, __builtin_return_address(0)))
        return nvtx_fill_table(start_no_tool, get_table);

    uintptr_t self = globals->progress == NVTX_STARTED ? ANY_THREAD : (uintptr_t)pthread_self();
    for (uintptr_t nobody = 0; !atomic_compare_exchange_strong(owner_for(&object), &nobody, self);
         nobody = 0)
        sys_sleep(NS_PER_MS / 10);
    if (!nvtx_table_is_filled(get_table))
        nvtx_fill_table(start_linked_tool, get_table);
    *owner_for(&object) = 0;
    return true;
}

/* ---- The answers to NVTX. They use libc's name and handle, so that other hooks see valid ones. */

static char library_name[] = LIBC_SO;

static void *libc_handle(void)
{
    struct object libc;

    return object_named(LIBC_SO, &libc) ? libc.map : NULL;
}

static void *give_handle(const char *path, int flags)
{
    (void)path;
    (void)flags;
    return libc_handle();
}

static void *give_entry_point(void *handle, const char *name)
{
    (void)handle;
    (void)name;
    return own_entry_point;
}

dlopen_function *nvtx_route_dlopen(const char *path)
{
    return path == library_name ? give_handle : NULL;
}

dlsym_function *nvtx_route_dlsym(void *handle, const char *name)
{
    return !strcmp(name, NVTX_ENTRY_POINT) && handle == libc_handle() ? give_entry_point : NULL;
}

static __typeof__(getenv) *_Atomic real_getenv;

void nvtx_prepare_getenv(void)
{
    if (!real_getenv)
        real_getenv = next_symbol("getenv");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
EXPORT char *getenv(const char *name)
{
    struct object caller;

    nvtx_prepare_getenv();

    char *value = real_getenv(name);
    if ((value && *value) || strcmp(name, VARIABLE) != 0 || !record_is_on())
        return value;

    const void *call = __builtin_return_address(0);
    bool is_for_nvtx =
        object_holding(call, &caller) && !is_searching_again(&caller) && nvtx_is_asking(&caller);
    return is_for_nvtx ? library_name : value;
}
