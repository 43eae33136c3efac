/* glob() lists folders inside libc, where no hook is called. It is given our readdir() instead. */
#include <dirent.h>
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"

/* Since this version, glob() with GLOB_ALTDIRFUNC calls a function that older programs leave unset.
 * The hook stands in front of both versions, and must call the one that its caller knows. */
#define NEW_VERSION "GLIBC_2.27"
#ifdef __x86_64__
#define OLD_VERSION "GLIBC_2.2.5"
#else
#define OLD_VERSION "GLIBC_2.17"
#endif

typedef int error_function(const char *, int);
typedef int glob_function(const char *, int, error_function *, glob_t *);

static glob_function *new_glob, *old_glob;

void prepare_glob_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    old_glob = (glob_function *)dlvsym(RTLD_NEXT, "glob", OLD_VERSION);
    new_glob = next_symbol("glob");
    if (new_glob == old_glob) /* before glibc 2.36, the next symbol is the oldest */
        new_glob = (glob_function *)dlvsym(RTLD_NEXT, "glob", NEW_VERSION);
    atomic_store(&found, true);
    own_work_end(work);
}

/* Ends the search with 1 at a caller that was linked with an old glibc, and with -1 at another. */
static int judge_caller(struct dl_phdr_info *object, size_t size, void *caller)
{
    const ElfW(Dyn) *entry = NULL;
    uintptr_t names = 0, names_size = 0;
    bool is_caller = false;

    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + part->p_vaddr;

        is_caller |= part->p_type == PT_LOAD && (uintptr_t)caller - start < part->p_memsz;
        if (part->p_type == PT_DYNAMIC)
            entry = (const ElfW(Dyn) *)start; // NOLINT(performance-no-int-to-ptr)
    }
    if (!is_caller)
        return 0;
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            names = entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            names_size = entry->d_un.d_val;
    }
    if (names < object->dlpi_addr)
        names += object->dlpi_addr;

    const void *table = (const void *)names; // NOLINT(performance-no-int-to-ptr)
    bool names_glob = memmem(table, names_size, "glob", sizeof("glob")) ||
                      memmem(table, names_size, "glob64", sizeof("glob64"));
    return names_glob && !memmem(table, names_size, NEW_VERSION, sizeof(NEW_VERSION)) ? 1 : -1;
}

static void *open_folder(const char *path)
{
    return opendir(path);
}

static struct dirent *read_folder(void *folder)
{
    return readdir(folder);
}

static void close_folder(void *folder)
{
    closedir(folder);
}

glob_function hook_glob __asm__("glob");

EXPORT int hook_glob(const char *pattern, int flags, error_function *on_error, glob_t *found)
{
    prepare_glob_hooks();
    if (!found || (flags & GLOB_ALTDIRFUNC)) {
        bool is_old = old_glob && dl_iterate_phdr(judge_caller, __builtin_return_address(0)) > 0;
        return (is_old ? old_glob : new_glob)(pattern, flags, on_error, found);
    }

    found->gl_opendir = open_folder;
    found->gl_readdir = read_folder;
    found->gl_closedir = close_folder;
    found->gl_stat = stat;
    found->gl_lstat = lstat;

    int result = new_glob(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return result;
}

EXPORT glob_function hook_glob64 __asm__("glob64") __attribute__((alias("glob")));
