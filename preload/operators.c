/* C++ new and delete. libstdc++'s go through malloc and free, and jemalloc's and tcmalloc's do not.
 * So each hook records only what the malloc hooks beneath it did not.
 *
 * A program that starts with no C++ runtime, such as Python, loads one later in a local scope. The
 * hooks then do what the standard operators do, and look for the real ones only to fail. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "allocator.h"
#include "base/inline.h"
#include "base/memory.h"
#include "hooks.h"
#include "next.h"

/* Every form takes its arguments in integer registers, so one type serves to pass them all on. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

/* X(name in C, symbol, whether the second argument is an alignment, whether it is nothrow) */
#define NEW_FORMS(X)                                                                               \
    X(new_object, "_Znwm", false, false)                                                           \
    X(new_array, "_Znam", false, false)                                                            \
    X(new_object_nothrow, "_ZnwmRKSt9nothrow_t", false, true)                                      \
    X(new_array_nothrow, "_ZnamRKSt9nothrow_t", false, true)                                       \
    X(new_object_aligned, "_ZnwmSt11align_val_t", true, false)                                     \
    X(new_array_aligned, "_ZnamSt11align_val_t", true, false)                                      \
    X(new_object_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t", true, true)                \
    X(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t", true, true)

#define DELETE_FORMS(X)                                                                            \
    X(delete_object, "_ZdlPv", false)                                                              \
    X(delete_array, "_ZdaPv", false)                                                               \
    X(delete_object_sized, "_ZdlPvm", false)                                                       \
    X(delete_array_sized, "_ZdaPvm", false)                                                        \
    X(delete_object_nothrow, "_ZdlPvRKSt9nothrow_t", false)                                        \
    X(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t", false)                                         \
    X(delete_object_aligned, "_ZdlPvSt11align_val_t", true)                                        \
    X(delete_array_aligned, "_ZdaPvSt11align_val_t", true)                                         \
    X(delete_object_sized_aligned, "_ZdlPvmSt11align_val_t", true)                                 \
    X(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t", true)                                  \
    X(delete_object_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t", true)                  \
    X(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t", true)

struct form {
    const char *symbol;
    bool aligned, nothrow;
};

#define FORM_INDEX(name, ...) name##_form,
#define NEW_ROW(name, symbol, aligned, nothrow) {symbol, aligned, nothrow},
#define DELETE_ROW(name, symbol, aligned) {symbol, aligned, false},

enum form_index {
    NEW_FORMS(FORM_INDEX) DELETE_FORMS(FORM_INDEX)
};

static const struct form forms[] = {NEW_FORMS(NEW_ROW) DELETE_FORMS(DELETE_ROW)};
static void *real[COUNT_OF(forms)];
static bool left_to_program[COUNT_OF(forms)];
static atomic_bool prepared;

/* The program's first malloc and free, which need not be ours. */
static struct allocator first;

/* The form on which the standard builds this one. */
static enum form_index base_of(enum form_index form)
{
    if (form < delete_object_form)
        return forms[form].aligned ? new_object_aligned_form : new_object_form;
    return forms[form].aligned ? delete_object_aligned_form : delete_object_form;
}

/* If the program has replaced a base form, the forms built on it must end up there. Its blocks may
 * lie inside others, so only what it takes from malloc is counted. */
static void respect_replacement(enum form_index base)
{
    void *replacement = earlier_symbol(forms[base].symbol);

    for (enum form_index form = 0; replacement && form < COUNT_OF(forms); form++) {
        if (form == base || base_of(form) != base)
            continue;
        if (!real[form])
            real[form] = replacement;
        left_to_program[form] = !share_an_object(real[form], allocator()->malloc);
    }
}

void prepare_operator_hooks(void)
{
    if (atomic_load_explicit(&prepared, memory_order_acquire))
        return;

    int saved = errno;
    bool was_muted = record_mute();
    first.malloc = real_dlsym()(RTLD_DEFAULT, "malloc");
    first.aligned_alloc = real_dlsym()(RTLD_DEFAULT, "aligned_alloc");
    first.free = real_dlsym()(RTLD_DEFAULT, "free");
    for (size_t i = 0; i < COUNT_OF(forms) && (i == 0 || real[0]); i++)
        real[i] = next_symbol(forms[i].symbol);
    for (enum form_index form = 0; form < COUNT_OF(forms); form++) {
        if (base_of(form) == form)
            respect_replacement(form);
    }
    atomic_store_explicit(&prepared, true, memory_order_release);
    record_unmute(was_muted);
    errno = saved;
}

