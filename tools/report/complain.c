#include "complain.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "view/text.h"

void complain(const char *format, ...)
{
    va_list arguments;
    char *message;

    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();

    char *escaped = text_escaped(message);
    fprintf(stderr, "memtrace-report: %s\n", escaped);
    free(escaped);
    free(message);
}
