#include "symbols/source_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/affixes.h"
#include "base/files.h"
#include "base/secrets.h"

#define LARGEST_SOURCE (16 << 20)
#define TAB_WIDTH 8
#define UTF8_BOM "\xEF\xBB\xBF"

/* Python and C compilers agree that a lone CR ends a line, and that a form feed does not. */
static void split_lines(struct source_file *file, size_t size)
{
    char *start = file->content, *end = start + size;

    if (starts_with(start, UTF8_BOM))
        start += strlen(UTF8_BOM);
    for (char *at = start; at < end; at++) {
        if (*at == '\0' || *at == '\f')
            *at = ' ';
        if (*at != '\n' && *at != '\r')
            continue;

        bool is_pair = at[0] == '\r' && at[1] == '\n';
        *at = '\0';
        at += is_pair;
        ARRAY_PUSH(file->lines, start);
        start = at + 1;
    }
    if (start < end)
        ARRAY_PUSH(file->lines, start);
}

struct source_file source_read(const char *path)
{
    struct source_file file = {0};
    struct stat status;
    int fd = open_regular(path, &status);

    if (fd < 0) {
        file.problem = errno == EINVAL ? "it is not a regular file" : strerror(errno);
        return file;
    }
    if (status.st_size > LARGEST_SOURCE) {
        file.problem = "it is larger than 16 MiB";
    } else {
        file.content = must_calloc((size_t)status.st_size + 1, 1);

        size_t size = read_at(fd, file.content, (size_t)status.st_size, 0);
        file.checksum = hash_bytes(file.content, size);
        file.written_us = micros_of(status.st_mtim);
        file.touched_us = micros_of(status.st_ctim);
        size = mask_source(file.content, size);
        file.content[size] = '\0';
        split_lines(&file, size);
    }
    close(fd);
    return file;
}

void source_clear(struct source_file *file)
{
    free(file->content);
    free(file->lines.items);
}

enum source_state source_judge(const struct source_file *file, struct source_evidence evidence)
{
    if (file->problem)
        return SOURCE_UNREADABLE;
    if (evidence.checksum)
        return evidence.checksum == file->checksum ? SOURCE_SAME : SOURCE_CHANGED;
    if (evidence.final_us && file->written_us > evidence.final_us)
        return SOURCE_CHANGED;
    /* A file that was moved here after the run keeps its old modification time, so its ctime must
     * be old too. */
    return evidence.final_us && file->touched_us <= evidence.final_us ? SOURCE_SAME
                                                                      : SOURCE_UNVERIFIED;
}

char *with_tabs_expanded(const char *line)
{
    size_t size = 1, column = 0;

    for (const char *at = line; *at; at++)
        size += *at == '\t' ? TAB_WIDTH : 1;

    char *expanded = must_calloc(size, 1), *end = expanded;
    for (const char *at = line; *at; at++) {
        if (*at == '\t') {
            do
                *end++ = ' ';
            while (++column % TAB_WIDTH);
        } else {
            *end++ = *at;
            column += (*at & 0xC0) != 0x80;
        }
    }
    return expanded;
}
