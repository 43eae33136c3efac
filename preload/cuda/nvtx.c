/* NVTX's pushes and pops become ranges.
 *
 * Every object that uses NVTX has its own table of calls. On its first call it opens the library
 * that NVTX_INJECTION64_PATH names, looks up an entry point there, and lets that fill the table.
 * The dlsym hook answers that lookup with ours. If the variable names a tool, that one fills the
 * table first, and our calls pass everything on to its calls. */
#include "nvtx.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../gpu_boundary.h"
#include "nvtx_names.h"
#include "record/environment.h"
#include "record/record.h"

#define VARIABLE "NVTX_INJECTION64_PATH"
#define TRACKED_DEPTH 32

enum call {
    PUSH_EX,
    PUSH_A,
    PUSH_W,
    POP,
    DOMAIN_PUSH,
    DOMAIN_POP,
    REGISTER_A,
    REGISTER_W,
    CREATE_A,
    CREATE_W,
    CALL_COUNT,
};

/* The other tool's entry point, and the calls that it filled in. */
static _Atomic NvtxInitializeInjectionNvtxFunc_t other_entry_point;
static _Atomic NvtxFunctionPointer other_calls[CALL_COUNT];

#define OTHER(call, ours) ((__typeof__(ours) *)other_calls[call])

/* ---- Nesting */

/* NVTX's ranges nest within a domain, and ours within a thread. So a range that is popped beneath
 * another domain's open range ends when that one does. */
static THREAD_LOCAL struct {
    unsigned depth;
    uint32_t popped; /* a bit for each level */
    uint8_t domains[TRACKED_DEPTH];
} ranges;

/* Thread-local storage is scarce. Domains past the last number share it. */
static uint8_t number_of(nvtxDomainHandle_t domain)
{
    static _Atomic nvtxDomainHandle_t numbered[UINT8_MAX];

    if (!domain)
        return 0;
    for (uint8_t number = 1; number < UINT8_MAX; number++) {
        nvtxDomainHandle_t known = atomic_load(&numbered[number]);

        if ((!known && atomic_compare_exchange_strong(&numbered[number], &known, domain)) ||
            known == domain)
            return number;
    }
    return UINT8_MAX;
}

static void begin_range(nvtxDomainHandle_t domain, const char *name)
{
    if (ranges.depth < TRACKED_DEPTH) {
        ranges.domains[ranges.depth] = number_of(domain);
        ranges.popped &= ~(1U << ranges.depth);
    }
    ranges.depth++;
    mark_boundary();
    record_range_push(name ? name : "(unnamed)");
}

static void end_innermost_range(void)
{
    ranges.depth--;
    mark_boundary();
    record_range_pop();
}

/* A pop that matches no push must not end a range of the C API. */
static void end_range(nvtxDomainHandle_t domain)
{
    if (ranges.depth > TRACKED_DEPTH) {
        end_innermost_range();
        return;
    }
    for (unsigned level = ranges.depth; level--;) {
        if (ranges.domains[level] == number_of(domain) && !(ranges.popped >> level & 1)) {
            ranges.popped |= 1U << level;
            break;
        }
    }
    while (ranges.depth && ranges.popped >> (ranges.depth - 1) & 1)
        end_innermost_range();
}

static void begin_described_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    char buffer[NVTX_NAME_SIZE];
    const char *name = NULL;

    if (event && event->messageType == NVTX_MESSAGE_TYPE_ASCII)
        name = event->message.ascii;
    else if (event && event->messageType == NVTX_MESSAGE_TYPE_UNICODE)
        name = nvtx_narrow(event->message.unicode, buffer);
    else if (event && event->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
        name = nvtx_kept_name(domain, event->message.registered);
    begin_range(domain, name);
}

/* ---- The calls. Alone, a push or pop answers as it does with no tool at all. */

static int push_ex(const nvtxEventAttributes_t *event)
{
    __typeof__(push_ex) *other = OTHER(PUSH_EX, push_ex);

    begin_described_range(NULL, event);
    return other ? other(event) : NVTX_NO_PUSH_POP_TRACKING;
}

static int push_a(const char *name)
{
    __typeof__(push_a) *other = OTHER(PUSH_A, push_a);

    begin_range(NULL, name);
    return other ? other(name) : NVTX_NO_PUSH_POP_TRACKING;
}

static int push_w(const wchar_t *name)
{
    __typeof__(push_w) *other = OTHER(PUSH_W, push_w);
    char buffer[NVTX_NAME_SIZE];

    begin_range(NULL, nvtx_narrow(name, buffer));
    return other ? other(name) : NVTX_NO_PUSH_POP_TRACKING;
}

static int pop(void)
{
    __typeof__(pop) *other = OTHER(POP, pop);

    end_range(NULL);
    return other ? other() : NVTX_NO_PUSH_POP_TRACKING;
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    __typeof__(domain_push) *other = OTHER(DOMAIN_PUSH, domain_push);

    begin_described_range(domain, event);
    return other ? other(domain, event) : NVTX_NO_PUSH_POP_TRACKING;
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    __typeof__(domain_pop) *other = OTHER(DOMAIN_POP, domain_pop);

    end_range(domain);
    return other ? other(domain) : NVTX_NO_PUSH_POP_TRACKING;
}

/* Another tool must never be handed a handle that it did not make. */
static void *own_handle(const char *text)
{
    return other_entry_point ? NULL : nvtx_handle_for(text);
}

