#include "collect/sampling/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "base/amounts.h"
#include "base/memory.h"
#include "collect/sampling/proc.h"

#define THROTTLE_FILE "memory.high" /* of version 2 */

struct cgroup_files {
    const char *limit, *usage, *events;
    const char *droppable[3]; /* in memory.stat */
};

static const struct cgroup_files version_1 = {
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.oom_control",
    {"total_inactive_file ", "total_active_file ", "total_slab_reclaimable "},
};

static const struct cgroup_files version_2 = {
    "memory.max",
    "memory.current",
    "memory.events",
    {"inactive_file ", "active_file ", "slab_reclaimable "},
};

static FILE *open_in(const char *folder, size_t length, const char *name)
{
    return folder ? open_formatted("%.*s/%s", (int)length, folder, name) : NULL;
}

static bool has_file(const char *folder, size_t length, const char *name)
{
    FILE *file = open_in(folder, length, name);

    if (file)
        fclose(file);
    return file != NULL;
}

static uint64_t number_or(FILE *file, const char *name, uint64_t otherwise)
{
    uint64_t number = 0;

    return read_fields(file, &(struct proc_field){name, &number}, 1) ? number : otherwise;
}

static size_t parent_length(const char *folder, size_t length)
{
    const char *slash = memrchr(folder, '/', length);

    return slash ? (size_t)(slash - folder) : 0;
}

static bool lists(const char *list, const char *word)
{
    size_t length = strlen(word);

    for (const char *at = list; (at = strstr(at, word)); at += length) {
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    }
    return false;
}

/* A machine can have both versions mounted. Memory then belongs to version 1 if that lists the
 * memory controller. */
static char *own_path(const char *proc, const struct cgroup_files **files)
{
    FILE *file = open_formatted("%s/cgroup", proc);
    char *line = NULL, *path = NULL;

    for (size_t room = 0; file && *files != &version_1 && getline(&line, &room, file) > 0;) {
        char *rest = line;

        line[strcspn(line, "\n")] = '\0';
        strsep(&rest, ":");

        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || lists(controllers, "memory"))) {
            free(path);
            path = must_strdup(rest);
            *files = *controllers ? &version_1 : &version_2;
        }
    }
    free(line);
    if (file)
        fclose(file);
    return path;
}

/* mountinfo writes a blank as \040. */
static char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

struct mount {
    const char *root, *point;
};

static bool parse_mount(char *line, const struct cgroup_files *files, struct mount *mount)
{
    char *system = strstr(line, " - "), *words[5];

    if (!system)
        return false;
    *system = '\0';
    system += strlen(" - ");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strsep(&line, " ");

    const char *type = strsep(&system, " ");
    strsep(&system, " ");

    const char *options = strsep(&system, " \n");
    if (!words[4] || !options)
        return false;
    *mount = (struct mount){unescape(words[3]), unescape(words[4])};
    return files == &version_2 ? strcmp(type, "cgroup2") == 0
                               : strcmp(type, "cgroup") == 0 && lists(options, "memory");
}

/* In a container the mount shows only a part of the tree. NULL if the path is not in that. */
static const char *path_below(const char *root, const char *path)
{
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);

    if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/') ||
        strncmp(path + length, "/..", 3) == 0)
        return NULL;
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* If a version 2 cgroup's parent does not enable the memory controller for its children, the memory
 * is counted in that parent. */
static void climb_to_controller(struct cgroup *cgroup)
{
    size_t length = strlen(cgroup->folder);

    while (length > cgroup->top_length && !has_file(cgroup->folder, length, cgroup->files->usage))
        length = parent_length(cgroup->folder, length);
    cgroup->folder[length] = '\0';
    cgroup->limited_length = length;
}

struct cgroup cgroup_of(const char *proc)
{
    struct cgroup cgroup = {0};
    char *path = own_path(proc, &cgroup.files), *line = NULL;
    FILE *file = path ? open_formatted("%s/mountinfo", proc) : NULL;

