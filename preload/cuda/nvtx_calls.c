#include "nvtx_calls.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "../gpu_boundary.h"
#include "../loader/wrappers.h"
#include "base/memory.h"
#include "nvtx_names.h"
#include "record/record.h"

#define TRACKED_DEPTH 32

static atomic_bool has_other_tool;

void nvtx_note_other_tool(void)
{
    has_other_tool = true;
}

/* ---- Nesting */

/* NVTX's ranges nest within each domain, but ours nest within the thread. So if a range is popped
 * while another domain's range is open inside it, it ends only when that one does. */
static THREAD_LOCAL struct {
    unsigned depth;
    uint32_t popped; /* a bit for each level */
    uint8_t domains[TRACKED_DEPTH];
} ranges;

/* Gives each domain a one-byte number, because thread-local storage is scarce. Once the numbers run
 * out, further domains share the last one. */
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

static void begin_wide_range(const wchar_t *name)
{
    char buffer[NVTX_NAME_SIZE];

    begin_range(NULL, nvtx_narrow(name, buffer));
}

/* ---- Handles */

/* Another tool must never be handed a handle that it did not make. */
static void *own_handle(const char *text)
{
    return has_other_tool ? NULL : nvtx_handle_for(text);
}

static nvtxStringHandle_t keep_name(nvtxDomainHandle_t domain, nvtxStringHandle_t handle,
                                    const char *text)
{
    if (!handle)
        handle = own_handle(text);
    nvtx_keep_name(domain, handle, text);
    return handle;
}

static nvtxStringHandle_t keep_wide_name(nvtxDomainHandle_t domain, nvtxStringHandle_t handle,
                                         const wchar_t *text)
{
    char buffer[NVTX_NAME_SIZE];

    return keep_name(domain, handle, nvtx_narrow(text, buffer));
}

static nvtxDomainHandle_t name_domain(nvtxDomainHandle_t domain, const char *name)
{
    return domain ? domain : own_handle(name);
}

static nvtxDomainHandle_t name_wide_domain(nvtxDomainHandle_t domain, const wchar_t *name)
{
    char buffer[NVTX_NAME_SIZE];

    return name_domain(domain, nvtx_narrow(name, buffer));
}

/* ---- The calls. Objects may have different tools, so `real` is the one that this object has. */

/* These two return what NVTX returns when no tool has filled a slot. They ignore their
 * arguments. */
static int no_depth(void)
{
    return NVTX_NO_PUSH_POP_TRACKING;
}

static void *no_handle(void)
{
    return NULL;
}

#define CALLS(X)                                                                                   \
    X(CORE, RangePushEx, no_depth, int, (const nvtxEventAttributes_t *event),                      \
      (begin_described_range(NULL, event), real(event)))                                           \
    X(CORE, RangePushA, no_depth, int, (const char *name), (begin_range(NULL, name), real(name)))  \
    X(CORE, RangePushW, no_depth, int, (const wchar_t *name),                                      \
      (begin_wide_range(name), real(name)))                                                        \
    X(CORE, RangePop, no_depth, int, (void), (end_range(NULL), real()))                            \
    X(CORE2, DomainRangePushEx, no_depth, int,                                                     \
      (nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event),                             \
      (begin_described_range(domain, event), real(domain, event)))                                 \
    X(CORE2, DomainRangePop, no_depth, int, (nvtxDomainHandle_t domain),                           \
      (end_range(domain), real(domain)))                                                           \
    X(CORE2, DomainRegisterStringA, no_handle, nvtxStringHandle_t,                                 \
      (nvtxDomainHandle_t domain, const char *text), keep_name(domain, real(domain, text), text))  \
    X(CORE2, DomainRegisterStringW, no_handle, nvtxStringHandle_t,                                 \
      (nvtxDomainHandle_t domain, const wchar_t *text),                                            \
      keep_wide_name(domain, real(domain, text), text))                                            \
    X(CORE2, DomainCreateA, no_handle, nvtxDomainHandle_t, (const char *name),                     \
      name_domain(real(name), name))                                                               \
    X(CORE2, DomainCreateW, no_handle, nvtxDomainHandle_t, (const wchar_t *name),                  \
      name_wide_domain(real(name), name))

/* The second declaration makes the compiler check our call against NVIDIA's prototype. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define DEFINE(module, name, unfilled, type, parameters, call)                                     \
    WRAP(name, "nvtx" #name, NULL, type, parameters, call)                                         \
    type nvtx##name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
CALLS(DEFINE)

/* ---- Filling an object's table */

#define ROW(module, name, unfilled, ...)                                                           \
    {NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name, &name##_wrapped, (void *)unfilled},

static const struct nvtx_call {
    NvtxCallbackModule module;
    unsigned id;
    struct wrapped *wrapped;
    void *unfilled;
} calls[] = {CALLS(ROW)};

/* NULL where the object's NVTX is too old to have the call. */
static NvtxFunctionPointer *slot_of(NvtxGetExportTableFunc_t get_table,
                                    const struct nvtx_call *call)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;

    if (!callbacks || !callbacks->GetModuleFunctionTable(call->module, &table, &size))
        return NULL;
    return call->id < size ? table[call->id] : NULL;
}

/* A slot that the tool did not change still holds a function that starts NVTX. NVTX would clear
 * such a slot, so it is treated as empty. */
int nvtx_fill_table(NvtxInitializeInjectionNvtxFunc_t tool, NvtxGetExportTableFunc_t get_table)
{
    NvtxFunctionPointer *slots[COUNT_OF(calls)], before[COUNT_OF(calls)];

    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        slots[index] = slot_of(get_table, &calls[index]);
        before[index] = slots[index] ? *slots[index] : NULL;
    }

    int result = tool(get_table);
    if (!result) {
        record_notice("Some NVTX ranges are not recorded, because another NVTX tool failed to "
                      "start. Run without that tool; NVTX_INJECTION64_PATH may name it.");
        return result;
    }
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        if (!slots[index])
            continue;

        void *theirs = *slots[index] == before[index] ? NULL : (void *)*slots[index];
        *slots[index] = (NvtxFunctionPointer)wrapper_for(calls[index].wrapped,
                                                         theirs ? theirs : calls[index].unfilled);
    }
    return result;
}

bool nvtx_table_is_filled(NvtxGetExportTableFunc_t get_table)
{
    const NvtxFunctionPointer *slot = slot_of(get_table, &calls[0]);

    return slot && real_behind(calls[0].wrapped, (void *)*slot);
}
