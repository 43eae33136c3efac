#include "outputs.h"

#include <stdio.h>
#include <stdlib.h>

#include "text/text.h"

void print_title(const struct run *run)
{
    if (run->is_alone)
        return;
    char *escaped = text_escaped(run->title);
    printf("%s==> %s <==\n", run->index ? "\n" : "", escaped);
    free(escaped);
}
