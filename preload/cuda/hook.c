#include "hook.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../own_work.h"
#include "record/say.h"

#define LIST_TABLE(table) table,
static struct hook *const *const tables[] = {CUDA_HOOK_TABLES(LIST_TABLE) NULL};

struct hook *hook_by_symbol(const char *symbol)
{
    if (symbol[0] != 'c' || symbol[1] != 'u')
        return NULL;
    for (size_t table = 0; tables[table]; table++) {
        for (struct hook *const *row = tables[table]; *row; row++) {
            if (!strcmp((*row)->symbol, symbol))
                return *row;
        }
    }
    return NULL;
}

/* The resolver gives the newest ABI that the version allows, in its per-thread form if that was
 * asked for and exists. So the highest rank wins, and 0 is no answer at all. */
static int rank(const struct hook *hook, const char *base_name, int version, bool per_thread_stream)
{
    if (!hook->base_name || strcmp(hook->base_name, base_name) || hook->first_version > version)
        return 0;

    bool is_per_thread = strstr(hook->symbol, "_ptsz");
    return is_per_thread && !per_thread_stream ? 0 : 2 * hook->first_version + is_per_thread;
}

struct hook *hook_by_request(const char *base_name, int version, bool per_thread_stream)
{
    struct hook *best = NULL;
    int best_rank = 0;

    for (size_t table = 0; tables[table]; table++) {
        for (struct hook *const *row = tables[table]; *row; row++) {
            int row_rank = rank(*row, base_name, version, per_thread_stream);
            if (row_rank > best_rank) {
                best = *row;
                best_rank = row_rank;
            }
        }
    }
    return best;
}

bool hook_owns(const struct hook *hook, const void *function)
{
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        if (function == hook->wrappers[slot])
            return true;
    }
    return function == hook->exported;
}

static bool is_unloaded(const void *function)
{
    Dl_info place;
    return !dladdr(function, &place);
}

void *hook_wrap(struct hook *hook, void *real)
{
    if (!real || hook_owns(hook, real))
        return real;
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        void *held = NULL;
        if (atomic_compare_exchange_strong(&hook->reals[slot], &held, real) || held == real)
            return hook->wrappers[slot];
    }
    /* A library that is loaded again and again may land somewhere new each time. */
    for (int slot = 0; slot < WRAPPERS_PER_HOOK; slot++) {
        void *held = hook->reals[slot];
        if (is_unloaded(held) && atomic_compare_exchange_strong(&hook->reals[slot], &held, real))
            return hook->wrappers[slot];
    }
    hook_warn_unseen(hook, "too many libraries define it");
    return real;
}

void hook_warn_unseen(struct hook *hook, const char *cause)
{
    if (atomic_exchange(&hook->warned, true))
        return;

    const char *name = hook->base_name ? hook->base_name : hook->symbol;
    char sentence[256];
    struct own_work work = own_work_begin();

    say("some calls of %s will not be seen: %s", name, cause);
    snprintf(sentence, sizeof(sentence), "Some calls of %s were not seen: %s.", name, cause);
    own_work_end(work);
    record_loss(sentence);
}
