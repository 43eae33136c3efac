#include "record/program_tag.h"

#include <limits.h>
#include <string.h>

#include "record/stacks/hash.h"
#include "spool/system.h"

static uint64_t add_name(uint64_t hash, const char *path)
{
    for (const char *at = basename(path); *at; at++)
        hash = hash_next(hash, (unsigned char)*at);
    return hash_next(hash, 0);
}

uint64_t program_tag(void)
{
    static char words[PATH_MAX]; /* too large for a small stack */
    const char *end = words + sys_read_file("/proc/self/cmdline", words, sizeof(words) - 1);
    uint64_t hash = add_name(0, words);
    struct stat status;

    for (const char *last = words, *word; (word = last + strlen(last) + 1) < end; last = word) {
        if (strcmp(last, "-m") == 0 || (sys_stat(word, &status, 0) && S_ISREG(status.st_mode)))
            return add_name(hash, word) & PROGRAM_TAG_MASK;
    }
    return hash & PROGRAM_TAG_MASK;
}
