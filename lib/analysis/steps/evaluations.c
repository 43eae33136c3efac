#include "analysis/steps.h"

#include <stdlib.h>

void stepping_clear(struct stepping *stepping)
{
    for (size_t i = 0; i < stepping->evaluations.count; i++)
        free(stepping->evaluations.items[i].spaces.items);
    free(stepping->evaluations.items);
}
