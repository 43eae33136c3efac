#include "analysis/resident.h"

#include <stdlib.h>

#include "analysis/observer.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    (void)watched;
    return NULL;
}

const struct observer resident_observer = {.begin = begin};

void resident_model_free(struct resident_model *resident)
{
    free(resident);
}

void job_resident_model_free(struct job_resident_model *resident)
{
    free(resident);
}
