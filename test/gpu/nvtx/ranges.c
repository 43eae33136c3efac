/* Makes ranges through NVIDIA's NVTX headers, and prints what each call returns.
 * The argument names a scenario. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memtrace.h"

#define SHOW(call) printf("%d\n", call)

static nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = type,
                                   .message = message};
}

static void push(nvtxDomainHandle_t domain, const char *name)
{
    nvtxEventAttributes_t named =
        event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = name});

    SHOW(nvtxDomainRangePushEx(domain, &named));
}

static void every_form(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    char passing[] = "registered";
    nvtxStringHandle_t narrow = nvtxDomainRegisterStringA(NULL, passing);
    nvtxStringHandle_t wide = nvtxDomainRegisterStringW(domain, L"registered wide");
    nvtxEventAttributes_t events[] = {
        event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "described"}),
        event(NVTX_MESSAGE_TYPE_UNICODE, (nvtxMessageValue_t){.unicode = L"described wide"}),
        event(NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){.registered = narrow}),
        event(NVTX_MESSAGE_UNKNOWN, (nvtxMessageValue_t){.ascii = NULL}),
    };

    memset(passing, 'x', strlen(passing));
    nvtxInitialize(NULL);
    SHOW(nvtxRangePushA("plain"));
    SHOW(nvtxRangePushW(L"wide \u00e9\u20ac\U0001F600"));
    nvtxMarkA("mark");
    SHOW(nvtxRangePop());
    for (size_t index = 0; index < sizeof(events) / sizeof(*events); index++) {
        SHOW(nvtxRangePushEx(&events[index]));
        SHOW(nvtxRangePop());
    }
    events[2].message.registered = wide;
    SHOW(nvtxDomainRangePushEx(domain, &events[2]));
    SHOW(nvtxDomainRangePop(domain));
    SHOW(nvtxRangePop());
}

static void crossing_domains(void)
{
    nvtxDomainHandle_t one = nvtxDomainCreateA("one"), two = nvtxDomainCreateW(L"two");

    memtrace_range_push("api");
    SHOW(nvtxRangePop()); /* matches no push */
    push(one, "first");
    push(two, "second");
    SHOW(nvtxDomainRangePop(one));
    push(two, "third");
    SHOW(nvtxDomainRangePop(two));
    SHOW(nvtxDomainRangePop(two));
    push(one, "last");
    SHOW(nvtxDomainRangePop(one));
    memtrace_range_pop();
}

static void deep_and_long(void)
{
    wchar_t name[2000] = {0};

    for (size_t index = 0; index < 1999; index++)
        name[index] = L'\u20ac';
    nvtxRangePushW(name);
    for (int depth = 0; depth < 100; depth++)
        nvtxRangePushA("deep");
    for (int depth = 0; depth < 110; depth++)
        nvtxRangePop();
}

static void *in_thread(void *unused)
{
    nvtxRangePop(); /* the main thread's range is not this one's to end */
    nvtxRangePushA("thread");
    nvtxRangePop();
    return unused;
}

/* A library has an NVTX table of its own. */
static void library_and_thread(const char *path)
{
    void (*in_library)(void) = dlsym(dlopen(path, RTLD_NOW), "in_library");
    pthread_t thread;

    nvtxRangePushA("program");
    in_library();
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    nvtxRangePop();
}

/* A program chooses its tool only if the user has not. */
static void choose_tool(const char *path)
{
    if (!getenv("NVTX_INJECTION64_PATH"))
        setenv("NVTX_INJECTION64_PATH", path, 0);
    SHOW(nvtxRangePushA("chosen"));
    SHOW(nvtxRangePop());
}

int main(int count, char **arguments)
{
    if (count == 2 && !strcmp(arguments[1], "forms"))
        every_form();
    else if (count == 2 && !strcmp(arguments[1], "domains"))
        crossing_domains();
    else if (count == 2 && !strcmp(arguments[1], "deep"))
        deep_and_long();
    else if (count == 3 && !strcmp(arguments[1], "library"))
        library_and_thread(arguments[2]);
    else if (count == 3 && !strcmp(arguments[1], "choose"))
        choose_tool(arguments[2]);
    else
        return 2;
    return 0;
}
