#include "text/complain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "text/text.h"
#include "text/warnings.h"

const char *tool_name;

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *message = must_vformat(format, arguments);
    va_end(arguments);

    char *escaped = text_escaped(message);
    fprintf(stderr, "%s: %s\n", tool_name, escaped);
    free(escaped);
    free(message);
}

bool succeeded(char *error)
{
    if (error)
        complain("%s", error);
    free(error);
    return !error;
}

bool flush_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    complain("cannot write to standard output: %s", strerror(errno));
    return false;
}

void complain_of_warnings(const char *source, const struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        char *text = warning_text(&warnings->items[i]);
        complain("%s: warning: %s", source, text);
        free(text);
    }
}
