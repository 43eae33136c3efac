#include "inputs.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "complain.h"

#define SPOOL_SUFFIX ".live"

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length > suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void drop_spool_suffix(char *path)
{
    path[strlen(path) - strlen(SPOOL_SUFFIX)] = '\0';
}

/* Returns the trace that a folder's entry stands for, or NULL. */
static char *trace_at(const char *folder, const char *name)
{
    char *path = must_format("%s%s%s", folder, strcmp(folder, "/") == 0 ? "" : "/", name);

    if (ends_with(name, ".zst") && !is_folder(path))
        return path;
    if (ends_with(name, ".zst" SPOOL_SUFFIX)) {
        drop_spool_suffix(path);
        if (access(path, F_OK) != 0)
            return path;
    }
    free(path);
    return NULL;
}

static bool add_folder(struct inputs *inputs, const char *folder)
{
    struct dirent **entries;
    size_t before = inputs->traces.count;
    /* By version, so that rank 10 follows rank 9. */
    int count = scandir(folder, &entries, NULL, versionsort);

    if (count < 0) {
        complain("%s: %s", folder, strerror(errno));
        return false;
    }
    for (int i = 0; i < count; i++) {
        char *path = trace_at(folder, entries[i]->d_name);
        if (path)
            ARRAY_PUSH(inputs->traces, (struct input){path, false});
        free(entries[i]);
    }
    free(entries);
    if (inputs->traces.count == before)
        complain("%s: this folder holds no trace (no *.zst and no *.zst.live)", folder);
    return inputs->traces.count > before;
}

bool inputs_add(struct inputs *inputs, const char *argument)
{
    char *path = must_strdup(argument);

    if (is_folder(path)) {
        for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
            path[length - 1] = '\0';
        if (!ends_with(path, SPOOL_SUFFIX)) {
            bool found = add_folder(inputs, path);
            free(path);
            return found;
        }
        drop_spool_suffix(path);
    }
    /* `trace.zst*` names a trace and then its spool. */
    size_t count = inputs->traces.count;
    if (count && strcmp(inputs->traces.items[count - 1].path, path) == 0)
        free(path);
    else
        ARRAY_PUSH(inputs->traces, (struct input){path, true});
    return true;
}

void inputs_clear(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->traces.count; i++)
        free(inputs->traces.items[i].path);
    free(inputs->traces.items);
}
