#include "export/logs/folders.h"

#include <inttypes.h>
#include <stdlib.h>

#include "text/file_names.h"
#include "text/text.h"

static struct log_folder *new_folder(struct logs *logs, struct log_owner owner, const char *space)
{
    struct log_folder *folder = must_calloc(1, sizeof(*folder));
    struct phrase rank = phrase_format("_rank%" PRId64, owner.rank);
    char *space_part = file_name_part(space);

    folder->name = logs->name ? must_strdup(logs->name) : script_name(owner.command, owner.words);
    folder->name_part = file_name_part(folder->name);
    folder->path = claim_name(
        &logs->taken, must_format("%s/%s%s_pid%" PRIu32 "_%s", logs->folder, folder->name_part,
                                  owner.rank == NO_RANK ? "" : rank.text, owner.pid, space_part));
    if (!logs->error)
        logs->error = output_make_folder(folder->path);
    free(space_part);
    return folder;
}

struct log_folder *folder_for(struct logs *logs, struct log_owner owner, const char *space)
{
    char *key =
        must_format("%s/%" PRIu32 "/%" PRIu32 "/%" PRIu64 "/%s", owner.host ? owner.host : "",
                    owner.number, owner.pid, owner.start_us, space);
    uint32_t index = names_index(&logs->keys, key);

    free(key);
    if (index == logs->folders.count)
        ARRAY_PUSH(logs->folders, new_folder(logs, owner, space));
    return logs->folders.items[index];
}

bool log_open(struct logs *logs, struct output_file *file, const struct log_folder *folder,
              const char *kind, const char *ending)
{
    if (logs->error)
        return false;
    char *kind_part = kind ? file_name_part(kind) : NULL;
    char *path =
        kind ? must_format("%s/%s_%s_%s", folder->path, kind_part, folder->name_part, ending)
             : must_format("%s/%s", folder->path, ending);

    logs->error = output_open(file, path);
    free(path);
    free(kind_part);
    return !logs->error;
}

bool log_open_step(struct logs *logs, struct output_file *file, const struct log_folder *folder,
                   const char *kind, uint32_t step, enum log_clock clock)
{
    const char *ending = clock == GPU_CLOCK ? "allocs_gpu_time.log" : "alloc.log";

    return log_open(logs, file, folder, kind, phrase_format("%" PRIu32 "_%s", step, ending).text);
}

void log_close(struct logs *logs, struct output_file *file)
{
    if (!file->stream)
        return;
    if (logs->error) {
        output_discard(file);
        return;
    }
    logs->error = output_finish(file);
    logs->files += !logs->error;
}

void logs_end_run(struct logs *logs)
{
    for (size_t i = 0; i < logs->folders.count; i++) {
        struct log_folder *folder = logs->folders.items[i];
        for (int clock = 0; clock < LOG_CLOCKS; clock++)
            free(folder->steps[clock].items);
        free(folder->name_part);
        free(folder->name);
        free(folder->path);
        free(folder);
    }
    logs->folders.count = 0;
    names_clear(&logs->keys);
}

void logs_clear(struct logs *logs)
{
    logs_end_run(logs);
    free(logs->folders.items);
    free(logs->error);
    names_clear(&logs->taken);
}
