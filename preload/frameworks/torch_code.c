#include "torch_code.h"

#include <string.h>

#include "../loader/symbols.h"
#include "record/operator_code.h"
#include "record/stacks/hash.h"
#include "record/state.h"
#include "record/wiping.h"
#include "symbols.h"

#define NAME_PREFIX "aten::"
#define MAX_FUNCTIONS 8192 /* PyTorch has about 3,000 */
#define CALLER_BITS 12

static struct operator_code *functions;
static size_t function_count;

/* The index, plus 1, of the function whose name the thread's next callback will give, or 0. */
static THREAD_LOCAL uint16_t unnamed;

/* The class is named after the operator and its overload, as in add_Tensor. */
static void list_if_dispatcher(const char *symbol, uintptr_t start, size_t size)
{
    const size_t prefix = sizeof(AT_DISPATCHER_PREFIX) - 1;
    size_t length = 0;

    if (strncmp(symbol, AT_DISPATCHER_PREFIX, prefix) != 0 || function_count == MAX_FUNCTIONS)
        return;
    for (symbol += prefix; *symbol >= '0' && *symbol <= '9'; symbol++)
        length = 10 * length + (size_t)(*symbol - '0');
    if (strnlen(symbol, length) == length &&
        !strncmp(symbol + length, AT_DISPATCHER_METHOD, sizeof(AT_DISPATCHER_METHOD) - 1))
        functions[function_count++] =
            (struct operator_code){.start = start, .text = symbol, .size = (uint32_t)size};
}

void list_torch_code(const struct object *library)
{
    static void *_Atomic memory;

    functions = kept_on_fork(&memory, MAX_FUNCTIONS * sizeof(*functions));
    if (!functions)
        return;
    object_list_functions(library, list_if_dispatcher);
    adopt_operator_code(functions, function_count, NAME_PREFIX);
}

bool torch_code_is_named(const void *caller)
{
    static _Atomic uintptr_t answers[1 << CALLER_BITS]; /* a caller's address << 1 | the answer */
    _Atomic uintptr_t *slot = &answers[hash_slot((uintptr_t)caller, CALLER_BITS)];
    uintptr_t answer = atomic_load_explicit(slot, memory_order_acquire);

    unnamed = 0;
    if (likely(answer >> 1 == (uintptr_t)caller))
        return answer & 1;
    if (!operator_code_version())
        return false;

    const struct operator_code *function = operator_code_at((uintptr_t)caller);
    if (function && (!function->name_length || !stacks_reach_operator_code())) {
        unnamed = (uint16_t)(function - functions + 1);
        return false;
    }
    atomic_store_explicit(slot, (uintptr_t)caller << 1 | !!function, memory_order_release);
    return function;
}

/* The name is checked against the symbol, because a few operators get no callback, and the next
 * callback is then about another operator. */
void name_torch_code(const char *name)
{
    const size_t prefix = sizeof(NAME_PREFIX) - 1;
    struct operator_code *function = unnamed ? &functions[unnamed - 1] : NULL;

    unnamed = 0;
    if (!function || strncmp(name, NAME_PREFIX, prefix) != 0)
        return;

    size_t length = strlen(name + prefix);
    if (!strncmp(function->text, name + prefix, length))
        name_operator_code(function, length);
}
