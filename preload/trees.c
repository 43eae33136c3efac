/* The calls that walk a tree of folders. They list them inside libc, where no hook is called, so
 * the hidden files (record/hidden_files.h) are left out of what they give the program.
 *
 * On a 64-bit system, each function whose name ends in 64 is the same as the one without. */
#include <dlfcn.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/hidden_files.h"
#include "spool/system.h"

typedef int ftw_visitor(const char *, const struct stat *, int);
typedef int nftw_visitor(const char *, const struct stat *, int, struct FTW *);
typedef int ftw_function(const char *, ftw_visitor *, int);
typedef int nftw_function(const char *, nftw_visitor *, int, int);
typedef FTSENT *fts_read_function(FTS *);
typedef FTSENT *fts_children_function(FTS *, int);

static struct {
    ftw_function *ftw;
    nftw_function *nftw;
    fts_read_function *fts_read;
    fts_children_function *fts_children;
} real;

void prepare_tree_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.nftw = next_symbol("nftw");
#ifdef __x86_64__
    /* Before glibc 2.36 the next symbol is the oldest, which lacks some flags. */
    if (real.nftw == (nftw_function *)dlvsym(RTLD_NEXT, "nftw", "GLIBC_2.2.5"))
        real.nftw = (nftw_function *)dlvsym(RTLD_NEXT, "nftw", "GLIBC_2.3.3");
#endif
    real.ftw = next_symbol("ftw");
    real.fts_read = next_symbol("fts_read");
    real.fts_children = next_symbol("fts_children");
    atomic_store(&found, true);
    own_work_end(work);
}

/* A visitor function gets no user argument, so the thread's innermost walk is stored under a
 * pthread key. */
struct tree_walk {
    ftw_visitor *visit;
    nftw_visitor *visit_with_place;
    size_t root_length;
    int base_fd; /* what the paths are relative to */
    struct tree_walk *outer;
};

static pthread_key_t walk_key;
static bool has_walk_key;

static void make_walk_key(void)
{
    has_walk_key = pthread_key_create(&walk_key, NULL) == 0;
}

/* Returns false if the walk cannot be filtered. */
static bool begin_walk(struct tree_walk *walk, const char *root, bool changes_folder)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    prepare_tree_hooks();

    struct own_work work = own_work_begin();
    pthread_once(&once, make_walk_key);
    walk->base_fd = changes_folder ? sys_open(".", O_PATH | O_DIRECTORY) : AT_FDCWD;
    walk->outer = has_walk_key ? pthread_getspecific(walk_key) : NULL;
    for (walk->root_length = strlen(root); walk->root_length && root[walk->root_length - 1] == '/';)
        walk->root_length--;

    bool follows = has_walk_key && pthread_setspecific(walk_key, walk) == 0;
    own_work_end(work);
    return follows;
}

static void end_walk(const struct tree_walk *walk)
{
    if (has_walk_key)
        pthread_setspecific(walk_key, walk->outer);
    if (walk->base_fd >= 0)
        sys_close(walk->base_fd);
}

/* A folder's entries may be visited before the folder is, so each part of the path is checked. */
static bool leads_through_hidden(const struct tree_walk *walk, const char *path)
{
    char name[NAME_MAX + 1];

    for (const char *at = path + walk->root_length; *(at += strspn(at, "/"));) {
        size_t length = strcspn(at, "/");

        if (length > NAME_MAX)
            break;
        *(char *)mempcpy(name, at, length) = '\0';
        if (is_hidden_in(walk->base_fd, path, (size_t)(at - path), name))
            return true;
        at += length;
    }
    return false;
}

static int visit_with_place(const char *path, const struct stat *status, int type,
                            struct FTW *place)
{
    struct tree_walk *walk = pthread_getspecific(walk_key);

    if (leads_through_hidden(walk, path))
        return 0;

    int result = walk->visit ? walk->visit(path, status, type)
                             : walk->visit_with_place(path, status, type, place);
    pthread_setspecific(walk_key, walk); /* the visitor may have left an inner walk by longjmp() */
    return result;
}

static int visit(const char *path, const struct stat *status, int type)
{
    return visit_with_place(path, status, type, NULL);
}

ftw_function hook_ftw __asm__("ftw");
nftw_function hook_nftw __asm__("nftw");
fts_read_function hook_fts_read __asm__("fts_read");
fts_children_function hook_fts_children __asm__("fts_children");

EXPORT int hook_ftw(const char *root, ftw_visitor *visitor, int descriptors)
{
    __attribute__((cleanup(end_walk))) struct tree_walk walk = {.visit = visitor};
    bool follows = begin_walk(&walk, root, false);

    return real.ftw(root, follows ? visit : visitor, descriptors);
}

EXPORT int hook_nftw(const char *root, nftw_visitor *visitor, int descriptors, int flags)
{
    __attribute__((cleanup(end_walk))) struct tree_walk walk = {.visit_with_place = visitor};
    bool follows = begin_walk(&walk, root, flags & FTW_CHDIR);

    return real.nftw(root, follows ? visit_with_place : visitor, descriptors, flags);
}

static bool is_hidden_node(const FTSENT *node)
{
    const char *slash = strrchr(node->fts_accpath, '/');

    return node->fts_level > FTS_ROOTLEVEL &&
           is_hidden_in(AT_FDCWD, node->fts_accpath,
                        slash ? (size_t)(slash + 1 - node->fts_accpath) : 0, node->fts_name);
}

EXPORT FTSENT *hook_fts_read(FTS *tree)
{
    FTSENT *node;

    prepare_tree_hooks();
    while ((node = real.fts_read(tree)) && is_hidden_node(node)) {
        if (node->fts_info == FTS_D)
            fts_set(tree, node, FTS_SKIP);
    }
    return node;
}

/* The list belongs to the FTS walk. Its first node cannot be unlinked, so if that is hidden, it is
 * skipped here and later by fts_read(). */
EXPORT FTSENT *hook_fts_children(FTS *tree, int options)
{
    prepare_tree_hooks();

    FTSENT *first = real.fts_children(tree, options);
    if (!first || first->fts_level <= FTS_ROOTLEVEL)
        return first;

    const char *folder = tree->fts_cur->fts_accpath;
    for (FTSENT **link = &first->fts_link, *node; (node = *link);) {
        if (is_hidden_in(AT_FDCWD, folder, strlen(folder), node->fts_name)) {
            *link = node->fts_link;
            free(node);
        } else {
            link = &node->fts_link;
        }
    }
    return is_hidden_in(AT_FDCWD, folder, strlen(folder), first->fts_name) ? first->fts_link
                                                                           : first;
}

EXPORT ftw_function hook_ftw64 __asm__("ftw64") __attribute__((alias("ftw")));
EXPORT nftw_function hook_nftw64 __asm__("nftw64") __attribute__((alias("nftw")));
EXPORT fts_read_function hook_fts64_read __asm__("fts64_read") __attribute__((alias("fts_read")));
EXPORT fts_children_function hook_fts64_children __asm__("fts64_children")
    __attribute__((alias("fts_children")));
