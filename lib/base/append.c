#include "base/append.h"

#include <stdlib.h>

#include "base/memory.h"

void append_format(char **text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *ending = must_vformat(format, arguments);
    va_end(arguments);

    char *longer = must_format("%s%s", *text ? *text : "", ending);
    free(ending);
    free(*text);
    *text = longer;
}
