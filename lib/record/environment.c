#include "record/environment.h"

#include <string.h>
#include <unistd.h>

#include "spool/system.h"

/* Points at argc on the first thread's stack. Weak, so that the library need not link the loader.
 */
extern long *initial_stack __asm__("__libc_stack_end") __attribute__((weak));

static char **find(char **entries, const char *name, size_t length)
{
    for (; *entries; entries++) {
        if (strncmp(*entries, name, length) == 0 && (*entries)[length] == '=')
            break;
    }
    return entries;
}

const char *environment_get(const char *name)
{
    size_t length = strlen(name);
    char **entries = environ;

    if (!entries && &initial_stack && initial_stack)
        entries = (char **)initial_stack + 1 + *initial_stack + 1;

    const char *entry = entries ? *find(entries, name, length) : NULL;
    return entry && entry[length + 1] ? entry + length + 1 : NULL;
}

void environment_put(char *entry)
{
    if (!environ)
        return;

    char **place = find(environ, entry, strcspn(entry, "="));
    if (*place) {
        *place = entry;
        return;
    }

    size_t count = (size_t)(place - environ);
    char **entries = sys_map_memory((count + 2) * sizeof(char *));
    if (!entries)
        return;
    memcpy(entries, environ, count * sizeof(char *));
    entries[count] = entry;
    environ = entries;
}
