#include "run/reopen.h"

#include <stdlib.h>

#include "collect/recover.h"

struct trace_reader *trace_reopen(const char *path)
{
    char *error = NULL;
    struct trace_reader *reader = trace_open(path, &error);

    free(error);
    return reader;
}
