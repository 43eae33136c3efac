/* A stand-in for libnvidia-ml.so.1, which answers from a table that the test writes.
 *
 *   STANDIN_NVML       the table: lines of `UUID PID BYTES`. A card has used the sum of its lines
 *   STANDIN_NVML_LOG   gains a line `init`, and a line `list` for each list of processes given
 *   STANDIN_NVML_HANG  if set, nvmlInit_v2 never returns
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS,
    UNINITIALIZED,
    INVALID_ARGUMENT,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE
};

#define MOST_CARDS 8

struct card {
    char uuid[96];
};

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

struct memory {
    unsigned long long total, free, used;
};

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, struct card **card);
int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *memory);
int nvmlDeviceGetComputeRunningProcesses_v2(struct card *card, unsigned *count,
                                            struct process *processes);

static int initialized;
static struct card cards[MOST_CARDS];

static FILE *open_named(const char *variable, const char *mode)
{
    return getenv(variable) ? fopen(getenv(variable), mode) : NULL;
}

static void note(const char *word)
{
    FILE *log = open_named("STANDIN_NVML_LOG", "a");

    if (log) {
        fprintf(log, "%s\n", word);
        fclose(log);
    }
}

/* Returns the number of the card's lines, of which it stores those that fit. */
static unsigned read_table(const char *uuid, struct process *processes, unsigned room,
                           unsigned long long *used)
{
    FILE *table = open_named("STANDIN_NVML", "r");
    unsigned count = 0;
    char line[200];

    *used = 0;
    while (table && fgets(line, sizeof(line), table)) {
        char *at = line + strcspn(line, " ");
        struct process process = {.gpu_instance = ~0U, .compute_instance = ~0U};

        if ((size_t)(at - line) != strlen(uuid) || strncmp(line, uuid, strlen(uuid)) != 0)
            continue;
        process.pid = (unsigned)strtoul(at, &at, 10);
        process.bytes = strtoull(at, NULL, 10);
        *used += process.bytes == UINT64_MAX ? 0 : process.bytes;
        if (count++ < room)
            processes[count - 1] = process;
    }
    if (table)
        fclose(table);
    return count;
}

int nvmlInit_v2(void)
{
    note("init");
    while (getenv("STANDIN_NVML_HANG"))
        pause();
    initialized = 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct card **card)
{
    unsigned long long used;

    if (!initialized)
        return UNINITIALIZED;
    if (!read_table(uuid, NULL, 0, &used))
        return NOT_FOUND;
    for (*card = cards; *card < cards + MOST_CARDS; ++*card) {
        if (!*(*card)->uuid)
            snprintf((*card)->uuid, sizeof((*card)->uuid), "%s", uuid);
        if (strcmp((*card)->uuid, uuid) == 0)
            return SUCCESS;
    }
    return INVALID_ARGUMENT;
}

int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *memory)
{
    read_table(card->uuid, NULL, 0, &memory->used);
    memory->total = 1ULL << 40;
    memory->free = memory->total - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(struct card *card, unsigned *count,
                                            struct process *processes)
{
    unsigned long long used;
    unsigned room = *count;

    *count = read_table(card->uuid, processes, room, &used);
    if (*count > room)
        return INSUFFICIENT_SIZE;
    note("list");
    return SUCCESS;
}
