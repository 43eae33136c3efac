#include "outputs.h"

#include <stdio.h>
#include <stdlib.h>

#include "text/text.h"

#define ADDRESS_OF(name) &(name),
static const struct output *const table[] = {OUTPUTS(ADDRESS_OF)};

static void add_wanted(struct outputs *outputs, const struct options *options, bool runs_first)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i]->runs_first == runs_first &&
            (table[i]->is_wanted ? table[i]->is_wanted(options) : !outputs->wanted.count))
            ARRAY_PUSH(outputs->wanted, table[i]);
    }
}

struct outputs outputs_wanted(const struct options *options)
{
    struct outputs outputs = {0};

    add_wanted(&outputs, options, true);
    add_wanted(&outputs, options, false);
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
