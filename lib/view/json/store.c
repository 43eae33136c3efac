/* Keeps the JSON of processes in a temporary file. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "view/json/parts.h"

/* How deeply a process is nested in the report, for its indentation. */
#define PROCESS_DEPTH 2

struct stored {
    uint64_t key;
    uint64_t offset, size;
};

struct json_store {
    FILE *file; /* made when it is first needed */
    struct map processes;
    int error;
};

struct json_store *json_store_new(void)
{
    return must_calloc(1, sizeof(struct json_store));
}

/* Merging models moves a process in memory, but the pointer to its trace's path stays the same. */
static uint64_t key_of(const struct model *model, const struct process_model *process)
{
    uint64_t identity[] = {(uintptr_t)model->run.traces.items[process->member.trace].path,
                           process->number};

    return hash_bytes(identity, sizeof(identity));
}

static FILE *temporary_file(void)
{
    const char *folder = getenv("TMPDIR");
    char *path = must_format("%s/memtrace.XXXXXX", folder && *folder ? folder : P_tmpdir);
    int fd = mkstemp(path);

    if (fd >= 0)
        unlink(path);
    free(path);
    return fd < 0 ? tmpfile() : fdopen(fd, "w");
}

void json_store_add(struct json_store *store, const struct model *part)
{
    if (!store->file && !store->error && !(store->file = temporary_file()))
        store->error = errno;
    for (size_t i = 0; i < part->processes.count && !store->error; i++) {
        const struct process_model *process = &part->processes.items[i];
        struct json_writer json = {.out = store->file, .depth = PROCESS_DEPTH};
        struct stored *stored = MAP_INSERT(struct stored, &store->processes, key_of(part, process));

        stored->offset = (uint64_t)ftello(store->file);
        put_whole_process(&json, part, process);
        if (fflush(store->file) != 0 || ferror(store->file))
            store->error = errno;
        stored->size = (uint64_t)ftello(store->file) - stored->offset;
    }
}

int json_store_error(struct json_store *store)
{
    return store->error;
}

bool json_store_put(struct json_store *store, struct json_writer *json, const struct model *model,
                    const struct process_model *process)
{
    const struct stored *stored =
        MAP_FIND(struct stored, &store->processes, key_of(model, process));
    char bytes[16 << 10];

    if (!stored)
        return false;
    if (json->after_value)
        fputc(',', json->out);
    json->after_value = true;
    for (uint64_t done = 0; done < stored->size && !store->error; done += sizeof(bytes)) {
        size_t size = stored->size - done < sizeof(bytes) ? stored->size - done : sizeof(bytes);

        if (read_at(fileno(store->file), bytes, size, stored->offset + done) == size)
            fwrite(bytes, 1, size, json->out);
        else
            store->error = EIO;
    }
    return true;
}

void json_store_free(struct json_store *store)
{
    if (!store)
        return;
    if (store->file)
        fclose(store->file);
    map_clear(&store->processes);
    free(store);
}
