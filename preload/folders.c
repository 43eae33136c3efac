/* The calls that remove, replace and make folders. A folder that holds only hidden files is empty
 * to the program, so these must treat it as empty too. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/output_folder.h"

static struct {
    int (*rmdir)(const char *);
    int (*remove)(const char *);
    int (*unlinkat)(int, const char *, int);
    int (*rename)(const char *, const char *);
    int (*renameat)(int, const char *, int, const char *);
    int (*renameat2)(int, const char *, int, const char *, unsigned);
    int (*mkdir)(const char *, mode_t);
    int (*mkdirat)(int, const char *, mode_t);
} real;

void prepare_folder_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.rmdir = next_symbol("rmdir");
    real.remove = next_symbol("remove");
    real.unlinkat = next_symbol("unlinkat");
    real.rename = next_symbol("rename");
    real.renameat = next_symbol("renameat");
    real.renameat2 = next_symbol("renameat2");
    real.mkdir = next_symbol("mkdir");
    real.mkdirat = next_symbol("mkdirat");
    atomic_store(&found, true);
    own_work_end(work);
}

/* Returns errno as it is before the real call. */
static int begin_call(void)
{
    prepare_folder_hooks();
    return errno;
}

/* If the call failed only because the folder holds hidden files, this renames the folder out of the
 * way and returns true. */
static bool has_made_way(int result, int base_fd, const char *path, int first_errno)
{
    if (result == 0 || (errno != ENOTEMPTY && errno != EEXIST) || !set_folder_aside(base_fd, path))
        return false;
    errno = first_errno;
    return true;
}

static int after_making(int result)
{
    if (result == 0)
        follow_output_folder();
    return result;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

EXPORT int rmdir(const char *path)
{
    int saved = begin_call(), result = real.rmdir(path);
    return has_made_way(result, AT_FDCWD, path, saved) ? 0 : result;
}

EXPORT int remove(const char *path)
{
    int saved = begin_call(), result = real.remove(path);
    return has_made_way(result, AT_FDCWD, path, saved) ? 0 : result;
}

EXPORT int unlinkat(int base_fd, const char *path, int flags)
{
    if (!flags)
        before_deleting(path);

    int saved = begin_call(), result = real.unlinkat(base_fd, path, flags);
    return has_made_way(result, base_fd, path, saved) ? 0 : result;
}

EXPORT int rename(const char *from, const char *to)
{
    int saved = begin_call(), result = real.rename(from, to);
    return after_making(has_made_way(result, AT_FDCWD, to, saved) ? real.rename(from, to) : result);
}

EXPORT int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    int saved = begin_call(), result = real.renameat(from_fd, from, to_fd, to);

    if (has_made_way(result, to_fd, to, saved))
        result = real.renameat(from_fd, from, to_fd, to);
    return after_making(result);
}

EXPORT int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
    int saved = begin_call(), result = real.renameat2(from_fd, from, to_fd, to, flags);

    if (!(flags & RENAME_NOREPLACE) && has_made_way(result, to_fd, to, saved))
        result = real.renameat2(from_fd, from, to_fd, to, flags);
    return after_making(result);
}

EXPORT int mkdir(const char *path, mode_t mode)
{
    prepare_folder_hooks();
    return after_making(real.mkdir(path, mode));
}

EXPORT int mkdirat(int base_fd, const char *path, mode_t mode)
{
    prepare_folder_hooks();
    return after_making(real.mkdirat(base_fd, path, mode));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
