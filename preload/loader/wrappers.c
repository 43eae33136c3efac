#include "wrappers.h"

#include <stdio.h>
#include <string.h>

#include "../own_work.h"
#include "record/say.h"
#include "symbols.h"

/* Without this, the linker would export these two symbols. */
__asm__(".hidden __start_wrapped_symbols, __stop_wrapped_symbols");

struct wrapped *wrapped_by_symbol(const char *symbol)
{
    for (struct wrapped *const *row = wrapped_symbols; row != wrapped_symbols_end; row++) {
        if (!strcmp((*row)->symbol, symbol))
            return *row;
    }
    return NULL;
}

void *real_behind(const struct wrapped *wrapped, const void *wrapper)
{
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        if (wrapper == wrapped->wrappers[slot])
            return wrapped->reals[slot];
    }
    return NULL;
}

void *real_function(const struct object *object, const char *symbol)
{
    void *function = object_function(object, symbol);
    const struct wrapped *wrapped =
        function && !object_holds(object, function) ? wrapped_by_symbol(symbol) : NULL;

    return wrapped ? real_behind(wrapped, function) : function;
}

void *wrapper_for(struct wrapped *wrapped, void *real)
{
    static atomic_bool has_warned;

    if (!real || real_behind(wrapped, real))
        return real;
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        void *held = NULL;
        if (atomic_compare_exchange_strong(&wrapped->reals[slot], &held, real) || held == real)
            return wrapped->wrappers[slot];
    }
    /* All slots are taken, so reuse one whose library is gone. A library that is loaded again and
     * again may get a new address each time. */
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        void *held = wrapped->reals[slot];
        if (!object_holding(held, NULL) &&
            atomic_compare_exchange_strong(&wrapped->reals[slot], &held, real))
            return wrapped->wrappers[slot];
    }
    warn_of_unseen_calls(
        &has_warned, wrapped->symbol,
        "too many libraries define it or similar functions. Load fewer copies of its library");
    return real;
}

void release_wrappers(const struct object *object)
{
    for (struct wrapped *const *row = wrapped_symbols; row != wrapped_symbols_end; row++) {
        for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
            void *held = (*row)->reals[slot];

            if (object_holds(object, held))
                atomic_compare_exchange_strong(&(*row)->reals[slot], &held, NULL);
        }
    }
}

static void warn(atomic_bool *has_warned, const char *name, const char *cause, bool is_sure)
{
    if (atomic_exchange(has_warned, true))
        return;

    char sentence[512];
    struct own_work work = own_work_begin();

    say("the program runs on, but some calls of %s %s: %s.", name,
        is_sure ? "will not be recorded" : "may have been missed", cause);
    snprintf(sentence, sizeof(sentence), "Some calls of %s %s: %s.", name,
             is_sure ? "were not recorded" : "may have been missed", cause);
    own_work_end(work);
    record_loss(sentence);
}

void warn_of_unseen_calls(atomic_bool *has_warned, const char *name, const char *cause)
{
    warn(has_warned, name, cause, true);
}

void warn_of_possibly_unseen_calls(atomic_bool *has_warned, const char *name, const char *cause)
{
    warn(has_warned, name, cause, false);
}
