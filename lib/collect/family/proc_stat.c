#include "collect/family/proc_stat.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/files.h"

#define MAX_WORD_BYTES (128 << 10)

/* As proc(5) numbers them. */
enum stat_field {
    FIELD_PPID = 4,
    FIELD_GROUP,
    FIELD_SESSION,
    FIELD_FLAGS = 9,
    FIELD_FIRST_FAULTS,
    FIELD_LAST_FAULTS = 13,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_MAPPED,
    FIELD_STATUS = 52,
};

static int open_in(uint32_t pid, const char *name)
{
    char path[48];

    snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool proc_read_stat(uint32_t pid, struct proc_stat *stat)
{
    char text[1280];
    uint64_t fields[FIELD_STATUS + 1] = {0};
    int fd = open_in(pid, "stat");

    if (fd < 0)
        return false;

    ssize_t size = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';

    char *opening = strchr(text, '('), *at = strrchr(text, ')');
    if (!opening || !at || at < opening || strlen(at) < strlen(") S"))
        return false;
    *stat = (struct proc_stat){.state = at[2]};
    memcpy(stat->name, opening + 1, least_of((uint64_t)(at - opening - 1), COMM_SIZE - 1));
    at += strlen(") S");
    for (size_t field = FIELD_PPID; field <= FIELD_STATUS; field++)
        fields[field] = strtoull(at, &at, 10);
    for (size_t field = FIELD_FIRST_FAULTS; field <= FIELD_LAST_FAULTS; field++)
        stat->faults += fields[field];
    stat->ppid = (uint32_t)fields[FIELD_PPID];
    stat->group = (uint32_t)fields[FIELD_GROUP];
    stat->session = (uint32_t)fields[FIELD_SESSION];
    stat->flags = fields[FIELD_FLAGS];
    stat->threads = fields[FIELD_THREADS];
    stat->start_ticks = fields[FIELD_START];
    stat->mapped_bytes = fields[FIELD_MAPPED];
    stat->wait_status = (uint32_t)fields[FIELD_STATUS];
    return true;
}

bool proc_read_words(uint32_t pid, const char *name, struct buffer *words)
{
    int fd = open_in(pid, name);

    words->size = 0;
    buffer_reserve(words, MAX_WORD_BYTES + 1);
    if (fd >= 0) {
        words->size = read_at(fd, words->bytes, MAX_WORD_BYTES, 0);
        close(fd);
    }
    words->bytes[words->size] = '\0';
    return fd >= 0;
}
