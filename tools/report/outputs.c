#include "outputs.h"

#include <stdio.h>
#include <stdlib.h>

#include "view/text.h"

static const struct output *const table[] = {
    &json_output, &tree_output, &sites_output, &figures_output, &logs_output, &export_output,
};

struct outputs outputs_wanted(const struct options *options)
{
    struct outputs outputs = {0};

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i]->is_wanted(options))
            ARRAY_PUSH(outputs.wanted, table[i]);
    }
    if (!outputs.wanted.count)
        ARRAY_PUSH(outputs.wanted, &summary_output);
    return outputs;
}

void print_title(const struct run *run)
{
    if (run->is_alone)
        return;
    char *escaped = text_escaped(run->title);
    printf("%s==> %s <==\n", run->index ? "\n" : "", escaped);
    free(escaped);
}
