#include "text/csv_cell.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "text/text.h"

char *csv_cell(const char *text)
{
    char *plain = text_for_file(text ? text : "");
    char *cell = must_calloc(strlen(plain) + 2, 2), *out = cell;
    char first = plain[strspn(plain, " ")];
    bool needs_quotes = strpbrk(plain, ",\";");

    if (needs_quotes)
        *out++ = '"';
    if (first && strchr("=+-@", first))
        *out++ = '\'';
    for (const char *at = plain; *at; *out++ = *at++) {
        if (*at == '"')
            *out++ = '"';
    }
    if (needs_quotes)
        *out = '"';
    free(plain);
    return cell;
}
