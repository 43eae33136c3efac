/* The calls that set variables. Some programs learn their rank only after they have started. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/environment.h"
#include "record/rank.h"

static struct {
    int (*setenv)(const char *, const char *, int);
    int (*putenv)(char *);
} real;

void prepare_setenv_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.setenv = next_symbol("setenv");
    real.putenv = next_symbol("putenv");
    atomic_store(&found, true);
    own_work_end(work);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

/* Each real call is a tail call, so that the hook does not appear in the stacks of the blocks that
 * it allocates. */
EXPORT int setenv(const char *name, const char *value, int overwrites)
{
    const char *volatile given = name; /* glibc declares it nonnull, yet accepts NULL */

    prepare_setenv_hooks();
    if (given && (overwrites || !environment_get(name)))
        record_variable(name, strlen(name), value);
    return real.setenv(name, value, overwrites);
}

EXPORT int putenv(char *entry)
{
    const char *equals = strchr(entry, '=');

    prepare_setenv_hooks();
    if (equals)
        record_variable(entry, (size_t)(equals - entry), equals + 1);
    return real.putenv(entry);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
