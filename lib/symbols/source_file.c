#include "symbols/source_file.h"

#include <errno.h>
#include <iconv.h>
#include <regex.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/secrets.h"
#include "symbols/regular_file.h"

#define LARGEST_SOURCE (16 << 20)
#define TAB_WIDTH 8
#define UTF8_BOM "\xEF\xBB\xBF"
#define CODING_BYTES 1024 /* of the file's start, in which its coding line is looked for */

struct text {
    char *bytes; /* followed by a NUL; or NULL */
    size_t size;
};

static struct text decode_as(const char *encoding, struct text raw)
{
    iconv_t converter = iconv_open("UTF-8", encoding);

    if ((intptr_t)converter == -1)
        return (struct text){0};

    size_t room = 4 * raw.size;
    char *decoded = must_calloc(room + 1, 1), *end = decoded;
    bool failed = iconv(converter, &raw.bytes, &raw.size, &end, &room) == (size_t)-1;
    iconv_close(converter);
    if (failed) {
        free(decoded);
        return (struct text){0};
    }
    return (struct text){decoded, (size_t)(end - decoded)};
}

/* By a comment in the first two lines, as PEP 263 has it. */
static struct text decode_as_declared(struct text raw)
{
    char start[CODING_BYTES] = "";
    regmatch_t parts[4];
    regex_t pattern;
    struct text decoded = {0};

    memcpy(start, raw.bytes, raw.size < sizeof(start) ? raw.size : sizeof(start) - 1);
    for (char *at = start; *at; at++) {
        if (*at & 0x80)
            *at = '?';
    }
    if (regcomp(&pattern,
                "^([^\r\n]*(\r\n|\r|\n))?[ \t\f]*#[^\r\n]*coding[:=][ \t]*([-_.[:alnum:]]+)",
                REG_EXTENDED))
        out_of_memory();
    if (regexec(&pattern, start, COUNT_OF(parts), parts, 0) == 0) {
        char *name = start + parts[3].rm_so;

        start[parts[3].rm_eo] = '\0';
        decoded = decode_as(name, raw);
        /* Python takes _ for -, as in euc_kr. */
        for (char *at = name; (at = strchr(at, '_'));)
            *at = '-';
        if (!decoded.bytes)
            decoded = decode_as(name, raw);
    }
    regfree(&pattern);
    return decoded;
}

static bool begins_with(struct text text, const char *mark)
{
    return text.size >= strlen(mark) && memcmp(text.bytes, mark, strlen(mark)) == 0;
}

static struct text decode(struct text raw)
{
    static const char *const usual[] = {"UTF-8", "WINDOWS-1252", "ISO-8859-1"};
    struct text decoded = {0};

    if (begins_with(raw, UTF8_BOM))
        raw = (struct text){raw.bytes + strlen(UTF8_BOM), raw.size - strlen(UTF8_BOM)};
    else if (begins_with(raw, "\xFF\xFE") || begins_with(raw, "\xFE\xFF"))
        decoded = decode_as("UTF-16", raw);
    else
        decoded = decode_as_declared(raw);
    for (size_t i = 0; !decoded.bytes && i < COUNT_OF(usual); i++)
        decoded = decode_as(usual[i], raw);
    /* Without iconv's modules the bytes stay as they are, and views escape them. */
    if (!decoded.bytes)
        decoded =
            (struct text){memcpy(must_calloc(raw.size + 1, 1), raw.bytes, raw.size), raw.size};
    return decoded;
}

/* Python and C compilers agree that a lone CR ends a line, and that a form feed does not. */
static void split_lines(struct source_file *file, struct text text)
{
    char *start = text.bytes, *end = text.bytes + text.size;

    file->content = text.bytes;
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
        struct text raw = {.bytes = must_calloc((size_t)status.st_size + 1, 1)};

        raw.size = read_at(fd, raw.bytes, (size_t)status.st_size, 0);
        file.checksum = hash_bytes(raw.bytes, raw.size);
        file.written_us = micros_of(status.st_mtim);
        file.touched_us = micros_of(status.st_ctim);

        struct text text = decode(raw);
        text.size = mask_source(text.bytes, text.size);
        text.bytes[text.size] = '\0';
        split_lines(&file, text);
        free(raw.bytes);
    }
    close(fd);
    return file;
}

void source_clear(struct source_file *file)
{
    free(file->content);
    free(file->lines.items);
}

enum source_state source_judge(const struct source_file *file, struct source_proof proof)
{
    if (file->problem)
        return SOURCE_UNREADABLE;
    if (proof.checksum)
        return proof.checksum == file->checksum ? SOURCE_SAME : SOURCE_CHANGED;
    if (proof.final_us && file->written_us > proof.final_us)
        return SOURCE_CHANGED;
    /* An older file that was moved into its place has kept its time of writing. */
    return proof.final_us && file->touched_us <= proof.final_us ? SOURCE_SAME : SOURCE_UNVERIFIED;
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
