#include "analysis/findings.h"

#include <stdlib.h>

#include "analysis/observer.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    (void)watched;
    return NULL;
}

const struct observer findings_observer = {.begin = begin};

void findings_free(struct findings *findings)
{
    free(findings);
}
