/* posix_spawn(), whose exec lies inside libc, where no other hook sees it. */
#include <dlfcn.h>
#include <spawn.h>
#include <stdatomic.h>

#include "hooks.h"
#include "in_libc.h"
#include "next.h"
#include "own_work.h"
#include "record/family.h"
#include "record/output_folder.h"
#include "record/seccomp.h"

typedef int spawn_function(pid_t *child, const char *path,
                           const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, char *const arguments[],
                           char *const environment[]);

/* Before glibc 2.36, a plain lookup can give the version of 2002, which hands a file that it cannot
 * execute to the shell. */
struct versions {
    spawn_function *next, *current;
};

static struct {
    struct versions posix_spawn, posix_spawnp;
} real;

static struct versions find(const char *name)
{
    struct versions found = {.current = dlvsym(RTLD_NEXT, name, "GLIBC_2.15")};

    found.next = next_symbol(name); /* This also clears the error where there is one version. */
    return found;
}

void prepare_spawn_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.posix_spawn = find("posix_spawn");
    real.posix_spawnp = find("posix_spawnp");
    atomic_store(&found, true);
    own_work_end(work);
}

static int spawn_with(struct versions versions, pid_t *child, const char *path,
                      const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const arguments[],
                      char *const environment[])
{
    before_starting(environment);

    spawn_function *spawn =
        versions.current && is_in_libc(versions.next) ? versions.current : versions.next;
    uint64_t stamp = record_spawn_begins();
    pid_t spare = 0, *pid = child ? child : &spare;
    int error = spawn(pid, path, actions, attributes, arguments, WITH_FILTERS(environment));

    if (!error)
        record_spawned(*pid, path, environment, stamp);
    return error;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

EXPORT int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    prepare_spawn_hooks();
    return spawn_with(real.posix_spawn, child, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    prepare_spawn_hooks();
    return spawn_with(real.posix_spawnp, child, file, actions, attributes, arguments, environment);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
