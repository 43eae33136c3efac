#include "analysis/history.h"

#include <stdlib.h>

#include "analysis/observer.h"

static void *begin(void *shared, const struct watched *watched)
{
    (void)shared;
    (void)watched;
    return NULL;
}

const struct observer history_observer = {.begin = begin};

void history_free(struct history *history)
{
    free(history);
}
