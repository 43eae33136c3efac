#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A place in a program. Its texts belong to the model, so within one trace equal texts are equal
 * pointers. Each is NULL where it is unknown, and so is a line of 0. */
struct site {
    const char *function, *file;
    const char *library; /* the path of a native frame's module; NULL in Python */
    uint32_t line;
    uint64_t offset; /* in the library, where neither function nor line is known */
    /* The line's text without its indentation, if the file is known to be the one that ran. */
    const char *source;
};

static inline bool site_is_known(const struct site *site)
{
    return site->function || site->file || site->library;
}

/* Within one trace. */
static inline bool same_site(const struct site *a, const struct site *b)
{
    return a->function == b->function && a->file == b->file && a->library == b->library &&
           a->line == b->line && a->offset == b->offset;
}

/* By their texts, so it also orders the sites of different traces. */
int site_compare(const struct site *a, const struct site *b);

/* Equal for sites that are the same_site(), and never 0. */
uint64_t site_hash(const struct site *site);

/* The part of a path after its last slash. */
const char *file_name_of(const char *path);
