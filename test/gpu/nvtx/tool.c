/* Another NVTX tool. It prints what it gets, reads through the handles that it made, and leaves
 * the wide push unset. With TOOL_DECLINES in the environment it refuses to start. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static _Thread_local int depth;

static const char *text_of(const void *handle)
{
    return handle ? handle : "-";
}

static void mark(const char *name)
{
    printf("tool: mark %s\n", name);
}

static void initialize(const void *reserved)
{
    (void)reserved;
    puts("tool: initialize");
}

static int push(const char *name)
{
    printf("tool: push %s\n", name);
    return depth++;
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    printf("tool: in %s\n", text_of(domain));
    if (event->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
        return push(text_of(event->message.registered));
    return push(event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : "?");
}

static int push_described(const nvtxEventAttributes_t *event)
{
    return domain_push(NULL, event);
}

static int domain_pop(nvtxDomainHandle_t domain)
{
    printf("tool: pop in %s\n", text_of(domain));
    return --depth;
}

static int pop(void)
{
    return domain_pop(NULL);
}

static void *create(const char *name)
{
    return strdup(name);
}

static void *create_wide(const wchar_t *name)
{
    char *text = NULL;
    return asprintf(&text, "%ls", name) < 0 ? NULL : text;
}

static void *register_text(nvtxDomainHandle_t domain, const char *text)
{
    printf("tool: register in %s\n", text_of(domain));
    return create(text);
}

static void *register_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
    printf("tool: register in %s\n", text_of(domain));
    return create_wide(text);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;

    puts("tool: start");
    if (getenv("TOOL_DECLINES"))
        return 0;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_MarkA] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push_described;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)domain_push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)domain_pop;
    *table[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_text;
    *table[NVTX_CBID_CORE2_DomainRegisterStringW] = (NvtxFunctionPointer)register_wide;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
    *table[NVTX_CBID_CORE2_DomainCreateW] = (NvtxFunctionPointer)create_wide;
    *table[NVTX_CBID_CORE2_Initialize] = (NvtxFunctionPointer)initialize;
    return 1;
}
