#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A site is a place in a program's code. Each block is attributed to one site of the call stack
 * that allocated it, usually the innermost line that the user wrote (docs/lines.md).
 *
 * The strings belong to the model, so within one trace equal strings have equal pointers. An
 * unknown string is NULL, and an unknown line is 0. */
struct site {
    const char *function, *file;
    const char *library; /* the path of the program or library; NULL for Python code */
    uint32_t line;
    uint64_t offset; /* the address in the library, if neither function nor line is known */
    /* The line's text without its indentation. It is NULL unless the file is known to be unchanged
     * since the run. */
    const char *source;
    /* The line in a library that this one led to. Only findings and failed allocations have it, and
     * it is no part of the site's identity. */
    struct inner_line {
        const char *function, *file, *source;
        uint32_t line;
    } inner;
};

/* It is unknown if the site has no inner line. */
static inline struct site inner_site_of(const struct site *site)
{
    const struct inner_line *inner = &site->inner;

    return (struct site){.function = inner->function,
                         .file = inner->file,
                         .line = inner->line,
                         .source = inner->source};
}

static inline bool site_is_known(const struct site *site)
{
    return site->function || site->file || site->library;
}

/* Compares pointers, so both sites must come from the same trace. */
static inline bool same_site(const struct site *a, const struct site *b)
{
    return a->function == b->function && a->file == b->file && a->library == b->library &&
           a->line == b->line && a->offset == b->offset;
}

/* Compares the strings themselves, so the sites may come from different traces. */
int site_compare(const struct site *a, const struct site *b);

/* Sites that same_site() finds equal have equal hashes. The hash is never 0. */
uint64_t site_hash(const struct site *site);

/* Returns the part of a path after its last slash. */
const char *file_name_of(const char *path);
