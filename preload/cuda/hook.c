#include "hook.h"

#include <string.h>

#define LIST_TABLE(table) table,
static const struct hook *const *const tables[] = {CUDA_HOOK_TABLES(LIST_TABLE) NULL};

/* The resolver gives the newest ABI that the version allows, in its per-thread form if that was
 * asked for and exists. So the highest rank wins, and 0 is no answer at all. */
static int rank(const struct hook *hook, const char *base_name, int version, bool per_thread_stream)
{
    if (!hook->base_name || strcmp(hook->base_name, base_name) || hook->first_version > version)
        return 0;

    bool is_per_thread = strstr(hook->wrapped->symbol, "_ptsz");
    return is_per_thread && !per_thread_stream ? 0 : 2 * hook->first_version + is_per_thread;
}

struct wrapped *hook_by_request(const char *base_name, int version, bool per_thread_stream)
{
    struct wrapped *best = NULL;
    int best_rank = 0;

    for (size_t table = 0; tables[table]; table++) {
        for (const struct hook *const *row = tables[table]; *row; row++) {
            int row_rank = rank(*row, base_name, version, per_thread_stream);
            if (row_rank > best_rank) {
                best = (*row)->wrapped;
                best_rank = row_rank;
            }
        }
    }
    return best;
}
