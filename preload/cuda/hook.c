#include "hook.h"

#include <string.h>

#define LIST_TABLE(table) table,
static const struct hook *const *const tables[] = {CUDA_HOOK_TABLES(LIST_TABLE) NULL};

/* The driver's resolver gives the newest ABI that the requested version allows, in its per-thread
 * form if that was asked for and exists. The row with the highest rank is that answer, and 0 means
 * that the row does not match. */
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