static nvtxStringHandle_t register_a(nvtxDomainHandle_t domain, const char *text)
{
    __typeof__(register_a) *other = OTHER(REGISTER_A, register_a);
    nvtxStringHandle_t handle = other ? other(domain, text) : own_handle(text);

    nvtx_keep_name(domain, handle, text);
    return handle;
}

static nvtxStringHandle_t register_w(nvtxDomainHandle_t domain, const wchar_t *wide)
{
    __typeof__(register_w) *other = OTHER(REGISTER_W, register_w);
    char buffer[NVTX_NAME_SIZE];
    const char *text = nvtx_narrow(wide, buffer);
    nvtxStringHandle_t handle = other ? other(domain, wide) : own_handle(text);

    nvtx_keep_name(domain, handle, text);
    return handle;
}

static nvtxDomainHandle_t create_a(const char *name)
{
    __typeof__(create_a) *other = OTHER(CREATE_A, create_a);

    return other ? other(name) : own_handle(name);
}

static nvtxDomainHandle_t create_w(const wchar_t *name)
{
    __typeof__(create_w) *other = OTHER(CREATE_W, create_w);
    char buffer[NVTX_NAME_SIZE];

    return other ? other(name) : own_handle(nvtx_narrow(name, buffer));
}

/* ---- Filling an object's table */

/* The comparison makes the compiler check our call against NVIDIA's prototype. */
#define ROW(module, name, ours)                                                                    \
    {                                                                                              \
        NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name,                                      \
            (NvtxFunctionPointer)(1 ? (ours) : (nvtx##name##_impl_fntype)NULL)                     \
    }

static const struct {
    NvtxCallbackModule module;
    unsigned id;
    NvtxFunctionPointer ours;
} calls[CALL_COUNT] = {
    [PUSH_EX] = ROW(CORE, RangePushEx, push_ex),
    [PUSH_A] = ROW(CORE, RangePushA, push_a),
    [PUSH_W] = ROW(CORE, RangePushW, push_w),
    [POP] = ROW(CORE, RangePop, pop),
    [DOMAIN_PUSH] = ROW(CORE2, DomainRangePushEx, domain_push),
    [DOMAIN_POP] = ROW(CORE2, DomainRangePop, domain_pop),
    [REGISTER_A] = ROW(CORE2, DomainRegisterStringA, register_a),
    [REGISTER_W] = ROW(CORE2, DomainRegisterStringW, register_w),
    [CREATE_A] = ROW(CORE2, DomainCreateA, create_a),
    [CREATE_W] = ROW(CORE2, DomainCreateW, create_w),
};

/* NULL where the object's NVTX is too old to have the call. */
static NvtxFunctionPointer *slot_of(NvtxGetExportTableFunc_t get_table, enum call call)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;

    if (!callbacks || !callbacks->GetModuleFunctionTable(calls[call].module, &table, &size))
        return NULL;
    return calls[call].id < size ? table[calls[call].id] : NULL;
}

/* Returns false if the tool filled the slot differently for an earlier object. */
static bool adopt(enum call call, NvtxFunctionPointer filled)
{
    NvtxFunctionPointer known = NULL;

    return atomic_compare_exchange_strong(&other_calls[call], &known, filled) || known == filled;
}

static int fill_table(NvtxGetExportTableFunc_t get_table)
{
    NvtxInitializeInjectionNvtxFunc_t other = other_entry_point;
    NvtxFunctionPointer *slots[CALL_COUNT], unfilled[CALL_COUNT];

    for (enum call call = 0; call < CALL_COUNT; call++) {
        slots[call] = slot_of(get_table, call);
        unfilled[call] = slots[call] ? *slots[call] : NULL;
    }

    int result = other ? other(get_table) : 1;
    bool can_share = result != 0;
    for (enum call call = 0; can_share && call < CALL_COUNT; call++) {
        if (slots[call])
            can_share = adopt(call, *slots[call] == unfilled[call] ? NULL : *slots[call]);
    }
    if (!can_share) {
        record_notice("Some NVTX ranges are not recorded: the tool that " VARIABLE
                      " names failed to start, or cannot be shared.");
        return result;
    }

    for (enum call call = 0; call < CALL_COUNT; call++) {
        if (slots[call])
            *slots[call] = calls[call].ours;
    }
    return result;
}

void *nvtx_entry_point(void *other_tools)
{
    static _Atomic uintptr_t first_found; /* inverted, so that 0 means no lookup yet */
    uintptr_t known = 0, found = ~(uintptr_t)other_tools;

    /* Our calls pass everything on to one tool, so a later one is left to itself. */
    if (!atomic_compare_exchange_strong(&first_found, &known, found) && known != found) {
        record_notice("The program has changed its NVTX tool, so NVTX ranges may be missing.");
        return other_tools;
    }
    other_entry_point = (NvtxInitializeInjectionNvtxFunc_t)other_tools;
    return fill_table;
}

/* NVTX looks for no entry point unless the variable names a library. Naming this one would load it
 * into descendants that have dropped the preload. With libc, they find nothing and carry on. */
__attribute__((constructor)) static void invite_nvtx(void)
{
    static char setting[] = VARIABLE "=libc.so.6";

    if (record_is_on() && !environment_get(VARIABLE))
        environment_put(setting);
}
