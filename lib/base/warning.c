#include "base/warning.h"

#include <stdlib.h>

#include "base/sorting.h"

static const char *copy_of(const char *text)
{
    return text ? must_strdup(text) : NULL;
}

void warnings_add(struct warnings *warnings, struct warning warning)
{
    warning.subject = copy_of(warning.subject);
    warning.detail = copy_of(warning.detail);
    warning.trace = copy_of(warning.trace);
    ARRAY_PUSH(*warnings, warning);
}

void warnings_clear(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        free((char *)warnings->items[i].subject);
        free((char *)warnings->items[i].detail);
        free((char *)warnings->items[i].trace);
    }
    free(warnings->items);
    *warnings = (struct warnings){0};
}

bool warning_equals(const struct warning *a, const struct warning *b)
{
    return a->kind == b->kind && a->pid == b->pid && a->count == b->count &&
           a->amount == b->amount && a->coverage == b->coverage &&
           compare_texts(a->subject, b->subject) == 0 && compare_texts(a->detail, b->detail) == 0;
}
