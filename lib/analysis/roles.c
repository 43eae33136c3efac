#include "analysis/roles.h"

#include <stdlib.h>

#include "analysis/observer.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    (void)watched;
    return NULL;
}

const struct observer roles_observer = {.begin = begin};