    /* A later mount can hide an earlier one. */
    for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
        struct mount mount;
        const char *below =
            parse_mount(line, cgroup.files, &mount) ? path_below(mount.root, path) : NULL;

        if (below) {
            free(cgroup.folder);
            cgroup.folder = must_format("%s%s", mount.point, below);
            cgroup.top_length = strlen(mount.point);
        }
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
    if (!cgroup.folder)
        return (struct cgroup){0};
    climb_to_controller(&cgroup);
    return cgroup;
}

static bool has_limits(const struct cgroup *cgroup, size_t length)
{
    return has_file(cgroup->folder, length, cgroup->files->limit) ||
           has_file(cgroup->folder, length, THROTTLE_FILE);
}

struct cgroup cgroup_at(const char *folder)
{
    struct cgroup cgroup = {.folder = realpath(folder, NULL)};

    if (!cgroup.folder)
        return cgroup;
    cgroup.top_length = cgroup.limited_length = strlen(cgroup.folder);
    cgroup.files =
        has_file(cgroup.folder, cgroup.top_length, version_1.limit) ? &version_1 : &version_2;
    if (!has_limits(&cgroup, cgroup.top_length))
        cgroup_clear(&cgroup);
    while (cgroup.top_length) {
        size_t above = parent_length(cgroup.folder, cgroup.top_length);

        if (!has_limits(&cgroup, above))
            break;
        cgroup.top_length = above;
    }
    return cgroup;
}

/* Version 1 writes "none" as a number just under 2^63. */
static uint64_t limit_in(FILE *file, const char *name)
{
    uint64_t limit = number_or(file, name, UINT64_MAX);

    return limit < INT64_MAX / 2 ? limit : UINT64_MAX;
}

struct cgroup_limits cgroup_limits(struct cgroup *cgroup)
{
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};

    if (!cgroup->folder)
        return limits;
    cgroup->limited_length = strlen(cgroup->folder);
    for (size_t length = cgroup->limited_length; length && length >= cgroup->top_length;
         length = parent_length(cgroup->folder, length)) {
        uint64_t limit = limit_in(open_in(cgroup->folder, length, cgroup->files->limit), "");

        limits.killing = least_of(limits.killing, limit);
        if (cgroup->files == &version_2)
            limit = least_of(limit, limit_in(open_in(cgroup->folder, length, THROTTLE_FILE), ""));
        if (limit < limits.tightest) {
            limits.tightest = limit;
            cgroup->limited_length = length;
        }
    }
    if (cgroup->files == &version_2)
        return limits;

    /* Only version 1 reports the limits of ancestors that a container cannot see. */
    FILE *stat = open_in(cgroup->folder, strlen(cgroup->folder), "memory.stat");
    uint64_t limit = least_of(limits.killing, limit_in(stat, "hierarchical_memory_limit "));
    return (struct cgroup_limits){limit, limit};
}

uint64_t cgroup_usage(const struct cgroup *cgroup)
{
    if (!cgroup->folder)
        return 0;
    return number_or(open_in(cgroup->folder, cgroup->limited_length, cgroup->files->usage), "", 0);
}

uint64_t cgroup_held(const struct cgroup *cgroup)
{
    uint64_t droppable = 0;

    if (!cgroup->folder)
        return 0;

    const char *const *names = cgroup->files->droppable;
    const struct proc_field fields[] = {
        {names[0], &droppable}, {names[1], &droppable}, {names[2], &droppable}};
    FILE *stat = open_in(cgroup->folder, cgroup->limited_length, "memory.stat");
    return read_fields(stat, fields, COUNT_OF(fields)) ? excess_of(cgroup_usage(cgroup), droppable)
                                                       : 0;
}

bool cgroup_oom_kills(const struct cgroup *cgroup, uint64_t *kills)
{
    *kills = 0;
    return cgroup->folder &&
           read_fields(open_in(cgroup->folder, strlen(cgroup->folder), cgroup->files->events),
                       &(struct proc_field){"oom_kill ", kills}, 1);
}

void cgroup_clear(struct cgroup *cgroup)
{
    free(cgroup->folder);
    *cgroup = (struct cgroup){0};
}
