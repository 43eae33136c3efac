#include "analysis/sites.h"

#include <stdlib.h>

#include "analysis/observer.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    (void)watched;
    return NULL;
}

const struct observer sites_observer = {.begin = begin};

void sites_free(struct sites *sites)
{
    free(sites);
}
