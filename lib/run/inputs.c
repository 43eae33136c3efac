#include "run/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/affixes.h"
#include "base/parallel.h"
#include "collect/recover.h"

#define SPOOL_SUFFIX ".live"

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void drop_spool_suffix(char *path)
{
    path[strlen(path) - strlen(SPOOL_SUFFIX)] = '\0';
}

/* Returns the path of the trace that a folder's entry stands for, or NULL. */
static char *trace_at(const char *folder, const char *name)
{
    char *path = must_format("%s%s%s", folder, strcmp(folder, "/") == 0 ? "" : "/", name);

    if (has_suffix(name, ".zst") && !is_folder(path))
        return path;
    if (has_suffix(name, ".zst" SPOOL_SUFFIX)) {
        drop_spool_suffix(path);
        if (access(path, F_OK) != 0)
            return path;
    }
    free(path);
    return NULL;
}

static char *add_folder(struct inputs *inputs, const char *folder)
{
    struct dirent **entries;
    size_t before = inputs->traces.count;
    /* By version, so that rank 10 follows rank 9. */
    int count = scandir(folder, &entries, NULL, versionsort);

    if (count < 0)
        return must_format("%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char *path = trace_at(folder, entries[i]->d_name);
        if (path)
            ARRAY_PUSH(inputs->traces, (struct input){.path = path, .folder = folder});
        free(entries[i]);
    }
    free(entries);
    if (inputs->traces.count > before)
        return NULL;
    return must_format("%s: this folder holds no trace (no *.zst and no *.zst.live). Give the "
                       "folder that the traced program ran in, or the trace's own path",
                       folder);
}

char *inputs_add(struct inputs *inputs, const char *argument)
{
    char *path = must_strdup(argument);

    if (is_folder(path)) {
        for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
            path[length - 1] = '\0';
        if (!has_suffix(path, SPOOL_SUFFIX)) {
            ARRAY_PUSH(inputs->folders, path);
            return add_folder(inputs, path);
        }
        drop_spool_suffix(path);
    }
    /* The pattern `trace.zst*` names a trace and then its .live folder, which are one input. */
    size_t count = inputs->traces.count;
    if (count && strcmp(inputs->traces.items[count - 1].path, path) == 0)
        free(path);
    else
        ARRAY_PUSH(inputs->traces, (struct input){.path = path});
    return NULL;
}

static void prescan_input(void *traces, size_t index)
{
    struct input *input = (struct input *)traces + index;
    struct trace_reader *reader = trace_open(input->path, &input->error);

    if (!reader)
        return;
    input->prescan = prescan_trace(reader);
    trace_reader_close(reader);
    if (!input->prescan.host)
        input->error = must_strdup("the trace holds no process that can be read");
}

void inputs_await_last_processes(const struct inputs *inputs)
{
    uint64_t waited_ns = 0;

    for (size_t i = 0; i < inputs->traces.count; i++)
        await_last_processes(inputs->traces.items[i].path, &waited_ns);
}

void inputs_prescan(struct inputs *inputs, size_t threads)
{
    if (inputs->traces.count > 1)
        in_parallel(inputs->traces.count, threads, prescan_input, inputs->traces.items);
}

void inputs_clear(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->traces.count; i++) {
        prescan_clear(&inputs->traces.items[i].prescan);
        free(inputs->traces.items[i].error);
        free(inputs->traces.items[i].path);
    }
    for (size_t i = 0; i < inputs->folders.count; i++)
        free(inputs->folders.items[i]);
    free(inputs->traces.items);
    free(inputs->folders.items);
}
