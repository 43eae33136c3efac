/* A hash of a process's environment. A daemon's parent is gone, so the collector recognises the
 * daemon by its having the same environment as a program that the job started. The hash ignores the
 * order of the variables, and those that a shell sets by itself. */
#pragma once

#include <stdint.h>
#include <string.h>

#define EMPTY_ENVIRONMENT_HASH 1

static inline uint32_t hash_with_variable(uint32_t hash, const char *entry)
{
    static const char of_shells[][8] = {"PWD=", "OLDPWD=", "SHLVL=", "_="};
    uint32_t own = 2166136261U;

    for (size_t i = 0; i < sizeof(of_shells) / sizeof(of_shells[0]); i++) {
        if (strncmp(entry, of_shells[i], strlen(of_shells[i])) == 0)
            return hash;
    }
    /* The start of each entry is enough to tell environments apart, and keeps long secrets out of
     * the hash. */
    for (size_t i = 0; i < 24 && entry[i]; i++)
        own = (own ^ (uint8_t)entry[i]) * 16777619U;
    return hash + own;
}
