#include "outputs.h"

#include <stdio.h>
#include <stdlib.h>

#include "view/text.h"

/* In the order in which they run. */
static const struct output *const table[] = {
    &diff_output,    &json_output, &tree_output,   &sites_output,   &html_output,
    &figures_output, &logs_output, &export_output, &summary_output, &budget_output,
};

struct outputs outputs_wanted(const struct options *options)
{
    struct outputs outputs = {0};

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i]->is_wanted ? table[i]->is_wanted(options) : !outputs.wanted.count)
            ARRAY_PUSH(outputs.wanted, table[i]);
    }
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
