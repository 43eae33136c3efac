/* Allocation for the tools, never for the traced program. Running out of memory ends the tool with
 * a message and status 1, so no caller checks. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define CACHE_LINE 64

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((noreturn)) void out_of_memory(void);
__attribute__((returns_nonnull)) void *must_calloc(size_t count, size_t size);
/* The same, aligned to a cache line. */
__attribute__((returns_nonnull)) void *must_calloc_aligned(size_t count, size_t size);
__attribute__((returns_nonnull)) void *must_realloc(void *items, size_t count, size_t size);
__attribute__((returns_nonnull)) char *must_strdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *must_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *must_vformat(const char *format,
                                                                          va_list arguments);

/* Appends formatted text to *text, which is reallocated and may start as NULL. The caller frees
 * it. */
__attribute__((format(printf, 2, 3))) void append_format(char **text, const char *format, ...);

/* A growing array. A zeroed one is empty. Release it with free(array.items). */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

/* Appends one item, which may move the others. */
#define ARRAY_PUSH(array, ...)                                                                     \
    do {                                                                                           \
        if (!(array).items || (array).count == (array).capacity) {                                 \
            (array).capacity = (array).capacity ? 2 * (array).capacity : 4;                        \
            (array).items =                                                                        \
                must_realloc((array).items, (array).capacity, sizeof(__typeof__(*(array).items))); \
        }                                                                                          \
        (array).items[(array).count] = (__VA_ARGS__);                                              \
        (array).count++;                                                                           \
    } while (0)
