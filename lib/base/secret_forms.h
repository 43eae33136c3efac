/* Recognises secrets by the names that they are given and by their own form. Nothing here allocates
 * or depends on the locale, so libmemtrace.so can use it. The texts need not end with a NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum secrecy {
    NAME_PLAIN,
    NAME_DOUBTFUL, /* such as `sort_key`: its value is a secret if it looks random */
    NAME_SECRET,
};

static inline bool is_ascii_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_ascii_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool is_ascii_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool is_ascii_alnum(char c)
{
    return is_ascii_digit(c) || is_ascii_upper(c) || is_ascii_lower(c);
}

/* Whether the text, in any letter case, is one of a list of lower-case words that each end with a
 * space. */
bool is_one_of(const char *text, size_t length, const char *words);

/* Tells whether the name of an option, a variable or a dictionary key suggests that its value is a
 * secret. The name may be in snake, kebab, dotted or camel case. */
enum secrecy secrecy_of_name(const char *name, size_t length);

/* If an access token of a well-known service begins here, returns the length of its prefix, such as
 * "ghp_". Otherwise returns 0. */
size_t known_token_prefix(const char *text, const char *end);

/* Returns how many characters from here on could be part of an access token. */
size_t token_length(const char *text, const char *end);

/* Whether the text begins with what looks like a generated key rather than words. */
bool looks_random(const char *text, const char *end);
