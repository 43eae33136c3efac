#include "collect/sampling/fields.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool add_number(const char *text, uint64_t *sum)
{
    char *end;

    text += strspn(text, " \t");
    if (!isdigit((unsigned char)*text))
        return false;

    uint64_t number = strtoull(text, &end, 10);
    *sum += strncmp(end, " kB", 3) == 0 ? number << 10 : number;
    return true;
}

bool read_fields(FILE *file, const struct proc_field *fields, size_t count)
{
    bool found = false, at_start = true;
    char line[256];

    if (!file)
        return false;
    for (; fgets(line, sizeof(line), file); at_start = strchr(line, '\n')) {
        for (size_t i = 0; i < count && at_start; i++) {
            if (*line != *fields[i].name && *fields[i].name)
                continue;

            size_t length = strlen(fields[i].name);
            if (strncmp(line, fields[i].name, length) == 0 &&
                add_number(line + length, fields[i].sum))
                found |= i == 0;
        }
    }
    fclose(file);
    return found;
}

FILE *open_formatted(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    return length < (int)sizeof(path) ? fopen(path, "re") : NULL;
}
