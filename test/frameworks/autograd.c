/* A libtorch_cpu.so with just the functions through which memtrace follows autograd. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default"), noinline))

static bool has_gradients = true;
static uint64_t node_count;

EXPORT uint64_t
add_callback(void) __asm__("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
EXPORT uint64_t range_name(void) __asm__("_ZNK2at14RecordFunction4nameEv")
    __attribute__((alias("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")));
EXPORT uint64_t range_is_async(void) __asm__("_ZNK2at14RecordFunction7isAsyncEv")
    __attribute__((alias("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")));
EXPORT uint64_t callbacks(void) __asm__("_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE");
EXPORT uint64_t thread_number(void) __asm__("_ZN2at14RecordFunction15currentThreadIdEv");
EXPORT uint64_t next_number(void) __asm__("_ZN2at15sequence_number17get_and_incrementEv");
EXPORT bool gradients_are_on(void) __asm__("_ZN3c108GradMode10is_enabledEv");
EXPORT void set_gradients(bool are_on) __asm__("_ZN3c108GradMode11set_enabledEb");
EXPORT void
evaluate(void *engine, void *task, const uint64_t *node, void (*work)(void),
         void *queue) __asm__("_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_"
                              "ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_"
                              "INS0_10ReadyQueueEE");
EXPORT uint64_t *make_node(size_t base_words);
EXPORT void make_nodes(size_t count);
EXPORT void run_node(const uint64_t *node, void (*work)(void));
EXPORT void turn_gradients(bool are_on);

uint64_t add_callback(void)
{
    return 0;
}

uint64_t callbacks(void)
{
    return 0;
}

uint64_t thread_number(void)
{
    return 1;
}

uint64_t next_number(void)
{
    return node_count++;
}

bool gradients_are_on(void)
{
    return has_gradients;
}

void set_gradients(bool are_on)
{
    has_gradients = are_on;
}

void evaluate(void *engine, void *task, const uint64_t *node, void (*work)(void), void *queue)
{
    (void)engine, (void)task, (void)node, (void)queue;
    work();
}

/* ---- For the script. These call the functions above as PyTorch does, through the loader. */

uint64_t *make_node(size_t base_words)
{
    uint64_t *node = calloc(16, sizeof(*node));

    if (!node)
        abort();
    node[base_words] = next_number();
    node[base_words + 3] = thread_number();
    return node;
}

void make_nodes(size_t count)
{
    while (count--)
        next_number();
}

void run_node(const uint64_t *node, void (*work)(void))
{
    evaluate(NULL, NULL, node, work, NULL);
}

void turn_gradients(bool are_on)
{
    set_gradients(are_on);
}
