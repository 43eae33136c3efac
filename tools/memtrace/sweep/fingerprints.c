#include "fingerprints.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../run/program.h"
#include "base/memory.h"
#include "base/sources.h"

#define CHECKSUM "%016" PRIx64
/* What may surround a path inside an argument, as in --config=a.yaml or sh -c 'python train.py'. */
#define DELIMITERS " \t\n=;&|()<>'\""

/* Returns a checksum, or the size and time of a large file. Returns NULL for an empty file and for
 * anything but a regular one. */
static char *fingerprint_of(const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return NULL;

    uint64_t checksum = source_checksum(path);
    if (checksum)
        return must_format(CHECKSUM, checksum);
    return must_format("%jd %jd.%09ld", (intmax_t)status.st_size, (intmax_t)status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
}

/* A path that is not valid UTF-8 is left out, because jansson refuses it as a key. */
static void add_input(json_t *inputs, const char *path)
{
    char *fingerprint = path ? fingerprint_of(path) : NULL;

    if (fingerprint)
        json_object_set_new(inputs, path, json_string(fingerprint));
    free(fingerprint);
}

json_t *fingerprints_of(char *const *command)
{
    json_t *inputs = json_object();
    char *program = program_find(command[0]);

    add_input(inputs, program);
    free(program);
    for (char *const *word = command + 1; *word; word++) {
        char *pieces = must_strdup(*word), *rest;

        add_input(inputs, *word);
        for (char *piece = strtok_r(pieces, DELIMITERS, &rest); piece;
             piece = strtok_r(NULL, DELIMITERS, &rest))
            add_input(inputs, piece);
        free(pieces);
    }
    return inputs;
}

void fingerprints_add_source(json_t *inputs, const char *path, uint64_t checksum)
{
    if (source_checksum(path))
        json_object_set_new(inputs, path, json_sprintf(CHECKSUM, checksum));
}

static bool has_changed(const char *path, const json_t *fingerprint)
{
    char *now = fingerprint_of(path);
    bool changed =
        !now || !json_is_string(fingerprint) || strcmp(now, json_string_value(fingerprint)) != 0;

    free(now);
    return changed;
}

void fingerprints_drop_changed(json_t *inputs)
{
    const char *path;
    json_t *fingerprint;
    void *next;

    json_object_foreach_safe(inputs, next, path, fingerprint)
    {
        if (has_changed(path, fingerprint))
            json_object_del(inputs, path);
    }
}

const char *fingerprints_find_changed(json_t *inputs)
{
    const char *path;
    json_t *fingerprint;

    json_object_foreach(inputs, path, fingerprint)
    {
        if (has_changed(path, fingerprint))
            return path;
    }
    return NULL;
}