static inline void *real_operator(enum form_index form)
{
    if (unlikely(!atomic_load_explicit(&prepared, memory_order_acquire)))
        prepare_operator_hooks();
    return real[form];
}

struct new_call {
    size_t size;
    void *block;
    size_t outer_aligned_size;
    bool was_muted;
};

/* Runs also when bad_alloc passes through the hook. */
static inline void finish_new(const struct new_call *call)
{
    host_calls.aligned_new_size = call->outer_aligned_size;
    if (call->was_muted)
        return;
    leave_hook();

    /* A replaced operator may put a header of its own in front of the block. */
    bool seen = call->block ? (uintptr_t)call->block - host_calls.last_block <= host_calls.last_size
                            : host_calls.failed;
    if (!seen)
        finish_alloc(enter_hook(), call->block, call->size);
}

static inline void *forward_new(new_function *function, enum form_index form, size_t size,
                                uintptr_t second, uintptr_t third)
{
    __attribute__((cleanup(finish_new))) struct new_call call = {
        size, NULL, host_calls.aligned_new_size, this_thread.muted};

    if (!call.was_muted) {
        host_calls.last_block = host_calls.last_size = 0;
        host_calls.failed = false;
    }
    if (forms[form].aligned)
        host_calls.aligned_new_size = size;
    /* The operator asks malloc for a byte instead, which must not count. */
    if (unlikely(!size))
        enter_hook();
    call.block = function(size, second, third);
    return call.block;
}

static new_function *find_local_new(enum form_index form, const void *caller)
{
    bool was_muted = record_mute();
    Dl_info info;
    const char *scopes[] = {dladdr(caller, &info) ? info.dli_fname : NULL, "libstdc++.so.6",
                            "libc++.so.1"};
    new_function *function = NULL;

    for (size_t i = 0; !function && i < COUNT_OF(scopes); i++)
        function = scopes[i] ? symbol_in_scope_of(scopes[i], forms[form].symbol) : NULL;
    record_unmute(was_muted);
    return function;
}

static inline void *allocate_plainly(enum form_index form, size_t size, size_t alignment)
{
    size_t asked = size ? size : 1;

    if (!forms[form].aligned)
        return first.malloc(asked);
    if (!alignment || (alignment & (alignment - 1)) || asked > SIZE_MAX - alignment)
        return NULL;
    return first.aligned_alloc(alignment, (asked + alignment - 1) & ~(alignment - 1));
}

/* Inlined, like hook_delete(), so that the form is a constant. */
ALWAYS_INLINE void *hook_new(enum form_index form, size_t size, uintptr_t second, uintptr_t third,
                             const void *caller)
{
    new_function *function = real_operator(form);

    if (unlikely(left_to_program[form]))
        return function(size, second, third);
    if (!function) {
        bool entered = enter_hook();
        void *block = allocate_plainly(form, size, second);

        if (likely(block))
            return finish_alloc(entered, block, size);
        end_hook(entered);
        /* Only the C++ runtime can run the new-handler and throw. */
        function = find_local_new(form, caller);
        if (!function && forms[form].nothrow)
            return finish_alloc(enter_hook(), NULL, size);
        if (!function)
            abort();
    }
    return forward_new(function, form, size, second, third);
}

ALWAYS_INLINE void hook_delete(enum form_index form, void *block, uintptr_t second, uintptr_t third)
{
    delete_function *function = real_operator(form);
    const void *outer = host_calls.being_deleted;

    if (unlikely(left_to_program[form])) {
        function(block, second, third);
        return;
    }
    end_hook(begin_free(block));
    host_calls.being_deleted = block;
    if (function)
        function(block, second, third);
    else
        first.free(block);
    host_calls.being_deleted = outer;
}

#define DEFINE_NEW(name, symbol, ...)                                                              \
    new_function name __asm__(symbol);                                                             \
    EXPORT void *name(size_t size, uintptr_t second, uintptr_t third)                              \
    {                                                                                              \
        return hook_new(name##_form, size, second, third, __builtin_return_address(0));            \
    }

#define DEFINE_DELETE(name, symbol, ...)                                                           \
    delete_function name __asm__(symbol);                                                          \
    EXPORT void name(void *block, uintptr_t second, uintptr_t third)                               \
    {                                                                                              \
        hook_delete(name##_form, block, second, third);                                            \
    }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
