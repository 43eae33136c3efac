#include "base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void out_of_memory(void)
{
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    _Exit(1);
}

static void *checked(void *block)
{
    if (!block)
        out_of_memory();
    return block;
}

void *must_calloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *must_calloc_aligned(size_t count, size_t size)
{
    void *block;

    if (__builtin_mul_overflow(count, size, &size) || posix_memalign(&block, CACHE_LINE, size) != 0)
        out_of_memory();
    return memset(block, 0, size);
}

void *must_realloc(void *items, size_t count, size_t size)
{
    return checked(reallocarray(items, count ? count : 1, size));
}

char *must_strdup(const char *text)
{
    return checked(strdup(text));
}

char *must_vformat(const char *format, va_list arguments)
{
    char *text;

    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *must_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    return text;
}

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
