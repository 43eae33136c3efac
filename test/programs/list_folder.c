/* Prints what is in the working folder, by one of libc's ways to list it.
 *
 * Usage: list_folder WAY
 *
 * The ways that walk a tree print all of it. `remove` removes the folder `out` instead. */
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static const char *way;

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

static void read_entries(void)
{
    DIR *folder = opendir(".");
    struct dirent room, *entry;
    struct dirent64 room64, *entry64;

    if (!folder)
        abort();
    while (is("readdir") && (entry = readdir(folder)))
        puts(entry->d_name);
    while (is("readdir64") && (entry64 = readdir64(folder)))
        puts(entry64->d_name);
    while (is("readdir_r") && readdir_r(folder, &room, &entry) == 0 && entry)
        puts(entry->d_name);
    while (is("readdir64_r") && readdir64_r(folder, &room64, &entry64) == 0 && entry64)
        puts(entry64->d_name);

    /* With room for one entry, some batches hold only a hidden one. */
    for (ssize_t size; is("getdents64") && (size = getdents64(dirfd(folder), &room64, 47)) > 0;) {
        for (ssize_t at = 0; at < size; at += entry64->d_reclen) {
            entry64 = (struct dirent64 *)((char *)&room64 + at);
            puts(entry64->d_name);
        }
    }
    closedir(folder);
}

static void scan(void)
{
    struct dirent **list = NULL;
    struct dirent64 **list64 = NULL;
    int count = is("scandir")       ? scandir(".", &list, NULL, alphasort)
                : is("scandirat")   ? scandirat(open("out", O_RDONLY), "..", &list, NULL, alphasort)
                : is("scandir64")   ? scandir64(".", &list64, NULL, alphasort64)
                : is("scandirat64") ? scandirat64(AT_FDCWD, ".", &list64, NULL, alphasort64)
                                    : 0;

    for (int i = 0; list && i < count; i++)
        puts(list[i]->d_name);
    for (int i = 0; list64 && i < count; i++)
        puts(list64[i]->d_name);
}

static int print_path(const char *path, const struct stat *status, int type)
{
    return printf("%s %d\n", path, type + !status) < 0;
}

static int print_place(const char *path, const struct stat *status, int type, struct FTW *place)
{
    printf("%d ", place->level);
    return print_path(path, status, type);
}

static int remove_path(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void walk_with_fts(int options, int with_children)
{
    FTS *tree = fts_open((char *[]){".", NULL}, options | FTS_PHYSICAL, NULL);

    for (const FTSENT *node; (node = fts_read(tree));) {
        printf("%s %d\n", node->fts_path, node->fts_info);
        for (node = with_children ? fts_children(tree, 0) : NULL; node; node = node->fts_link)
            printf("child %s\n", node->fts_name);
    }
    fts_close(tree);
}

static void match(void)
{
    glob_t found;

    if (glob("*", GLOB_PERIOD, NULL, &found) != 0 || glob("[ot]*/*", GLOB_APPEND, NULL, &found))
        abort();
    printf("%d %x\n", glob("dangling", GLOB_APPEND, NULL, &found), found.gl_flags);
    for (size_t i = 0; i < found.gl_pathc; i++)
        puts(found.gl_pathv[i]);
    globfree(&found);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    way = argv[1];
    read_entries();
    scan();
    if (is("glob"))
        match();
    if (is("fts") || is("fts-in-place") || is("fts-children"))
        walk_with_fts(is("fts-in-place") ? FTS_NOCHDIR : 0, is("fts-children"));
    if (is("ftw"))
        return ftw(".", print_path, 8);
    if (is("nftw") || is("nftw-depth"))
        return nftw("./", print_place, 8, FTW_PHYS | (is("nftw") ? 0 : FTW_DEPTH | FTW_CHDIR));
    return is("remove") ? nftw("out", remove_path, 8, FTW_DEPTH | FTW_PHYS) : 0;
}
